//! `reset`: resets one session now.

use serde_json::json;

use super::{App, locate, no_such_session, output};
use crate::apply::{self, Reset, Target};
use crate::base::{Error, Result};
use crate::journal::Outcome;
use crate::policy::schedule::Hold;

/// Start a new conversation in a session now; the old transcript is kept
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden reset telegram:direct:42")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    key: String,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    app.runner.change("reset", &[], |pass| {
        let (store, key) = locate(pass, &args.key)?;
        let sessions = pass.env.catalog(&store).sessions()?.sessions;
        let session = sessions.iter().find(|session| session.key == key).ok_or_else(|| no_such_session(&key))?;
        let settings = &pass.env.site.settings;
        let busy = |hold: Hold| {
            Error::try_later(format!("{key} was not reset, because {}; try again later", hold.describe(settings)))
        };
        match &session.facts {
            facts if facts.model_locked => {
                return Err(Error::failed(format!("{key} cannot be reset: {}", Hold::ModelLocked.describe(settings))));
            }
            facts if facts.is_archived() => {
                return Err(Error::failed(format!("{key} is archived; `sessionwarden restore` brings it back first")));
            }
            _ if session.is_running(pass.env.now()) => return Err(busy(Hold::Running)),
            _ if session.pending_input => return Err(busy(Hold::PendingInput)),
            _ => {}
        }
        if let Some(tie) = session.reset_needs_gateway().filter(|_| !pass.env.site.gateway.running) {
            let reason = tie.describe();
            return Err(Error::try_later(format!("only the gateway can reset {key}, because {reason}; start it")));
        }
        let row = Reset { session, cause: "manual", reason: "the operator asked for it".into() };
        match Target::open(pass.env, &store)?.reset(&[row])?.pop() {
            Some(apply::Outcome::Done) => {}
            Some(apply::Outcome::Failed(error)) => return Err(error),
            Some(apply::Outcome::Refused(reason)) => return Err(Error::failed(format!("{key}: {reason}"))),
            Some(apply::Outcome::Wait(reason)) => return Err(Error::try_later(format!("{key}: {reason}"))),
            _ => return Err(Error::try_later(format!("{key} changed just now, and was not reset; try again"))),
        }
        if app.json {
            output::json(&json!({"agentId": store.agent, "key": key, "previousSessionId": session.facts.session_id}))?;
        } else {
            output::line(format!("Reset {key}. `sessionwarden transcript` still shows the earlier conversation."));
        }
        Ok(Outcome::Done)
    })
}
