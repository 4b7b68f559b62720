//! What a restore looks up in a store and in the journal. Each takes a whole listing, so many restores share them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crate::apply::Env;
use crate::apply::undo::history_of;
use crate::base::{Context, Result};
use crate::catalog::Transcripts;
use crate::config::StorePaths;
use crate::journal::Record;
use crate::model::{AgentId, SessionKey};
use crate::store::{Archive, Reader};

/// For one restore each of some keys of one store. Restoring a key changes nothing here that is another's.
pub struct Lookups {
    histories: HashMap<SessionKey, Vec<Record>>,
    archives: OnceLock<Result<Arc<Vec<Archive>>>>,
    transcripts: OnceLock<Result<Arc<Transcripts>>>,
}

impl Lookups {
    pub fn new(env: Env, agent: &AgentId, keys: &[&SessionKey]) -> Result<Self> {
        let histories = env.journal.histories(agent, keys)?;
        Ok(Self { histories, archives: OnceLock::new(), transcripts: OnceLock::new() })
    }
}

/// Newest first.
pub(super) fn history(env: Env, agent: &AgentId, key: &SessionKey) -> Result<Vec<Record>> {
    match env.lookups.and_then(|shared| shared.histories.get(key)) {
        Some(history) => Ok(history.clone()),
        None => history_of(env, agent, key),
    }
}

pub(super) fn archives(env: Env, store: &Reader) -> Result<Arc<Vec<Archive>>> {
    let list = || store.archives().at(&store.paths.database).map(Arc::new);
    env.lookups.map_or_else(list, |shared| shared.archives.get_or_init(list).clone())
}

pub(in crate::apply) fn transcripts(env: Env, store: &StorePaths) -> Result<Arc<Transcripts>> {
    let list = || env.catalog(store).transcripts().map(Arc::new);
    env.lookups.map_or_else(list, |shared| shared.transcripts.get_or_init(list).clone())
}
