//! `--run-once` finishes its deletions, however long a gateway takes over them.
//!
//! A time budget ends a pass and not the command. The next pass follows at once, so resets, messages and alerts wait no
//! longer for a backlog than the budget says.

use super::once::{OnePass, run_once};
use crate::apply::Count;
use crate::base::Result;
use crate::config::jobs::JobName;
use crate::jobs::Report;
use crate::ops::Runner;

/// Each pass counts these anew.
const RECOUNTED: [Count; 5] = [Count::Active, Count::Archived, Count::Waiting, Count::Failed, Count::LeftUndone];

/// As [`run_once`], with the passes added up.
pub fn run_to_the_end(runner: &Runner, only: &[JobName], dry_run: bool) -> Result<OnePass> {
    let mut pass = run_once(runner, only, dry_run)?;
    let mut goes_on = was_cut_short(&pass);
    while goes_on && !runner.control.is_stopping() {
        let mut next = run_once(runner, only, dry_run)?;
        goes_on = was_cut_short(&next);
        for earlier in pass.jobs {
            if let Some(result) = next.jobs.iter_mut().find(|result| result.job == earlier.job) {
                add_earlier(&mut result.report, earlier.report);
                result.outcome = result.report.outcome();
            }
        }
        if let Some((report, earlier)) = next.budgets.as_mut().zip(pass.budgets) {
            add_earlier(report, earlier);
        }
        pass = next;
    }
    Ok(pass)
}

/// After a pass that changed nothing, the next would fare no better.
fn was_cut_short(pass: &OnePass) -> bool {
    let mut deleting = pass.jobs.iter().filter(|result| matches!(result.job, JobName::Retention | JobName::ProbePrune));
    deleting.any(|result| result.report.unfinished && result.report.changed)
}

/// What was left to do, only the later report knows.
fn add_earlier(report: &mut Report, earlier: Report) {
    let Report { mut counts, problems, notes, partial, any_success, changed, .. } = earlier;
    counts.retain(|name, _| !RECOUNTED.contains(name));
    report.absorb(Report { counts, problems, notes, partial, any_success, changed, ..Report::default() });
}
