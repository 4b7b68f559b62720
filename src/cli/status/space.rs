//! The part of `status` that says what fills the stores, and what is worth doing about it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::advice::{Advice, how_to_add};
use super::survey::Status;
use crate::apply::Env;
use crate::base::Result;
use crate::config::StorePaths;
use crate::gateway::Site;
use crate::jobs::reclaim::Holdings;
use crate::policy::budget::{self, Kept, Standing};
use crate::policy::retention::Mode;
use crate::policy::units::{show_duration, show_size};
use crate::store::{Contents, Listing};

const MIB: u64 = 1 << 20;
/// Less space than this is not worth an operator's time.
const WORTH_RECLAIMING: u64 = MIB;
/// Advice that costs conversations has to save this much, and a tenth of what the stores hold.
const WORTH_DELETING: u64 = 50 * MIB;
const PARTS_SHOWN: usize = 4;

/// A store that is over `maxDiskBytes`.
pub struct OverBudget {
    standing: Standing,
    used_bytes: u64,
    max_bytes: u64,
    contents: Contents,
    kept: BTreeMap<Kept, u64>,
}

impl OverBudget {
    pub fn of(env: Env, store: &StorePaths, listing: &Listing, contents: Contents) -> Result<Option<Self>> {
        let Some(limit) = env.site.settings.maintenance.disk_budget.filter(|_| !store.is_shared) else {
            return Ok(None);
        };
        let holdings = Holdings::read(env, store, listing)?;
        let plan =
            budget::plan(&holdings.inventory(store, listing), &env.site.settings, &Default::default(), env.now());
        let (standing, used_bytes, max_bytes) = (plan.standing, plan.used_bytes, limit.max_bytes);
        Ok((used_bytes > max_bytes).then_some(Self { standing, used_bytes, max_bytes, contents, kept: plan.kept }))
    }

    fn advise(&self, agent: &str, site: &Site) -> Advice {
        let (used, max) = (show_size(self.used_bytes), show_size(self.max_bytes));
        let over = format!("agent {agent} holds {used}, over session.maintenance.maxDiskBytes ({max})");
        let raise = format!(
            "run `openclaw config set session.maintenance.maxDiskBytes {}mb`",
            (self.used_bytes + self.used_bytes / 4).div_ceil(MIB)
        );
        if let Standing::OutOfReach { least_bytes } = self.standing {
            let kept = self.kept.iter().map(|(reason, bytes)| (*bytes, reason.describe()));
            let parts = largest(kept.chain(other_than_text(&self.contents)), 1);
            let problem = format!(
                "{over}. The worker cannot get it below {}, so it destroys nothing for that limit. A gateway that runs \
                 still destroys what it can. What has to stay: {}",
                show_size(least_bytes),
                parts.unwrap_or_else(|| "the empty tables".into()),
            );
            return Advice { problem, fix: format!("{raise}, or set it to false") };
        }
        let consequence = match (site.settings.maintenance.mode, self.standing) {
            (Mode::Warn, _) => "nothing is destroyed while session.maintenance.mode is \"warn\"",
            (_, Standing::RetentionFirst) => "it fits if the sessions past pruneAfter or maxEntries are deleted",
            _ => "old text will be destroyed for good",
        };
        let fix =
            format!("see what would go with `sessionwarden cleanup --dry-run --agent {agent}`; to keep it, {raise}");
        Advice { problem: format!("{over}; {consequence}"), fix }
    }
}

fn other_than_text(contents: &Contents) -> [(u64, &'static str); 3] {
    [
        (contents.memory_index, "the memory index"),
        (contents.trajectories, "the trajectories of runs"),
        (contents.other_tables, "other tables"),
    ]
}

/// The largest parts of at least `min_bytes`, in words.
fn largest(parts: impl IntoIterator<Item = (u64, &'static str)>, min_bytes: u64) -> Option<String> {
    let mut parts: Vec<_> = parts.into_iter().filter(|(bytes, _)| *bytes >= min_bytes).collect();
    parts.sort_by_key(|(bytes, _)| Reverse(*bytes));
    let shown = parts.iter().take(PARTS_SHOWN).map(|(bytes, name)| format!("{} in {name}", show_size(*bytes)));
    (!parts.is_empty()).then(|| shown.collect::<Vec<_>>().join(", "))
}

/// What the live pages hold besides conversations, if that is much.
pub fn besides_conversations(contents: &Contents) -> Option<String> {
    largest(other_than_text(contents), WORTH_RECLAIMING)
}

pub fn advise(status: &Status, site: &Site) -> Vec<Advice> {
    let (space, limits) = (&status.space, &site.settings.maintenance);
    let over_budget = status.stores.iter().filter_map(|store| Some((&store.agent_id, store.over_budget.as_ref()?)));
    let mut advice: Vec<_> = over_budget.map(|(agent, over)| over.advise(agent, site)).collect();
    let mut add = |problem: String, fix: &str| advice.push(Advice { problem, fix: fix.to_owned() });

    let worth_deleting = WORTH_DELETING.max((space.live_bytes + space.legacy_bytes) / 10);
    let worst = status.kinds.iter().max_by_key(|(_, totals)| totals.idle_bytes);
    if let Some((kind, totals)) = worst.filter(|(_, totals)| totals.idle_bytes >= worth_deleting) {
        let age = show_duration(limits.prune_after);
        let problem = format!(
            "old {kind} sessions hold {}: they are exempt from pruneAfter ({age}) or only archived, which frees no space",
            show_size(totals.idle_bytes),
        );
        let edit = how_to_add(&format!("{{kind: \"{kind}\", olderThan: \"{age}\", action: \"delete\"}}"), site);
        add(problem, &format!("{edit} (a compressed archive is kept), then `sessionwarden --run-once --dry-run`"));
    }
    if space.originals_bytes > WORTH_RECLAIMING {
        add(
            format!("the originals of an import hold {}", show_size(space.originals_bytes)),
            "once `sessionwarden import --verify` passes and you trust the result, remove the folders that it names",
        );
    }
    if space.free_bytes > WORTH_RECLAIMING && !status.daemon_running {
        add(
            format!("{} of free pages can go back to the disk", show_size(space.free_bytes)),
            "run `sessionwarden --run-once --job reclaim`",
        );
    }
    if space.archive_bytes > space.live_bytes.max(2 * WORTH_DELETING) && limits.archive_retention.is_none() {
        add(
            format!("archives hold {} and are kept for ever", show_size(space.archive_bytes)),
            "set session.maintenance.resetArchiveRetention, such as \"180d\", which destroys the older ones for good",
        );
    }
    advice
}
