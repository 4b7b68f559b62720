//! `restore`: undoes the latest archive, deletion or direct reset of a key.

use serde_json::json;

use super::{App, locate, no_such_session, output};
use crate::apply::{Restored, Restoring, Target};
use crate::base::{Error, Result};
use crate::journal::Outcome;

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
    app.runner.change("restore", &[], |pass| {
        let (store, key) = locate(pass, &args.key)?;
        if !store.database.exists() && !store.index.exists() {
            return Err(no_such_session(&key));
        }
        let restoring = if args.partial { Restoring::WhatIsLeft } else { Restoring::AllOrNothing };
        let Restored { what, missing } = Target::open(pass.env, &store)?.restore_as(&key, restoring)?;
        missing.iter().for_each(|problem| output::warn(Error::failed(problem)));
        if app.json {
            output::json(&json!({"agentId": store.agent, "key": key, "restored": what}))?;
        } else {
            output::line(format!("{key}: brought back {what}."));
        }
        Ok(if missing.is_empty() { Outcome::Done } else { Outcome::Partial })
    })
}
