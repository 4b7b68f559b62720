//! `spool`: the messages that wait, and those that were set aside.

use super::{App, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::Outcome;
use crate::model::Span;
use crate::model::units::show_duration;
use crate::ops::spool::{self, Listing, SpooledFile, without_origin};

/// List, retry or drop the messages that were set aside
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden spool retry --all")]
pub struct Args {
    #[command(subcommand)]
    action: Option<SpoolCommand>,
}

#[derive(clap::Subcommand)]
enum SpoolCommand {
    /// Show each with its age, destination and reason
    #[command(after_help = "Example:\n  sessionwarden spool list --json")]
    List,
    /// Put them back in the queue, once the cause is mended
    #[command(after_help = "Example:\n  sessionwarden spool retry --all")]
    Retry(ChoiceArgs),
    /// Delete them for good
    #[command(after_help = "Example:\n  sessionwarden spool drop 3fa85f64")]
    Drop(ChoiceArgs),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct ChoiceArgs {
    /// Names from `spool list`
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Every one
    #[arg(long)]
    all: bool,
}

impl From<&ChoiceArgs> for spool::Choice {
    fn from(choice: &ChoiceArgs) -> Self {
        if choice.all { Self::All } else { Self::Named(choice.names.clone()) }
    }
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    match &args.action {
        None | Some(SpoolCommand::List) => print_listing(app, &spool::list(&app.runner)?)?,
        Some(SpoolCommand::Retry(choice)) => {
            let result = spool::retry(&app.runner, &choice.into())?;
            print_result(app, &result, format!("{} retried.", count(result.retried.len(), "file")))?;
        }
        Some(SpoolCommand::Drop(choice)) => {
            let result = spool::discard(&app.runner, &choice.into())?;
            print_result(app, &result, format!("{} dropped.", count(result.dropped.len(), "file")))?;
        }
    }
    Ok(Outcome::Done)
}

fn print_listing(app: &App, listing: &Listing) -> Result<()> {
    if app.json {
        return output::json(listing);
    }
    let now = app.runner.options.clock.now();
    let row = |file: &SpooledFile, state: &str, reason: &str| {
        let age = show_duration((now - file.written_at).max(Span::ZERO));
        [file.short_name.clone(), state.to_owned(), age, destination(file), reason.to_owned()]
    };
    let failed = listing.failed.iter().map(|item| {
        if item.turn_failed {
            row(&item.file, "no reply", without_origin(&item.reason))
        } else {
            row(&item.file, "set aside", &item.reason)
        }
    });
    let rows: Vec<_> = failed.chain(listing.queued.iter().map(|file| row(file, "waiting", ""))).collect();
    if !rows.is_empty() {
        output::table(["NAME", "STATE", "AGE", "SESSION", "BECAUSE"], rows);
    }
    let files = count(listing.failed.len(), "file");
    output::line(format!("{files} set aside in {}; {} waiting.", listing.folder.display(), listing.waiting));
    Ok(())
}

fn destination(file: &SpooledFile) -> String {
    let key = file.session_key.as_deref().unwrap_or("unknown");
    match file.messages {
        Some(messages) if messages > 1 => format!("{key} (first of {messages})"),
        _ => key.to_owned(),
    }
}

fn print_result(app: &App, result: &impl serde::Serialize, sentence: String) -> Result<()> {
    if app.json {
        return output::json(result);
    }
    output::line(sentence);
    Ok(())
}
