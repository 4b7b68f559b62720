//! What a restore looks up in a store and in the journal. Many restores share one listing, and a single one takes none.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use crate::apply::Env;
use crate::apply::undo::history_of;
use crate::base::{Context, Result};
use crate::catalog::Transcripts;
use crate::config::StorePaths;
use crate::journal::Record;
use crate::model::{AgentId, SessionId, SessionKey};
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

/// At least the archives of `session_ids`. Without any, the key's; and if no row names that, all.
pub(super) fn archives(
    env: Env,
    store: &Reader,
    key: &SessionKey,
    session_ids: Vec<SessionId>,
) -> Result<Arc<Vec<Archive>>> {
    let found = match env.lookups {
        Some(shared) => shared.archives.get_or_init(|| store.archives().map(Arc::new)).clone(),
        None => look_up_archives(store, key, session_ids).map(Arc::new),
    };
    found.at(&store.paths.database)
}

fn look_up_archives(store: &Reader, key: &SessionKey, mut session_ids: Vec<SessionId>) -> Result<Vec<Archive>> {
    if session_ids.is_empty() {
        session_ids.extend(store.archive_rows_of(&[key])?.into_iter().map(|archive| archive.session_id));
    }
    if session_ids.is_empty() { store.archives() } else { store.archives_of_transcripts(&session_ids) }
}

/// At least the key's.
pub(in crate::apply) fn transcripts(env: Env, store: &StorePaths, key: &SessionKey) -> Result<Arc<Transcripts>> {
    let catalog = env.catalog(store);
    match env.lookups {
        Some(shared) => shared.transcripts.get_or_init(|| catalog.transcripts().map(Arc::new)).clone(),
        None => catalog.transcripts_of(&[key]).map(Arc::new),
    }
}
