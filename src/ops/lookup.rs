//! Finds the stores and keys that a command's arguments name.

use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::model::{SessionKey, ids, key};

/// The stores that `sessions`, `explain` and `cleanup` look at: one agent's, existing or not, or all that exist.
pub fn chosen_stores(pass: Pass, all_agents: bool) -> Result<Vec<StorePaths>> {
    let directory = pass.env.directory;
    if all_agents && pass.agent.is_none() {
        return directory.stores(None);
    }
    let several = |_| Error::usage("no agent is the default; give --agent or --all-agents");
    let agent = pass.agent.map_or_else(|| directory.settings.routing.require_default_agent().map_err(several), Ok)?;
    directory.stores(Some(agent))?;
    Ok(vec![directory.layout.store(agent)])
}

pub struct Located {
    pub store: StorePaths,
    /// As it is stored.
    pub key: SessionKey,
}

/// `typed` may lack its `agent:<id>:`.
pub fn locate(pass: Pass, typed: &str) -> Result<Located> {
    let directory = pass.env.directory;
    let in_key = key::split(typed.trim()).map(|(agent, _)| ids::agent_id(agent));
    let (agent, key) =
        directory.settings.routing.resolve_key(typed, in_key.as_ref().or(pass.agent)).map_err(Error::usage)?;
    directory.stores(Some(&agent))?;
    // Under `scope: "global"` a main key from before that setting can still be in the store.
    let key = if in_key.is_some() { key::normalise_case(typed) } else { key };
    Ok(Located { store: directory.layout.store(&agent), key })
}

pub fn no_such_session(key: &SessionKey) -> Error {
    Error::failed(format!(
        "there is no session {key}; `sessionwarden sessions --all-agents` lists them, `history` says what became of others, and `restore` brings a deleted one back"
    ))
}
