//! `restore`: undoes the latest archiving, deletion or reset of a key, or all of them since some time.

use indexmap::IndexMap;

use super::flags::FilterArgs;
use super::history::SelectionArgs;
use super::{App, many, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::{ChangeKind, Outcome};
use crate::ops::restore::since::{self, Undone, UndoneChange, restore_since};
use crate::ops::restore::{Request, restore};
use crate::policy::step::Restoring;

/// Bring back an archived or deleted session, or the conversation before a reset; or undo all of those since some time
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden restore agent:main:hook:deploy
  sessionwarden restore --since 2h --job retention --dry-run")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    #[arg(value_name = "KEY", required_unless_present = "since")]
    #[arg(conflicts_with_all = ["since", "job", "rule", "kind", "channel", "key", "yes"])]
    session: Option<String>,
    /// Resume this earlier conversation, even after later messages. `transcript KEY` shows the ids
    #[arg(long, value_name = "ID", conflicts_with = "since")]
    conversation: Option<String>,
    /// Check what would come back, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Bring back what is left of a deleted session whose archives are missing or damaged. This uses up its undo
    #[arg(long, conflicts_with = "since")]
    partial: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    filter: FilterArgs,
    /// With --since, do not ask before going on
    #[arg(long, short)]
    yes: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    match &args.session {
        Some(key) => run_on_key(app, key, args),
        None => run_since(app, args),
    }
}

fn run_on_key(app: &App, key: &str, args: &Args) -> Result<Outcome> {
    let restoring = if args.partial { Restoring::WhatIsLeft } else { Restoring::AllOrNothing };
    let request =
        Request { key: key.to_owned(), conversation: args.conversation.clone(), restoring, dry_run: args.dry_run };
    let restore = restore(&app.runner, &request)?;
    restore.missing.iter().for_each(output::warn);
    if app.json {
        output::json(&restore)?;
    } else {
        let brought = if restore.dry_run { "would bring" } else { "brought" };
        output::line(format!("{}: {brought} back {}.", restore.key, restore.restored));
        if let Some(warning) = &restore.warning {
            output::line(format!("But {warning}."));
        }
        if let Some(obstacle) = &restore.obstacle {
            output::line(format!("A real run would have to wait: {obstacle}"));
        }
    }
    Ok(restore.outcome())
}

fn run_since(app: &App, args: &Args) -> Result<Outcome> {
    let (selection, filter) = (&args.selection.selection(app)?, &args.filter.filter());
    let until = app.runner.options.clock.now();
    let run = |dry_run| {
        let progress = many::Progress::new(if dry_run { "Checking" } else { "Restoring" })?;
        let progress = &|done, total| progress.show(done, total);
        restore_since(&app.runner, &since::Request { selection, filter, until, dry_run, progress })
    };
    if !args.dry_run && !args.yes {
        let plan = run(true)?;
        let number = plan.sessions.iter().filter(|change| change.done).count();
        if number == 0 {
            return print(app, &Undone { dry_run: false, ..plan });
        }
        let lines = undone_lines(&plan).chain(remarks(&plan));
        many::confirm(lines, &format!("Undo {}?", count(number, "change")))?;
    }
    app.finish_transactions_on_signal()?;
    print(app, &run(args.dry_run)?)
}

fn print(app: &App, undone: &Undone) -> Result<Outcome> {
    undone.errors.iter().for_each(output::warn);
    let (total, done) = (undone.sessions.len(), undone.sessions.iter().filter(|change| change.done).count());
    if app.json {
        output::json(undone)?;
    } else if total == 0 {
        output::line(
            "No such reset, archiving or deletion is left to undo. `sessionwarden history` takes the same filters.",
        );
    } else {
        undone_lines(undone).chain(remarks(undone)).for_each(output::line);
        let did = if undone.dry_run { "Dry run: nothing was changed. A real run would undo" } else { "Undid" };
        output::heading(format!("{did} {done} of {}.", count(total, "change")));
    }
    Ok(undone.outcome())
}

fn undone_lines(undone: &Undone) -> impl Iterator<Item = String> {
    undone.sessions.iter().filter(|change| change.done).map(|UndoneChange { key, undoes, at, job, rule, .. }| {
        let change = match undoes {
            ChangeKind::Reset => "reset",
            ChangeKind::Archive => "archived",
            _ => "deleted",
        };
        format!("{key}: {change} {} by {}", undone.zone.show(*at), rule.as_ref().unwrap_or(job))
    })
}

/// What is left, with why; then each warning and obstacle.
fn remarks(undone: &Undone) -> impl Iterator<Item = String> {
    let mut warned: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for change in &undone.sessions {
        if let Some(warning) = &change.warning {
            warned.entry(warning).or_default().push(change.key.as_str());
        }
    }
    let left = undone.sessions.iter().filter_map(|change| Some(format!("Not undone: {}", change.reason.as_ref()?)));
    let warnings = warned.into_iter().map(|(warning, keys)| format!("But {warning}: {}", keys.join(", ")));
    let obstacle = undone.sessions.iter().find_map(|change| change.obstacle.as_ref());
    left.chain(warnings).chain(obstacle.map(|obstacle| format!("A real run would have to wait: {obstacle}")))
}
