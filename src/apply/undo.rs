//! What `restore` needs: finding it, keeping it when the gateway is the one that deletes, and letting it go.

use std::collections::HashSet;

use super::Env;
use super::restore::lookups;
use crate::base::{Context, Result};
use crate::catalog::{Location, State, StoredTranscript, last_events};
use crate::config::StorePaths;
use crate::gateway::has_run_under_another_key;
use crate::journal::{Effects, KeptRows, Record, Undo};
use crate::model::event::{Event, EventKind};
use crate::model::utterance::{Speaker, Utterance};
use crate::model::{AgentId, Entry, SessionId, SessionKey};
use crate::policy::carry::is_note;
use crate::policy::keeper::{Bookmark, LastReply};
use crate::policy::plan::{Past, PastConversation};
use crate::policy::{Facts, Session};
use crate::store::Reader;
use crate::store::removal::RowCopier;

/// Newest first.
pub(super) fn history_of(env: Env, agent: &AgentId, key: &SessionKey) -> Result<Vec<Record>> {
    Ok(env.journal.history(Some(agent), Some(key), None)?.into_iter().map(|found| found.record).collect())
}

/// For the record of a change that ends the entry's conversation, if another program keeps that. Without it, a restore
/// says that the model will not remember, so a transcript that cannot be read does not stop the change.
pub(super) fn bookmark(store: &Reader, entry: &Entry) -> Option<Undo> {
    let facts = Some(Facts::of(entry)).filter(Bookmark::is_needed)?;
    let last_reply = LastReply::among(&last_events(store, &facts.session_id).ok()?)?;
    Bookmark::of(entry, &last_reply).map(|Bookmark(entry)| Undo { entry, archives: Vec::new() })
}

/// Only a session that is in use can resume a conversation, so for any other none is read.
pub fn past(env: Env, store: &StorePaths, session: Option<&Session>) -> Result<Past> {
    let mut past = Past::default();
    let Some(Session { key, .. }) = session.filter(|session| !session.facts.is_archived()) else { return Ok(past) };
    let catalog = env.catalog(store);
    let (all, snapshot) = (lookups::transcripts(env, store, key)?, catalog.snapshot()?);
    past.previous_session_id = all.entry(&snapshot, key)?.and_then(|entry| entry.followed());
    let transcripts = all.of(&snapshot, key)?;
    let mut continuable = HashSet::new();
    for transcript in &transcripts {
        if transcript.location == Location::Database
            && !snapshot.is_anothers_current(transcript)?
            && !has_run_under_another_key(&env.directory.paths, &transcript.session_id, key)?
        {
            continuable.insert(transcript.session_id.clone());
        }
    }
    drop(snapshot);
    // A transcript that cannot be read matters only if it is the one to resume, and is named then.
    catalog.each_conversation(transcripts, |mut conversation| {
        let (mut has_messages, mut has_persons_message, mut last_reply) = (false, false, String::new());
        let (mut began_at, mut written_at) = (None, None);
        conversation.each_event(|stored| {
            let Some(event) = Event::parse(stored.json).filter(|event| !is_note(event)) else { return Ok(()) };
            began_at = began_at.or_else(|| event.at());
            let is_notice = event.kind() == EventKind::Notice;
            has_messages |= is_notice || event.kind() == EventKind::Message;
            if let Some(said) = Utterance::of(&event).filter(|said| said.speaker == Speaker::Person) {
                (has_persons_message, written_at) = (true, written_at.max(said.at));
            }
            if stored.is_on_path && LastReply::is_reply(&event) {
                stored.json.clone_into(&mut last_reply);
            }
            Ok(())
        })?;
        let StoredTranscript { session_id, location, .. } = conversation.transcript();
        if conversation.state == State::Current {
            (past.current, past.has_messages) = (Some(conversation.id), has_persons_message);
        } else if has_messages {
            let is_in_database = *location == Location::Database && continuable.contains(session_id);
            past.conversations.push(PastConversation {
                session_id: session_id.clone(),
                is_in_archive: conversation.state == State::Archive,
                can_be_continued: is_in_database && conversation.ends_transcript(),
                has_persons_message,
                began_at,
                written_at,
                last_reply: LastReply::parse(&last_reply),
                id: conversation.id,
            });
        } else {
            past.empty.push(conversation.id);
        }
        Ok(())
    })?;
    Ok(past)
}

/// Copies to the journal the rows that go with a key. Call it just before asking the gateway to delete that key.
pub fn keep_rows_for_undo(env: Env, store: &StorePaths, key: &SessionKey) -> Result<()> {
    if env.directory.gateway.file_backed || env.catalog(store).is_in_postgres() {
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
    let copier = RowCopier::new(store, [key])?;
    let windows = store.windows(key)?;
    let transcripts = windows.iter().map(|window| copier.transcript(key, &session_id, &window.session_id));
    transcripts.chain([copier.key(key, &session_id)]).collect()
}

/// A running gateway applies the limits itself. Kept rows hold text, so they must not outlast an archive that it has
/// destroyed. Without such a limit, a missing archive may only have been moved, and its undo stays.
pub fn forget_lost_undo(env: Env, store: &StorePaths) -> Result<()> {
    let limits = &env.directory.settings.maintenance;
    let ages = [limits.archive_retention, limits.size_limit.map(|_| env.directory.worker.history_age)];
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
