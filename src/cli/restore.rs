//! `restore`: undoes the latest archive, deletion or direct reset of a key.

use super::{App, output};
use crate::base::{Error, Result};
use crate::journal::Outcome;
use crate::ops::restore::{Request, restore};
use crate::policy::step::Restoring;

/// Bring back an archived or deleted session, or the conversation before a direct reset
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden restore agent:main:hook:deploy")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    key: String,
    /// Bring back what is left of a deleted session whose archives are missing or damaged. This uses up its undo
    #[arg(long)]
    partial: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let restoring = if args.partial { Restoring::WhatIsLeft } else { Restoring::AllOrNothing };
    let restore = restore(&app.runner, &Request { key: args.key.clone(), restoring })?;
    restore.missing.iter().for_each(|problem| output::warn(Error::failed(problem)));
    if app.json {
        output::json(&restore)?;
    } else {
        output::line(format!("{}: brought back {}.", restore.key, restore.restored));
    }
    Ok(if restore.missing.is_empty() { Outcome::Done } else { Outcome::Partial })
}
