//! `explain`: what will happen to each session, when and why.

use super::{App, output};
use crate::base::Result;
use crate::base::hints::as_typed;
use crate::journal::Outcome;
use crate::model::Timestamp;
use crate::model::units::show_relative;
use crate::ops::explain::{Explanation, Request, explain};

/// Say what will happen to each session, when and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden explain telegram:direct:42 --at +2d")]
pub struct Args {
    /// Session keys, with or without agent:<id>: [default: all]
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// Every agent, not only the default one
    #[arg(long)]
    all_agents: bool,
    /// As of this time, such as 2026-12-31T04:00 or +2d
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
}

pub fn run(mut app: App, args: &Args) -> Result<Outcome> {
    app.travel_to(args.at.as_deref())?;
    let (request, now) =
        (Request { keys: args.keys.clone(), all_agents: args.all_agents }, app.runner.options.clock.now());
    let mut is_first = true;
    let all = explain(&app.runner, &request, |session| {
        if app.json {
            output::json_text(if is_first { "{\"sessions\": [\n" } else { ",\n" });
            output::json_text(&as_typed(&serde_json::to_string_pretty(&session)?));
        } else {
            print(&session, now);
        }
        is_first = false;
        Ok(())
    })?;
    if app.json {
        output::json_text(if is_first { "{\"sessions\": []}\n" } else { "\n]}\n" });
    } else if is_first {
        output::line(format!("No sessions in {}.", app.runner.options.paths.state.display()));
    }
    all.problems.iter().for_each(output::warn);
    Ok(if all.problems.is_empty() { Outcome::Done } else { Outcome::Partial })
}

fn print(session: &Explanation, now: Timestamp) {
    let active =
        session.last_active_at.map_or_else(String::new, |at| format!(", last active {}", show_relative(at, now)));
    output::heading(format!("{} ({}{active})", session.key, session.kind));
    match &session.reset_rule {
        None => output::item("  Reset      ", &session.reset.detail),
        Some(rule) => {
            output::item("  Reset      ", &rule.detail);
            output::item("  Otherwise  ", &session.reset.detail);
        }
    }
    output::item("  Retention  ", &session.retention.detail);
    if let Some(text) = &session.text {
        output::item("  Text       ", &text.detail);
    }
    session.budgets.iter().for_each(|budget| output::item("  Budget     ", &budget.detail));
    if let Some(obstacle) = &session.obstacle {
        output::item("  For now    ", format!("The worker changes nothing: {obstacle}."));
    }
}
