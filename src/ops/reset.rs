//! `reset`: resets one session now.

use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::apply::carry::{self, Carriage};
use crate::base::{Context, Error, Result};
use crate::jobs::Pass;
use crate::journal::Outcome;
use crate::model::shell::for_shell;
use crate::model::{AgentId, SessionId, SessionKey};
use crate::policy::plan::{self, NoReset};
use crate::policy::step::Reason;

pub struct Request {
    /// With or without `agent:<id>:`.
    pub key: String,
    /// How many of the last messages to hand to the new conversation.
    pub carry: usize,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reset {
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub previous_session_id: SessionId,
    /// How many messages the new conversation was handed.
    pub carried: usize,
    /// Why the model may not know them.
    pub warning: Option<String>,
    pub dry_run: bool,
    /// The reset was made without the messages that were to go with it.
    #[serde(skip)]
    has_lost_note: bool,
}

impl Reset {
    pub fn outcome(&self) -> Outcome {
        if self.has_lost_note { Outcome::Partial } else { Outcome::Done }
    }
}

pub fn reset(runner: &Runner, request: &Request) -> Result<Reset> {
    runner.run("reset", request.dry_run, &[], |pass| {
        let env = pass.env;
        let Located { store, key } = locate(pass, &request.key)?;
        env.finish_operations_on(&store.agent, &key)?;
        let catalog = env.catalog(&store);
        let Some(session) = catalog.sessions_to_name(&[&key])?.pop() else {
            return catalog.confirm_absence().and(Err(no_such_session(&key)));
        };
        let mut step =
            plan::reset_now(&session, env.capabilities(), env.now()).map_err(|why| refused(pass, &key, why))?;
        // A dry run's applier would not refuse.
        if let Some(refusal) = env.obstacle_to_changes(&store) {
            return Err(refusal.into());
        }
        let mut carriage = Carriage::default();
        if request.carry > 0 {
            step.reason = Reason::AskedToCarry(request.carry);
            carriage = carry::foresee(env, &store, &key, request.carry).context(|| format!("{key} was not reset"))?;
        }
        env.applier(&store)?.apply_one(step)?.into_result().context(|| format!("{key} was not reset"))?;

        let has_lost_note = carriage.messages > 0 && !request.dry_run && carry::is_missing(env, &store, &key);
        if has_lost_note {
            let restore = format!("`sessionwarden restore {}`", for_shell(&key));
            let warning = format!("The last messages could not be carried over. {restore} undoes the reset.");
            carriage = Carriage { messages: 0, warning: Some(warning) };
        }
        Ok(Reset {
            agent_id: store.agent,
            key,
            previous_session_id: session.facts.session_id,
            carried: carriage.messages,
            warning: carriage.warning,
            dry_run: request.dry_run,
            has_lost_note,
        })
    })
}

fn refused(pass: Pass, key: &SessionKey, why: NoReset) -> Error {
    let reason = why.describe(key, &pass.env.directory.settings);
    if why.is_passing() { Error::try_later(reason) } else { Error::failed(reason) }
}
