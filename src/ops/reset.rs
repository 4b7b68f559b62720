//! `reset`: resets one session now.

use serde::Serialize;

use super::lookup::refused;
use super::{Located, Runner, locate, no_such_session};
use crate::apply::Applied;
use crate::base::{Context, Result};
use crate::model::{AgentId, SessionId, SessionKey};
use crate::policy::plan;

pub struct Request {
    /// With or without `agent:<id>:`.
    pub key: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reset {
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub previous_session_id: SessionId,
}

pub fn reset(runner: &Runner, request: &Request) -> Result<Reset> {
    runner.change("reset", &[], |pass| {
        let env = pass.env;
        let Located { store, key } = locate(pass, &request.key)?;
        let sessions = env.catalog(&store).sessions()?.sessions;
        let session = sessions.iter().find(|session| session.key == key).ok_or_else(|| no_such_session(&key))?;
        let step = plan::reset_now(session, env.capabilities(), env.now()).map_err(|why| refused(pass, &key, why))?;
        let applied = pass.applier(&store)?.apply(&[step])?.pop().unwrap_or(Applied::Changed);
        applied.into_result().context(|| format!("{key} was not reset"))?;
        Ok(Reset { agent_id: store.agent, key, previous_session_id: session.facts.session_id.clone() })
    })
}
