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
use crate::config::jobs::JobName;

/// A fault in one store goes into the report; an error means that the job as a whole could not run.
pub fn run(job: JobName, pass: Pass, report: &mut Report) -> Result<()> {
    match job {
        JobName::LegacyImport => legacy_import::run(pass, report),
        JobName::SpoolIngest => spool_ingest::run(pass, report),
        JobName::ProbePrune => probe_prune::run(pass, report),
        JobName::Retention => retention::run(pass, report),
        JobName::DailyReset => daily_reset::run(pass, report),
        JobName::IdleSweep => idle_sweep::run(pass, report),
        JobName::Reclaim => reclaim::run(pass, report),
    }
}
