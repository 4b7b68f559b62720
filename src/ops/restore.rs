//! `restore`: undoes the latest archiving, deletion or reset of a key, or resumes an earlier conversation.

pub mod since;
mod standing;

use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::apply;
use crate::base::{Error, Result};
use crate::journal::Outcome;
use crate::model::{AgentId, SessionKey};
use crate::policy::plan::{self, Ages, NoRestore, RestoreRequest};
use crate::policy::step::Restoring;

pub struct Request {
    /// With or without `agent:<id>:`.
    pub key: String,
    /// The id of the conversation to resume, as `transcript` gives it.
    pub conversation: Option<String>,
    pub restoring: Restoring,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub agent_id: AgentId,
    pub key: SessionKey,
    /// A phrase, such as "the archived session".
    pub restored: String,
    /// Why the model may not know what has come back.
    pub warning: Option<String>,
    pub dry_run: bool,
    /// In a dry run, what a real one would have to wait for.
    pub obstacle: Option<String>,
    /// What did not come back.
    #[serde(skip)]
    pub missing: Vec<String>,
}

impl Restore {
    pub fn outcome(&self) -> Outcome {
        if self.missing.is_empty() { Outcome::Done } else { Outcome::Partial }
    }
}

pub fn restore(runner: &Runner, request: &Request) -> Result<Restore> {
    runner.run("restore", request.dry_run, &[], |pass| {
        let env = pass.env;
        let Located { store, key } = locate(pass, &request.key)?;
        // Held to the end, or the rule's erasure could begin just as the session comes back.
        let operations = env.operations()?;
        operations.finish_those_on(&[(store.agent.clone(), key.clone())])?;
        if !store.database.exists() && !store.index.exists() {
            return Err(no_such_session(&key));
        }
        // A session that an index hides would pass for a deleted one.
        env.catalog(&store).check_keys(&[&key])?;
        let session = env.catalog(&store).session(&key)?;
        let past = apply::past(env, &store, session.as_ref())?;
        let conversation = request.conversation.as_deref().map(str::trim);
        let asked = RestoreRequest { key: &key, conversation, restoring: request.restoring, ages: Ages::Renewed };
        let step = plan::restore(asked, session.as_ref(), &past, env.capabilities(), env.now());
        let restored = env.restore(&store, &step.map_err(|why| refused(&key, &why))?)?;
        Ok(Restore {
            agent_id: store.agent,
            key,
            restored: restored.what,
            warning: restored.warning,
            dry_run: request.dry_run,
            obstacle: restored.obstacle,
            missing: restored.missing,
        })
    })
}

fn refused(key: &SessionKey, why: &NoRestore) -> Error {
    if why.is_passing() { Error::try_later(why.describe(key)) } else { Error::failed(why.describe(key)) }
}
