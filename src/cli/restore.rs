//! `restore`: undoes the latest archiving, deletion or reset of a key, or resumes an earlier conversation.

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::restore::{Request, restore};
use crate::policy::step::Restoring;

/// Bring back an archived or deleted session, or the conversation before a reset
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden restore agent:main:hook:deploy")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    key: String,
    /// Resume this earlier conversation, even after later messages. `transcript KEY` shows the ids
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Check what would come back, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Bring back what is left of a deleted session whose archives are missing or damaged. This uses up its undo
    #[arg(long)]
    partial: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let restoring = if args.partial { Restoring::WhatIsLeft } else { Restoring::AllOrNothing };
    let request =
        Request { key: args.key.clone(), conversation: args.conversation.clone(), restoring, dry_run: args.dry_run };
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
