//! `sessions`: the list, with the flags of the gateway's own command.

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::model::Timestamp;
use crate::ops::sessions::{Request, SessionRow, sessions};

/// List sessions, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden sessions --active 120 --limit all")]
pub struct Args {
    /// Only those active in the last MINUTES
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u32).range(1..))]
    active: Option<u32>,
    /// At most this many, or all
    #[arg(long, value_name = "N|all", default_value = "100", value_parser = Limit::parse)]
    limit: Limit,
    /// Every agent, not only the default one
    #[arg(long)]
    all_agents: bool,
}

#[derive(Clone, Copy)]
pub struct Limit(pub Option<usize>);

impl Limit {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match text.parse() {
            Ok(count @ 1..) => Ok(Self(Some(count))),
            _ if text.eq_ignore_ascii_case("all") => Ok(Self(None)),
            _ => Err("give a number from 1, or all"),
        }
    }
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let request = Request { active_minutes: args.active, limit: args.limit.0, all_agents: args.all_agents };
    let list = sessions(&app.runner, &request)?;
    list.errors.iter().for_each(output::warn);
    if app.json {
        output::json(&list)?;
    } else if list.sessions.is_empty() {
        output::line(format!("No sessions in {}.", list.state_dir));
    } else {
        let rows = list.sessions.iter().map(|row| cells(row, list.now));
        output::table(["SESSION", "KIND", "ACTIVE", "STATE", "LABEL"], rows);
        if list.has_more {
            output::line(format!("{} of {} shown; --limit all shows the rest.", list.count, list.total_count));
        }
    }
    Ok(list.outcome)
}

fn cells(row: &SessionRow, now: Timestamp) -> [String; 5] {
    [
        row.key.to_string(),
        row.kind.to_string(),
        row.last_active_at.map_or_else(String::new, |at| output::relative(at, now)),
        row.state.to_owned(),
        row.title.clone().unwrap_or_default(),
    ]
}
