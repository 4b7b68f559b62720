//! `reset`: resets one session now.

use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::base::{Context, Error, Result};
use crate::jobs::Pass;
use crate::model::{AgentId, SessionId, SessionKey};
use crate::policy::plan::{self, NoReset};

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
        env.finish_operations_on(&store.agent, &key)?;
        let sessions = env.catalog(&store).sessions_to_name()?;
        let session = sessions.into_iter().find(|session| session.key == key).ok_or_else(|| no_such_session(&key))?;
        let step = plan::reset_now(&session, env.capabilities(), env.now()).map_err(|why| refused(pass, &key, why))?;
        env.applier(&store)?.apply_one(step)?.into_result().context(|| format!("{key} was not reset"))?;
        Ok(Reset { agent_id: store.agent, key, previous_session_id: session.facts.session_id })
    })
}

fn refused(pass: Pass, key: &SessionKey, why: NoReset) -> Error {
    let reason = why.describe(key, &pass.env.directory.settings);
    if why.is_passing() { Error::try_later(reason) } else { Error::failed(reason) }
}
