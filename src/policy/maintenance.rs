//! The settings of `session.maintenance`, and of the gateway's other clean-ups.

use crate::model::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Mode {
    Enforce,
    Warn,
}

/// `session.maintenance`.
#[derive(Clone, Debug)]
pub struct Maintenance {
    pub mode: Mode,
    pub prune_after: Span,
    pub max_entries: usize,
    pub archive_dashboard_after: Option<Span>,
    pub preserve_recent: Option<Span>,
    pub archive_retention: Option<Span>,
    pub size_limit: Option<SizeLimit>,
}

impl Maintenance {
    /// The count at which a write starts a pass. The slack lets evictions happen in batches.
    pub fn high_water(&self) -> usize {
        let max = self.max_entries;
        max.saturating_add(if max <= 49 { 1 } else { max.div_ceil(10).max(25) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SizeLimit {
    pub max_bytes: u64,
    /// Destruction starts above `max_bytes` and works down to this.
    pub high_water_bytes: u64,
}

/// The gateway's two clean-ups that go by no protection and no mode. `None` is switched off.
#[derive(Clone, Copy, Debug)]
pub struct Timers {
    pub cron_runs: Option<Span>,
    pub subagents: Option<Span>,
}
