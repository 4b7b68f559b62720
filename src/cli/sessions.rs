//! `sessions`: the list, with the flags of the gateway's own command.

use super::flags::{FilterArgs, Limit};
use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::model::units::{show_relative, show_size};
use crate::model::{Timestamp, Worded};
use crate::ops::Filter;
use crate::ops::sessions::{Order, Request, SessionRow, sessions};

/// List sessions, with their tokens, size and cost
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  sessionwarden sessions --active 120 --limit all\n  sessionwarden sessions --kind group --sort tokens"
)]
pub struct Args {
    /// Only those active in the last MINUTES
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u32).range(1..))]
    active: Option<u32>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Greatest first, by active (the last activity), tokens, context, size or cost
    #[arg(long, value_name = "COLUMN", default_value = "active", value_parser = Order::from_word)]
    sort: Order,
    /// At most this many, or all
    #[arg(long, value_name = "N|all", default_value = "100", value_parser = Limit::parse)]
    limit: Limit,
    /// Every agent, not only the default one
    #[arg(long)]
    all_agents: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let request = Request {
        filter: args.filter.filter(),
        order: args.sort,
        active_minutes: args.active,
        limit: args.limit.0,
        all_agents: args.all_agents,
    };
    let list = sessions(&app.runner, &request)?;
    list.errors.iter().for_each(output::warn);
    if app.json {
        output::json_as_it_is(&list)?;
    } else if list.sessions.is_empty() {
        let matching = if request.filter == Filter::default() && args.active.is_none() { "" } else { "matching " };
        output::line(format!("No {matching}sessions in {}.", list.state_dir));
    } else {
        let rows = list.sessions.iter().map(|row| cells(row, list.now));
        let header = ["SESSION", "KIND", "ACTIVE", "STATE", "TOKENS", "CONTEXT", "SIZE", "COST", "LABEL"];
        let sorted_by = args.sort.word().to_uppercase();
        let wanted = [&*sorted_by, "LABEL", "ACTIVE", "STATE", "TOKENS", "CONTEXT", "SIZE", "COST", "KIND"];
        output::compact_table(header, rows, &wanted);
        if list.sessions.iter().any(|row| row.stale_tokens.is_some()) {
            output::line("A count with ? is stale: the gateway counts again at the session's next turn.");
        }
        if list.has_more {
            output::line(format!("{} of {} shown; --limit all shows the rest.", list.count, list.total_count));
        }
    }
    Ok(list.outcome)
}

fn cells(row: &SessionRow, now: Timestamp) -> [String; 9] {
    let stale = || row.stale_tokens.map(|tokens| format!("{tokens}?"));
    [
        row.key.to_string(),
        row.kind.to_string(),
        row.last_active_at.map_or_else(String::new, |at| show_relative(at, now)),
        row.state.to_owned(),
        row.tokens.map(|tokens| tokens.to_string()).or_else(stale).unwrap_or_default(),
        row.context_share.map_or_else(String::new, |share| format!("{:.0}%", share * 100.0)),
        show_size(row.size_bytes),
        if row.spend.is_empty() { String::new() } else { row.spend.show_cost() },
        label(row),
    ]
}

fn label(row: &SessionRow) -> String {
    match (&row.person, &row.title) {
        (Some(person), Some(title)) if !title.starts_with(person) => format!("{person} ({title})"),
        (person, title) => title.as_ref().or(person.as_ref()).cloned().unwrap_or_default(),
    }
}
