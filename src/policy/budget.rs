//! Which stored text to destroy, once the operator has set `resetArchiveRetention` or `maxDiskBytes`.

use super::retention::Maintenance;
use super::{Millis, worded_enum};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub max_bytes: u64,
    /// Eviction starts above `max_bytes` and works down to this.
    pub high_water_bytes: u64,
}

worded_enum! {
    /// In the order of what losing one costs.
    pub enum Tier {
        /// The compressed transcript of a deleted session.
        Archive = "archive",
        /// A conversation that a reset ended.
        History = "history",
        /// A session that retention archived in place.
        ArchivedSession = "archived-session",
    }
}

/// Text that is no part of a current conversation, and belongs to no protected session.
#[derive(Clone, Copy, Debug)]
pub struct Relic {
    pub tier: Tier,
    /// When it stopped being current.
    pub since: Millis,
    pub bytes: u64,
}

worded_enum! {
    pub enum Cause {
        Expired = "resetArchiveRetention",
        OverBudget = "maxDiskBytes",
    }
}

/// The positions of the relics to destroy, cheapest and oldest first. `used` is the store's size in bytes.
pub fn plan(relics: &[Relic], used: u64, limits: &Maintenance, now: Millis) -> Vec<(usize, Cause)> {
    let mut order: Vec<usize> = (0..relics.len()).collect();
    order.sort_by_key(|&position| (relics[position].tier, relics[position].since));
    let expired = |relic: &Relic| {
        relic.tier != Tier::ArchivedSession && limits.archive_retention.is_some_and(|age| relic.since + age < now)
    };
    let (expired, rest): (Vec<_>, Vec<_>) = order.into_iter().partition(|&position| expired(&relics[position]));
    let mut left = used.saturating_sub(expired.iter().map(|&position| relics[position].bytes).sum());
    let mut doomed: Vec<_> = expired.into_iter().map(|position| (position, Cause::Expired)).collect();
    if let Some(budget) = limits.disk_budget.filter(|budget| left > budget.max_bytes) {
        for position in rest {
            if left <= budget.high_water_bytes {
                break;
            }
            left = left.saturating_sub(relics[position].bytes);
            doomed.push((position, Cause::OverBudget));
        }
    }
    doomed
}
