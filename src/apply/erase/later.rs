//! Keeps what a person wrote after their erasure began, where the gateway has put that into a session that is to go.
//!
//! Such messages are in the journal before the session is deleted, and then begin a new one. The replies to them go, as
//! the model had the old text in sight.

use std::collections::HashSet;

use super::find;
use crate::apply::Env;
use crate::base::{Clock, Result};
use crate::config::StorePaths;
use crate::journal::{Cutoff, Erasure, Later, Notice};
use crate::model::event::Event;
use crate::model::key::{self, Kind};
use crate::model::{Entry, SessionId, SessionKey, Span, Timestamp};
use crate::policy::Facts;
use crate::policy::carry::is_note;
use crate::store::{Cursor, EventHead, Reader, Writer, new_id, new_session_id};

/// A channel may give a message's time in whole seconds.
const ROUNDING: Span = Span::seconds(1);

/// Where each session stands as the erasure begins.
pub(super) fn note_cutoffs(env: Env, store: &StorePaths, erasure: &mut Erasure) -> Result<()> {
    // The gateway stamps its events by the system's clock, whatever ours says.
    let (at, reader) = (env.now().min(Clock::System.now()), env.read(store)?);
    for key in &erasure.keys {
        let mut last_event = None;
        if let Some(reader) = &reader
            && let Some(current) = reader.current_transcript(key)?
        {
            // What cannot be read goes all the same.
            let _ = reader.scan_back(&current, |json| {
                last_event = Event::parse(json).and_then(|event| event.id()).map(String::from);
                Ok(last_event.is_none())
            });
        }
        erasure.cutoffs.insert(key.clone(), Cutoff { at, last_event, later: None });
    }
    Ok(())
}

/// Brings the erasure up to date with a session that has been reset or written to since. True if that changed it.
pub(super) fn catch_up(env: Env, store: &StorePaths, erasure: &mut Erasure, asked_at: Timestamp) -> Result<bool> {
    let (mut ongoing, mut with_new_transcript) = (Vec::new(), Vec::new());
    let old: HashSet<&SessionId> = erasure.session_ids.iter().collect();
    let is_old = |id: &SessionId| old.contains(id);
    for key in &erasure.keys {
        let Some(reader) = env.read(store)? else { continue };
        let Some(entry) = reader.entry(key).ok().flatten() else { continue };
        let facts = Facts::of(&entry);
        if !is_old(&facts.session_id) && !facts.other_windows.iter().any(is_old) {
            continue;
        }
        // A reset keeps the entry, and may have carried text into its new transcript. An import may have added one.
        if !is_old(&facts.session_id) || !reader.windows(key)?.iter().all(|window| is_old(&window.session_id)) {
            with_new_transcript.push(key.clone());
        }
        ongoing.push((key.clone(), facts.session_id, new_entry(&entry, env.now())));
    }
    let mut has_changed = !with_new_transcript.is_empty();
    if has_changed {
        let mut more = Erasure { agent: erasure.agent.clone(), keys: with_new_transcript, ..Erasure::default() };
        find::add_traces(env, store, &mut more)?;
        erasure.add_traces_of(more);
    }
    for (key, current, entry) in ongoing {
        // No person writes to these: they are told what the erased session knows.
        let is_helper = matches!(key::automation(&key), Some(Kind::Subagent | Kind::Acp | Kind::Heartbeat));
        let Some(reader) = env.read(store)?.filter(|_| !is_helper) else { continue };
        let cutoff =
            erasure.cutoffs.entry(key.clone()).or_insert(Cutoff { at: asked_at, last_event: None, later: None });
        let messages = messages_after(&reader, &key, &current, cutoff)?;
        if messages.len() > cutoff.later.as_ref().map_or(0, |later| later.messages.len()) {
            cutoff.later = Some(Later { entry, messages });
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// Oldest first.
fn messages_after(store: &Reader, key: &SessionKey, current: &SessionId, cutoff: &Cutoff) -> Result<Vec<String>> {
    let mut transcripts: Vec<SessionId> = store.windows(key)?.into_iter().map(|window| window.session_id).collect();
    transcripts.sort_by_key(|session_id| session_id == current);
    let (mut found, mut is_at_cutoff) = (Vec::new(), false);
    for session_id in transcripts.iter().rev() {
        // What cannot be read cannot be kept.
        let _ = store.scan_back(session_id, |json| {
            let Some(event) = Event::parse(json) else { return Ok(true) };
            is_at_cutoff = cutoff.last_event.is_some() && event.id().as_deref() == cutoff.last_event.as_deref();
            // What another session or the gateway reports may be made of the old text.
            let is_incoming = event.message().is_some_and(|message| {
                message.role().as_deref() == Some("user")
                    && !message.is_from_another_session()
                    && !message.has_no_human_sender()
            });
            if !is_at_cutoff && is_incoming && !is_note(&event) {
                found.extend(written_at(json, &event).map(|at| (at, json.to_owned())));
            }
            Ok(!is_at_cutoff)
        });
        if is_at_cutoff {
            break;
        }
    }
    // The time counts too, as a message from before may have been stored late.
    let since = if is_at_cutoff { cutoff.at - ROUNDING } else { cutoff.at };
    Ok(found.into_iter().rev().filter(|(at, _)| *at > since).map(|(_, json)| json).collect())
}

fn written_at(json: &str, event: &Event) -> Option<Timestamp> {
    Entry::parse(json).ok()?.get::<Entry>("message")?.time("timestamp").or(event.at())
}

/// Of the old entry it has only the reply address, as a title may be made of the old text.
fn new_entry(old: &Entry, now: Timestamp) -> Entry {
    let mut entry = Entry::new(&new_session_id(), &new_id(), now);
    entry.set("lastInteractionAt", now);
    for field in ["delivery", "chatType"] {
        if let Some(value) = old.raw(field) {
            entry.set(field, value);
        }
    }
    entry
}

/// Writes them as a transcript of the key, once. Where no gateway runs, that becomes the session of a free key.
pub(super) fn put_back(env: Env, writer: &Writer, key: &SessionKey, later: &Later) -> Result<()> {
    let (session_id, now) = (Facts::of(&later.entry).session_id, env.now());
    if writer.window(&session_id)?.is_none() {
        let (mut cursor, mut parent) = (Cursor::at_start(&session_id), None);
        writer.put_placeholder(key, &session_id, now)?;
        writer.put_window(key, &later.entry)?;
        writer.append_header(&mut cursor, &env.directory.layout.workspace(&writer.paths.agent), now)?;
        for json in &later.messages {
            let mut event = Entry::parse(json)?;
            event.set("parentId", std::mem::replace(&mut parent, event.text("id")));
            let json = event.to_json();
            writer.append_again(&mut cursor, EventHead::parse(&json)?, &json, now)?;
        }
        writer.close_transcript(&cursor, now)?;
    }
    if !env.directory.gateway.running && writer.current_transcript(key)?.is_none() {
        env.directory.gateway.locks.require_free()?;
        writer.put_entry(key, &later.entry)?;
    }
    writer.mend_placeholder(key)
}

/// For a store that is not written. Each text is quoted on one line, so that it cannot pass for the system's own words.
pub(super) fn as_notices(later: &Later, now: Timestamp) -> impl Iterator<Item = Notice> {
    later.messages.iter().filter_map(move |json| {
        let text = serde_json::Value::from(Event::parse(json)?.message()?.content().text());
        Some(Notice { at: now, text: format!("An earlier message in this chat. Its text, as a JSON string: {text}") })
    })
}
