//! `--run-once`: one pass over the jobs.

use serde::Serialize;

use super::flags::Limit;
use super::{App, logging, many, monitoring, output, plan};
use crate::base::Result;
use crate::config::jobs::JobName;
use crate::jobs::Report;
use crate::journal::Outcome;
use crate::model::Worded;
use crate::worker::{self, JobResult, OnePass};

#[derive(clap::Args)]
#[group(id = "once")]
pub struct Args {
    /// Run each job once, then exit
    #[arg(long)]
    pub run_once: bool,
    /// Only this job, even if it is disabled
    #[arg(long = "job", value_name = "NAME", requires = "run_once", value_delimiter = ',', value_parser = super::flags::one_of::<JobName>())]
    jobs: Vec<JobName>,
    /// Print the plan and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Plan as of this time, such as 2026-12-31T04:00 or +2d
    #[arg(long, value_name = "TIME", requires = "dry_run")]
    at: Option<String>,
    /// List this many rows of the plan, or all
    #[arg(long, value_name = "N|all", default_value = "20", requires = "run_once", value_parser = Limit::parse)]
    limit: Limit,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Printed<'a> {
    dry_run: bool,
    outcome: Outcome,
    #[serde(flatten)]
    pass: &'a OnePass,
}

pub fn run(mut app: App, args: &Args, monitoring: &monitoring::Args) -> Result<Outcome> {
    app.travel_to(args.at.as_deref())?;
    app.finish_transactions_on_signal()?;
    let result = run_and_print(&app, args);
    if args.dry_run { result } else { monitoring.after_pass(&app.runner.options, result) }
}

fn run_and_print(app: &App, args: &Args) -> Result<Outcome> {
    let progress = many::Deletions::watch(app);
    let pass = worker::run_to_the_end(&app.runner, &args.jobs, args.dry_run)?;
    drop(progress);
    let outcome = pass.outcome();
    if app.json {
        output::json(&Printed { dry_run: args.dry_run, outcome, pass: &pass })?;
    } else if logging::is_json() && !args.dry_run {
        // A container's log takes both streams, and a table would be the one thing in it that is not JSON.
        for (job, report) in reports(&pass) {
            tracing::info!(%job, outcome = %report.outcome(), "{}", report.tally());
            output::remarks(job, report);
        }
    } else {
        if args.dry_run {
            output::dry_run();
        }
        print(&pass, args.limit);
    }
    Ok(outcome)
}

/// Each with its name.
fn reports(pass: &OnePass) -> impl Iterator<Item = (&'static str, &Report)> {
    let of_jobs = pass.jobs.iter().map(|JobResult { job, report, .. }| (job.word(), report));
    pass.budgets.iter().map(|report| ("budgets", report)).chain(of_jobs)
}

pub fn print(pass: &OnePass, limit: Limit) {
    let row = |name: &str, report: &Report| [name.to_owned(), report.outcome().to_string(), report.tally()];
    let (idle, busy): (Vec<_>, Vec<_>) = reports(pass).partition(|(_, report)| {
        report.outcome() == Outcome::Done && report.counts.is_empty() && report.planned.is_empty()
    });
    let rest = idle.first().map(|(name, first)| match idle.len() {
        1 => row(name, first),
        all if busy.is_empty() => row(&format!("all {all}"), first),
        others => row(&format!("{others} others"), first),
    });
    output::table(["JOB", "OUTCOME", "RESULT"], busy.iter().map(|(name, report)| row(name, report)).chain(rest));
    plan::print(&reports(pass).flat_map(|(_, report)| &report.planned).collect::<Vec<_>>(), limit);
    reports(pass).for_each(|(name, report)| output::remarks(name, report));
}
