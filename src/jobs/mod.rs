//! The jobs. Each reads facts, asks the policy for a plan, and applies it unless this is a dry run.

mod daily_reset;
pub mod facts;
mod idle_sweep;
pub mod legacy_import;
mod pass;
mod probe_prune;
pub mod reclaim;
mod report;
mod resets;
pub mod retention;
pub mod spool_ingest;
pub mod usage;

pub use pass::{Memory, Pass};
pub use report::{Change, Report};

use crate::base::Result;
use crate::config::StorePaths;
use crate::config::jobs::JobName;

/// One job's work on one store. The import and the spool go by files and not by stores, and have their own `run`.
pub type StoreJob = fn(Pass, &StorePaths, &mut Report) -> Result<()>;

pub fn store_job(job: JobName) -> Option<StoreJob> {
    match job {
        JobName::LegacyImport | JobName::SpoolIngest => None,
        JobName::ProbePrune => Some(probe_prune::run),
        JobName::Retention => Some(retention::run),
        JobName::DailyReset => Some(daily_reset::run),
        JobName::IdleSweep => Some(idle_sweep::run),
        JobName::Reclaim => Some(reclaim::run),
    }
}
