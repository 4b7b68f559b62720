//! `restore`: undoes the latest archiving, deletion or direct reset of a key.

use serde::Serialize;

use super::lookup::refused;
use super::{Located, Runner, locate, no_such_session};
use crate::apply;
use crate::base::Result;
use crate::model::{AgentId, SessionKey};
use crate::policy::plan;
use crate::policy::step::Restoring;

pub struct Request {
    /// With or without `agent:<id>:`.
    pub key: String,
    pub restoring: Restoring,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub agent_id: AgentId,
    pub key: SessionKey,
    /// A phrase, such as "the archived session".
    pub restored: String,
    /// What did not come back.
    #[serde(skip)]
    pub missing: Vec<String>,
}

pub fn restore(runner: &Runner, request: &Request) -> Result<Restore> {
    runner.change("restore", &[], |pass| {
        let env = pass.env;
        let Located { store, key } = locate(pass, &request.key)?;
        if !store.database.exists() && !store.index.exists() {
            return Err(no_such_session(&key));
        }
        // If the store cannot be changed now, that is the first thing to say.
        let applier = pass.applier(&store)?;
        let session = env.catalog(&store).sessions()?.sessions.into_iter().find(|session| session.key == key);
        let past = apply::past(env, &store, &key)?;
        let step = plan::restore(&key, session.as_ref(), past, request.restoring, env.capabilities());
        let restored = applier.restore(&step.map_err(|why| refused(pass, &key, why))?)?;
        Ok(Restore { agent_id: store.agent, key, restored: restored.what, missing: restored.missing })
    })
}
