//! `restore`: undoes the latest archive, deletion or direct reset of a key.

use serde_json::json;

use super::{App, locate, no_such_session, output};
use crate::apply::Target;
use crate::base::Result;
use crate::journal::Outcome;

/// Bring back an archived or deleted session, or the conversation before a direct reset
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden restore agent:main:hook:deploy")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    key: String,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    app.runner.change("restore", None, |pass| {
        let (store, key) = locate(pass, &args.key)?;
        if !store.database.exists() && !store.index.exists() {
            return Err(no_such_session(&key));
        }
        let what = Target::open(pass.env, &store)?.restore(&key)?;
        if app.json {
            output::json(&json!({"agentId": store.agent, "key": key, "restored": what}))?;
        } else {
            output::line(format!("{key}: brought back {what}."));
        }
        Ok(Outcome::Done)
    })
}
