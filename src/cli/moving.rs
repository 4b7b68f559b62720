//! `move`: gives a session and its conversations another key.

use super::flags::Limit;
use super::{App, many, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::Outcome;
use crate::ops::moving::{MovedOrphan, MovedOrphans, OrphansRequest, Request, move_orphans, move_session};

/// Give a session and its history another key, in the same agent or another
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sessionwarden move telegram:direct:42 direct:ada\n  sessionwarden move --orphaned"
)]
pub struct Args {
    /// The present key, with or without agent:<id>:
    #[arg(required_unless_present = "orphaned")]
    old: Option<String>,
    /// The new key. If it has a session, the old conversations become that session's history
    #[arg(required_unless_present = "orphaned")]
    new: Option<String>,
    /// Go ahead although that joins different people's conversations
    #[arg(long)]
    join: bool,
    /// Move each session that `health` calls orphaned, and whose new key is certain
    #[arg(long, conflicts_with_all = ["old", "new", "join"])]
    orphaned: bool,
    /// With --orphaned: do not ask first
    #[arg(long, short)]
    yes: bool,
    /// With --orphaned: list this many sessions, or all. Those that are refused are always listed
    #[arg(long, value_name = "N|all", default_value = "20", value_parser = Limit::parse)]
    limit: Limit,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    match args.old.clone().zip(args.new.clone()) {
        Some((from, to)) => move_one(app, &Request { from, to, join: args.join, dry_run: args.dry_run }),
        None => move_orphaned(app, args),
    }
}

fn move_one(app: &App, request: &Request) -> Result<Outcome> {
    let moved = move_session(&app.runner, request)?;
    if app.json {
        output::json(&moved)?;
    } else {
        let transcripts = count(moved.transcripts, "transcript");
        let done = match (moved.was_interrupted, moved.dry_run) {
            (false, false) => format!("Moved {transcripts}"),
            (false, true) => format!("Would move {transcripts}"),
            (true, false) => "Finished the interrupted move".to_owned(),
            (true, true) => "Would finish the interrupted move".to_owned(),
        };
        let result =
            if moved.resumed { "The session goes on there" } else { "The conversations are that key's history" };
        output::line(format!("{done} from {} to {}. {result}.", moved.from, moved.key));
    }
    Ok(Outcome::Done)
}

fn move_orphaned(app: &App, args: &Args) -> Result<Outcome> {
    let run = |dry_run: bool, agreed: Option<&MovedOrphans>| {
        let progress = many::Progress::new(if dry_run { "Checking" } else { "Moving" })?;
        move_orphans(&app.runner, &OrphansRequest { dry_run, agreed }, &|done, total| progress.show(done, total))
    };
    let moved = if args.yes || args.dry_run {
        run(args.dry_run, None)?
    } else {
        let plan = run(true, None)?;
        match plan.sessions.iter().filter(|session| session.done).count() {
            0 => MovedOrphans { dry_run: false, ..plan },
            possible => {
                let question = format!("Move {}?", count(possible, "session"));
                many::confirm(plan.sessions.iter().map(describe), &question)?;
                run(false, Some(&plan))?
            }
        }
    };
    if app.json {
        output::json(&moved)?;
    } else {
        print_orphans(&moved, args.limit);
    }
    Ok(moved.outcome())
}

fn describe(session: &MovedOrphan) -> String {
    let MovedOrphan { from, key, .. } = session;
    match &session.reason {
        // Not every error names the session.
        Some(reason) if reason.contains(from.as_str()) => reason.clone(),
        Some(reason) => format!("{from} was not moved: {reason}"),
        None if session.resumed => format!("{from} to {key}"),
        None => format!("{from} to the history of {key}"),
    }
}

fn print_orphans(moved: &MovedOrphans, limit: Limit) {
    let (done, left): (Vec<_>, Vec<_>) = moved.sessions.iter().partition(|session| session.done);
    let sessions = count(done.len(), "session");
    if moved.dry_run {
        output::heading(format!("Dry run: nothing was changed. A real run would move {sessions}."));
    } else if moved.sessions.is_empty() {
        output::line("There is nothing to move.");
    } else {
        output::heading(format!("Moved {} of {}.", done.len(), count(moved.sessions.len(), "orphaned session")));
    }
    done[..limit.of(done.len())].iter().for_each(|session| output::item("  ", describe(session)));
    output::cut_short(limit, done.len(), "session");
    if moved.uncertain > 0 {
        let others = count(moved.uncertain, "orphaned session");
        output::line(format!("The new key of {others} is not certain; `sessionwarden health` says what to do."));
    }
    left.into_iter().for_each(|session| output::warn(describe(session)));
    moved.errors.iter().for_each(output::warn);
}
