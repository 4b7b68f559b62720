//! `probe-prune`: the first step of retention alone. Old model probes go only from a store that is over its cap.

use super::retention::sweep_for_totals;
use super::{Pass, Report};
use crate::base::Result;
use crate::config::StorePaths;
use crate::policy::retention::{Mode, Options};

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    // Under `warn`, the retention job reports the probes with everything else.
    if pass.env.directory.settings.maintenance.mode == Mode::Warn {
        return Ok(());
    }
    let totals = sweep_for_totals(pass.env, store, Options { only_probes: true, ..Options::default() }, report)?;
    if totals.deleted > 0 {
        totals.count_into(report);
    }
    Ok(())
}
