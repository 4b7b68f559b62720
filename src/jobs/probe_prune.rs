//! `probe-prune`: the first step of retention alone. Old model probes go only from a store that is over its cap.

use super::retention::{Request, sweep};
use super::{Pass, Report, facts};
use crate::base::Result;
use crate::config::StorePaths;
use crate::policy::retention::Mode;

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    // Under `warn`, the retention job reports the probes with everything else.
    if pass.env.site.settings.maintenance.mode == Mode::Warn {
        return Ok(());
    }
    let request = Request { options: facts::retention_options(pass.env), only_probes: true, ..Request::default() };
    let swept = sweep(pass, store, &request, report)?;
    if swept.actions.iter().any(|action| action.deletes()) {
        swept.count_into(report);
    }
    Ok(())
}
