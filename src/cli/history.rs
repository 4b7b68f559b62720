//! `history`: what the worker did, when and why.

use super::flags::Limit;
use super::{App, output};
use crate::base::Result;
use crate::base::text::one_line;
use crate::journal::{ChangeKind, Outcome};
use crate::model::Worded;
use crate::ops::history::{History, HistoryRow, Request, history};
use crate::ops::spool::without_origin;
use crate::spool::short_name;

/// Show what was done, when and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden history telegram:direct:42")]
pub struct Args {
    /// Only this session, with or without agent:<id>:
    key: Option<String>,
    /// The latest N changes, or all
    #[arg(long, value_name = "N|all", default_value = "100", value_parser = Limit::parse)]
    limit: Limit,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let found = history(&app.runner, &Request { key: args.key.as_deref(), limit: args.limit.0 })?;
    if app.json {
        output::json(&found)?;
    } else {
        print(&found);
    }
    Ok(Outcome::Done)
}

fn print(found: &History) {
    if found.history.is_empty() {
        return match &found.key {
            Some(key) => output::line(format!("No history for {key}.")),
            None => output::line("Nothing has been done yet."),
        };
    }
    let cells = |row: &HistoryRow| {
        [found.zone.show(row.at), row.job.clone(), verb(row).to_owned(), row.key.to_string(), reason(row)]
    };
    output::table(["WHEN", "BY", "DID", "SESSION", "BECAUSE"], found.history.iter().map(cells));
    if found.has_more {
        output::line("There is more; --limit all shows it.");
    }
}

/// The glossary's word for what happened.
fn verb(row: &HistoryRow) -> &'static str {
    match row.action {
        ChangeKind::SetAside if row.is_failed_turn() => "no reply",
        ChangeKind::SetAside => "set aside",
        ChangeKind::Destroy if row.cause.as_deref() == Some("erase") => "erase",
        ChangeKind::Remove => "delete",
        action => action.word(),
    }
}

/// Without the long names that spool files have.
fn reason(row: &HistoryRow) -> String {
    match row.reason.rsplit_once(": ") {
        Some((file, what)) if row.job == "spool" => format!("the spool file {} was {what}", short_name(file)),
        _ if row.is_failed_turn() => one_line(without_origin(&row.reason)),
        _ => one_line(&row.reason),
    }
}
