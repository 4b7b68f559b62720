//! `--run-once`: one pass over the jobs, in their order.

use std::sync::Arc;

use serde::Serialize;

use super::job::{Jobs, Mode};
use super::{operations, scheduler};
use crate::base::Result;
use crate::base::text::printable;
use crate::config::jobs::{JobConfig, JobName};
use crate::jobs::{Count, Report};
use crate::journal::Outcome;
use crate::ops::{Runner, alerts, budgets};

#[derive(Serialize)]
pub struct JobResult {
    pub job: JobName,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Serialize)]
pub struct OnePass {
    pub jobs: Vec<JobResult>,
    /// `None` with no budget and no pause, or if only some jobs ran.
    pub budgets: Option<Report>,
}

impl OnePass {
    pub fn outcome(&self) -> Outcome {
        let of_jobs = self.jobs.iter().map(|result| result.outcome);
        of_jobs.chain(self.budgets.as_ref().map(Report::outcome)).max().unwrap_or(Outcome::Done)
    }
}

/// The budgets, the enabled jobs and then the alerts, or just the jobs in `only`.
pub fn run_once(runner: &Runner, only: &[JobName], dry_run: bool) -> Result<OnePass> {
    let all = runner.load_jobs()?;
    // Before the jobs, so that a long one holds no pause up.
    let (budgets, reached) =
        if only.is_empty() { budgets::enforce_once(runner, dry_run)?.unzip() } else { (None, None) };
    let is_chosen = |job: &&JobConfig| if only.is_empty() { job.enabled } else { only.contains(&job.name) };
    // First, so that the jobs find those keys free. `reclaim` tries again, and a dry run's lists them.
    let has_reclaim = all.iter().filter(is_chosen).any(|job| job.name == JobName::Reclaim);
    let earlier = if dry_run && has_reclaim { Report::default() } else { operations::finish_open(runner, dry_run)? };
    let results: Result<_> = scheduler::runtime()?.block_on(async {
        let jobs = Jobs::new(runner.clone(), Arc::default(), if dry_run { Mode::DryRun } else { Mode::Once });
        let mut results = Vec::new();
        for job in all.iter().filter(is_chosen) {
            let mut report = jobs.run(job, &all, jobs.wakeups.start(job.name)).await?;
            if job.name == JobName::SpoolIngest && !dry_run {
                finish_spool(&jobs, job, &all, &mut report).await?;
            }
            results.push(JobResult { job: job.name, outcome: report.outcome(), report });
        }
        add_earlier(&mut results, earlier);
        Ok(results)
    });
    if only.is_empty()
        && !dry_run
        && results.is_ok()
        && !runner.control.is_stopping()
        && let Err(error) = alerts::tell_once(runner, &reached.unwrap_or_default())
    {
        tracing::warn!("an alert has to wait for the next pass: {}", printable(&error.to_string()));
    }
    Ok(OnePass { jobs: results?, budgets })
}

/// What was finished ahead of the jobs counts as `reclaim`'s work. What was not is no fault of any other job.
fn add_earlier(results: &mut [JobResult], earlier: Report) {
    let position = results.iter().position(|result| result.job == JobName::Reclaim);
    let Some(JobResult { report, .. }) = results.get_mut(position.unwrap_or(0)) else { return };
    let Report { counts, planned, mut notes, problems, waiting, .. } = earlier;
    if position.is_none() {
        notes.extend(problems.into_iter().chain(waiting));
    }
    report.absorb(Report { counts, planned, notes, ..Report::default() });
}

/// There is no later pass for a file that grew, or that looked unfinished. The latter is waited for once.
async fn finish_spool(jobs: &Jobs, job: &JobConfig, all: &[JobConfig], report: &mut Report) -> Result<()> {
    let mut has_more = report.unfinished && report.waiting.is_empty();
    let mut settles_at = report.next_due;
    let mut has_waited = false;
    loop {
        if !has_more {
            let Some(due) = settles_at.filter(|_| !has_waited) else { return Ok(()) };
            has_waited = true;
            let wait = due - jobs.runner.options.clock.now();
            tokio::time::sleep(wait.to_duration()).await;
        }
        let again = jobs.run(job, all, jobs.wakeups.start(job.name)).await?;
        has_more = again.unfinished && again.changed && again.waiting.is_empty();
        settles_at = again.next_due;
        report.counts.shift_remove(&Count::Waiting);
        report.waiting.clear();
        report.absorb(again);
    }
}
