//! The jobs. Each reads facts, asks the policy for a plan, and hands its steps to the applier.

pub mod holds;
pub mod legacy_import;
mod pass;
mod probe_prune;
pub mod reclaim;
pub mod resets;
pub mod retention;
pub mod rule_reset;
pub mod spool_ingest;

pub use crate::apply::{Count, PlannedRow, Report};
pub use pass::{Memory, Pass};

use crate::base::Result;
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::policy::Settings;

/// One job's work on one store. The import and the spool go by files and not by stores, and have their own `run`.
pub type StoreJob = fn(Pass, &StorePaths, &mut Report) -> Result<()>;

pub fn store_job(job: JobName) -> Option<StoreJob> {
    match job {
        JobName::LegacyImport | JobName::SpoolIngest => None,
        JobName::Holds => Some(holds::run),
        JobName::ProbePrune => Some(probe_prune::run),
        JobName::Retention => Some(retention::run),
        JobName::RuleReset => Some(rule_reset::run),
        JobName::DailyReset => Some(resets::daily_reset),
        JobName::IdleSweep => Some(resets::idle_sweep),
        JobName::Reclaim => Some(reclaim::run),
    }
}

/// False if the settings alone show that no store needs a look.
pub fn may_have_work(job: JobName, settings: &Settings) -> bool {
    job != JobName::RuleReset || !settings.reset_rules.is_empty()
}
