//! What `restore` needs: finding it, keeping it when the gateway is the one that deletes, and letting it go.

use std::collections::HashSet;

use super::Env;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Effects, KeptRows, Record};
use crate::model::{AgentId, Entry, SessionId, SessionKey};
use crate::policy::plan::Past;
use crate::store::Reader;
use crate::store::removal::RowCopier;

/// Newest first.
pub(super) fn history_of(env: Env, agent: &AgentId, key: &SessionKey) -> Result<Vec<Record>> {
    Ok(env.journal.history(Some(agent), Some(key), None)?.into_iter().map(|found| found.record).collect())
}

/// The id of the conversation that a direct reset ended, if the store still has it under this key.
pub(super) fn previous_conversation(store: &Reader, key: &SessionKey, entry: &Entry) -> Result<Option<SessionId>> {
    let Some(id) = entry.text("previousSessionId").map(SessionId::new) else { return Ok(None) };
    Ok(store.window(&id)?.filter(|window| window.key == *key).map(|window| window.session_id))
}

pub fn past(env: Env, store: &StorePaths, key: &SessionKey) -> Result<Past> {
    let history = history_of(env, &store.agent, key)?;
    let was_deleted = history.iter().any(|record| record.change_kind == ChangeKind::Delete && record.undo.is_some());
    let mut past = Past { was_deleted, ..Past::default() };
    if let Some(reader) = env.catalog(store).database()?
        && let Some(entry) = reader.entry(key).at(&store.database)?
    {
        past.has_previous_conversation = previous_conversation(&reader, key, &entry).at(&store.database)?.is_some();
        past.has_messages = entry.session_id().is_some_and(|id| reader.has_any_message(&id));
    }
    Ok(past)
}

/// Copies to the journal the rows that go with a key. Call it just before asking the gateway to delete that key.
pub fn keep_rows_for_undo(env: Env, store: &StorePaths, key: &SessionKey) -> Result<()> {
    if env.directory.gateway.file_backed {
        return Ok(());
    }
    let kept = match env.read(store)? {
        Some(reader) => rows_of(&reader, key).at(&store.database)?,
        None => return Ok(()),
    };
    env.journal.keep_rows(&store.agent, &kept)
}

fn rows_of(store: &Reader, key: &SessionKey) -> Result<Vec<KeptRows>> {
    let Some(session_id) = store.entry(key)?.and_then(|entry| entry.session_id()) else { return Ok(Vec::new()) };
    let copier = RowCopier::new(store)?;
    let windows = store.windows(key)?;
    let transcripts = windows.iter().map(|window| copier.transcript(key, &session_id, &window.session_id));
    transcripts.chain([copier.key(key, &session_id)]).collect()
}

/// A running gateway applies the limits itself. Kept rows hold text, so they must not outlast an archive that it has
/// destroyed. Without such a limit, a missing archive may only have been moved, and its undo stays.
pub fn forget_lost_undo(env: Env, store: &StorePaths) -> Result<()> {
    let limits = &env.directory.settings.maintenance;
    let ages = [limits.archive_retention, limits.disk_budget.map(|_| env.directory.worker.history_age)];
    let Some(age) = ages.into_iter().flatten().min() else { return Ok(()) };
    let mut destroyed = env.journal.undoable_deletions(&store.agent, env.now() - age)?;
    if destroyed.is_empty() {
        return Ok(());
    }
    let archives = match env.read(store)? {
        Some(reader) => reader.archives().at(&store.database)?,
        None => return Ok(()),
    };
    let archived: HashSet<SessionId> = archives.iter().map(|archive| archive.transcript_id()).collect();
    destroyed.retain(|session_id| !archived.contains(session_id));
    env.remember(|journal| journal.record(&store.agent, &Effects { destroyed, ..Effects::default() }))
}
