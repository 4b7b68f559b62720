//! `erase`: removes conversations, sessions, or all of one person's, for good.

use std::io::{self, IsTerminal};

use super::flags::Limit;
use super::{App, many, output};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::catalog::describe_unjudged;
use crate::journal::Outcome;
use crate::ops::erase::{Erase, Request, erase};

/// Remove sessions or single conversations for good, with their archives and every other copy. This cannot be undone
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden erase --person telegram:42 --dry-run
  sessionwarden erase hook:deploy --yes
  sessionwarden erase 0b7e5a52-6c1d-4f0e-9a53-2f6c8d1e4b77:2")]
pub struct Args {
    /// Session keys, with or without agent:<id>:, or ids as search and transcript print them
    #[arg(value_name = "KEY|ID", required_unless_present = "person")]
    keys: Vec<String>,
    /// Every session that is this person's alone, under any of their linked ids
    #[arg(long, value_name = "CHANNEL:ID")]
    person: Option<String>,
    /// Only list the places
    #[arg(long)]
    dry_run: bool,
    /// List this many lines of each part of a dry run, or all
    #[arg(long, value_name = "N|all", default_value = "20", requires = "dry_run", value_parser = Limit::parse)]
    limit: Limit,
    /// Do not ask before going on
    #[arg(long, short)]
    yes: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let request = |dry_run| Request { keys: args.keys.clone(), person: args.person.clone(), dry_run };
    if !args.dry_run && !args.yes {
        confirm(&erase(&app.runner, &request(true))?)?;
    }
    let progress = many::Deletions::watch(app);
    let result = erase(&app.runner, &request(args.dry_run))?;
    drop(progress);
    if app.json {
        output::json(&result)?;
    } else if args.dry_run {
        output::heading(format!("Dry run: nothing was changed. A real run would erase {}.", sessions(&result)));
        print(&result, args.limit, |lead, text| output::item(lead, text));
    } else {
        // No later run can list these again.
        print(&result, Limit::ALL, |lead, text| output::item(lead, text));
    }
    Ok(result.outcome())
}

fn confirm(plan: &Erase) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(Error::usage("an erasure cannot be undone; see what goes with --dry-run, then add --yes"));
    }
    print(plan, Limit::ALL, |lead, text| output::warn_item(lead, text));
    output::ask(&format!("Erase {} for good?", sessions(plan)))
}

fn sessions(result: &Erase) -> String {
    let (sessions, conversations) = (result.sessions.len(), result.conversations.len());
    match (sessions, conversations) {
        (_, 0) => count(sessions, "session"),
        (0, _) => count(conversations, "conversation"),
        _ => format!("{} and {}", count(sessions, "session"), count(conversations, "conversation")),
    }
}

/// `say` takes an indent and a text.
fn print(result: &Erase, limit: Limit, say: fn(&str, &str)) {
    let section = |title: &str, lines: Vec<String>| {
        if lines.is_empty() {
            return;
        }
        say("", title);
        let listed = limit.of(lines.len());
        lines[..listed].iter().for_each(|line| say("  ", line));
        if listed < lines.len() {
            say("  ", &format!("and {} more; --limit all lists every one", lines.len() - listed));
        }
    };
    let verb = match result.dry_run {
        true => "Would erase",
        false if !result.unfinished.is_empty() => "Began to erase",
        false if !result.left_in_database.is_empty() => "Erased in part",
        false => "Erased",
    };
    let conversations = result.conversations.iter().map(|it| match &it.key {
        Some(key) if it.is_reset => format!("{}, the current conversation of {key}, which is reset", it.id),
        Some(key) => format!("{}, a conversation of {key}", it.id),
        None => format!("{}, a conversation that no session claims", it.id),
    });
    let sessions = result.sessions.iter().map(|session| session.key.to_string());
    section(&format!("{verb}:"), sessions.chain(conversations).collect());
    let places = result.places.iter().map(|place| format!("{}: {}", place.path.display(), place.what));
    section(&format!("{verb} from:"), places.collect());
    let left = result.left.iter().map(|left| format!("{}: {}", left.key, left.reason));
    section("Left as they are; to erase one whole, name its key:", left.collect());
    section("Not judged; to erase one, name its id:", Vec::from_iter(describe_unjudged(&result.unjudged)));
    let jobs =
        result.cron_jobs.iter().map(|job| format!("{}: `{}`", job.name.as_ref().unwrap_or(&job.id), job.command));
    section("Cron jobs that would write to them again, each with the command to remove it:", jobs.collect());
    let remains = result.remains.iter().map(|remainder| {
        let command = remainder.command.as_ref().map_or_else(String::new, |command| format!(": `{command}`"));
        format!("{}: {}{command}", remainder.path.display(), remainder.what)
    });
    section("Not ours to change, and may still hold their text or id:", remains.collect());
    for left in &result.left_in_database {
        let mut lines = vec![format!("{}: {}", left.path.display(), left.reason)];
        if !result.dry_run {
            lines
                .extend(left.tables.iter().map(|rows| format!("{}: {}", rows.table, count(rows.rows as usize, "row"))));
        }
        section(if result.dry_run { "Would be left in the database:" } else { "Left in the database:" }, lines);
    }
    if result.later_messages_kept > 0 {
        let messages = count(result.later_messages_kept, "message");
        let why = "the model may have answered with the old text in sight, so its answers are erased";
        section("Kept:", vec![format!("{messages} that came after the erasure began; {why}")]);
    }
    let title = match result.dry_run {
        true => "A real run could not finish now:",
        false => "Not finished. The daemon finishes it, or `sessionwarden --run-once --job reclaim`:",
    };
    section(title, result.unfinished.clone());
}
