//! `history`: what the worker did, when and why.

use super::flags::{FilterArgs, Limit, not_blank};
use super::{App, output};
use crate::base::Result;
use crate::base::text::one_line;
use crate::journal::{ChangeKind, Outcome, Selection};
use crate::model::{CauseWord, Worded};
use crate::ops::history::{History, HistoryRow, Request, history};
use crate::ops::spool::without_origin;
use crate::spool::short_name;

/// Show what was done, when and why
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden history telegram:direct:42
  sessionwarden history --since 2h --job retention")]
pub struct Args {
    /// Only this session, with or without agent:<id>:
    #[arg(value_name = "KEY")]
    session: Option<String>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    filter: FilterArgs,
    /// The latest N changes, or all
    #[arg(long, value_name = "N|all", default_value = "100", value_parser = Limit::parse)]
    limit: Limit,
}

/// Which changes `history` shows, and `restore` undoes.
#[derive(clap::Args)]
pub struct SelectionArgs {
    /// Changes from this time on, such as 2026-12-01T04:00, or 2h for the last two hours
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only changes by this job or command, such as retention or cleanup: the column BY of `history`
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    job: Option<String>,
    /// Only changes by this retention or reset rule: its name, or else its place, such as retention.rules[0]
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    rule: Option<String>,
}

impl SelectionArgs {
    pub(super) fn selection(&self, app: &App) -> Result<Selection> {
        let instant = |text| {
            super::search::instant(
                "--since",
                text,
                &app.runner.directory()?.settings.zone,
                app.runner.options.clock.now(),
            )
        };
        let since = self.since.as_deref().map(instant).transpose()?;
        Ok(Selection { since, job: self.job.clone(), rule: self.rule.clone() })
    }
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let (selection, filter) = (args.selection.selection(app)?, args.filter.filter());
    let found =
        history(&app.runner, &Request { key: args.session.as_deref(), selection, filter, limit: args.limit.0 })?;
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
            _ if found.is_narrowed => output::line("Nothing in the history matches."),
            Some(key) => output::line(format!("No history for {key}.")),
            None => output::line("Nothing has been done yet."),
        };
    }
    let cells = |row: &HistoryRow| {
        [found.zone.show(row.at), row.job.to_string(), verb(row).to_owned(), row.session(), reason(row)]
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
        ChangeKind::Destroy if row.cause == Some(CauseWord::ERASE) => "erase",
        ChangeKind::Remove => "delete",
        action => action.word(),
    }
}

/// Without the long names that spool files have.
fn reason(row: &HistoryRow) -> String {
    match row.reason.rsplit_once(": ") {
        Some((file, what)) if row.is_about_spool_file() => format!("the spool file {} was {what}", short_name(file)),
        _ if row.is_failed_turn() => one_line(without_origin(&row.reason)),
        _ => one_line(&row.reason),
    }
}
