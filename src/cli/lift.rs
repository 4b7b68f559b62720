//! `lift`: ends a budget's pause.

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::model::units::show_relative;
use crate::ops::budgets::{LiftedPause, lift};

/// Let a session that a budget has paused be answered again, for the rest of the period
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden lift telegram:direct:42")]
pub struct Args {
    /// A session key, with or without agent:<id>:, or the name of a budget for all its sessions
    #[arg(value_name = "KEY|BUDGET")]
    target: String,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let result = lift(&app.runner, &args.target, args.dry_run)?;
    if app.json {
        output::json(&result)?;
        return Ok(Outcome::Done);
    }
    match &result.session {
        _ if !result.lifted.is_empty() => {}
        Some(session) => output::line(format!("No budget has paused {}.", session.key)),
        None => output::line(format!("{} has paused no session.", args.target)),
    }
    let whom = result.session.as_ref().map_or("all its sessions", |session| session.key.as_str());
    let (verb, end) = if args.dry_run { ("Would lift", " Nothing was changed.") } else { ("Lifted", "") };
    for LiftedPause { budget, until } in &result.lifted {
        let next = show_relative(*until, app.runner.options.clock.now());
        output::line(format!(
            "{verb} the pause of {budget} for {whom}. It applies again from its next period, {next}.{end}"
        ));
    }
    Ok(Outcome::Done)
}
