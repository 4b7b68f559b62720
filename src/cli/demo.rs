//! `demo`: a real pass over sample state in a temporary folder.

use std::borrow::Cow;

use serde::Serialize;

use super::flags::Limit;
use super::{App, output, run_once};
use crate::base::Result;
use crate::base::hints;
use crate::journal::Outcome;
use crate::model::shell::for_shell;
use crate::ops::{demo, history};
use crate::worker::JobResult;

const TRY_NEXT: [&str; 7] = [
    "status",
    "explain",
    "transcript telegram:direct:77",
    "import --verify",
    "restore hook:deploy",
    "send --channel telegram --peer 42 hello",
    "--run-once",
];

/// Build sample state in a temporary folder and run a real pass on it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden demo")]
pub struct Args {}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Demo<'a> {
    state_dir: Cow<'a, str>,
    outcome: Outcome,
    jobs: &'a [JobResult],
}

pub fn run(app: &App) -> Result<Outcome> {
    let runner = demo::sample_state(&app.runner.options.clock)?;
    let state = &runner.options.paths.state;
    let pass = crate::worker::run_once(&runner, &[], false)?;
    let outcome = pass.outcome();
    if app.json {
        output::json(&Demo { state_dir: state.to_string_lossy(), outcome, jobs: &pass.jobs })?;
        return Ok(outcome);
    }
    output::line(format!("Made sample state in {}, and ran one pass on it:", state.display()));
    output::line("");
    run_once::print(&pass, Limit::ALL);
    output::line("");
    let rows = history::history(&runner, &history::Request::default())?.history.into_iter();
    output::table(
        ["DID", "SESSION", "BECAUSE"],
        rows.map(|row| [row.action.to_string(), row.session(), row.reason.to_string()]),
    );
    output::line("");
    output::line("Try next:");
    let own_path = || for_shell(std::env::args_os().next().unwrap_or_default());
    let program = hints::command().map_or_else(own_path, Into::into);
    for command in TRY_NEXT {
        output::unwrapped(format!("  {program} --state-dir {} {command}", for_shell(state)));
    }
    Ok(outcome)
}
