//! Makes an earlier conversation the current one. The one that it displaces stays as it is.
//!
//! Nothing takes the gateway back over a reset in a transcript. So a conversation that such a reset ended, or that lies
//! outside the database, is copied into a new transcript.

use std::io::{BufRead, BufReader, Seek, Write};
use std::path::PathBuf;

use tempfile::SpooledTempFile;

use super::replay::{self, PlannedReplay, Replay};
use super::{Pause, PreparedRestore, changed_just_now, head_of, lookups, require_whole};
use crate::apply::Env;
use crate::apply::undo::bookmark;
use crate::base::{Error, Result};
use crate::catalog::{Conversation, State};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, NewTranscript, Record, Staged, Undo};
use crate::model::event::{Event, EventKind};
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::policy::carry::is_note;
use crate::policy::keeper::{Bookmark, Keeper};
use crate::policy::plan::{Ages, PastConversation};
use crate::policy::step::Restoring;
use crate::policy::{Facts, Session};
use crate::store::{CopyOf, Cursor, Reader, Writer, new_id, new_session_id};

/// A larger conversation goes through a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 4 << 20;

pub struct Resumption {
    key: SessionKey,
    conversation: PastConversation,
    entry: Entry,
    displaced: SessionId,
    has_external_harness: bool,
    displaced_bookmark: Option<Undo>,
    warning: Option<String>,
    /// The direct reset is undone as if it had never been, so its transcript, which is still empty, may go.
    drops_displaced: bool,
    copy: Option<Events>,
    staged: Staged,
    missing: Vec<String>,
    workspace: PathBuf,
    now: Timestamp,
}

/// A conversation's events, one a line, as they stand in a transcript of their own.
struct Events {
    lines: SpooledTempFile,
    count: i64,
}

impl Resumption {
    pub fn find(
        env: Env,
        store: Reader,
        session: &Session,
        conversation: &PastConversation,
        restoring: Restoring,
        ages: Ages,
    ) -> Result<Self> {
        let (key, displaced, source) = (&session.key, &session.facts.session_id, &conversation.session_id);
        let (paths, now) = (store.paths.clone(), env.now());
        let current = store.entry(key)?.filter(|entry| Facts::of(entry) == session.facts);
        let current = current.ok_or_else(|| changed_just_now(key))?;
        let is_displaced_empty = !store.has_any_message(displaced) && !store.is_cold(displaced)?;
        let has_card = store.has_progress_card(key)?;
        let displaced_bookmark = bookmark(&store, &current);
        drop(store);
        let history = lookups::history(env, &paths.agent, key)?;

        let resumed = |session_id: &SessionId| {
            let mut entry = current.resumed(key, session_id, &new_id(), now);
            if let Some(own) = ages.own() {
                // The entry from before is not kept, so its times come from the conversation and the journal.
                entry.set("sessionStartedAt", conversation.began_at.unwrap_or(own.active_at));
                entry.set("updatedAt", own.updated_at);
                if conversation.has_persons_message {
                    entry.set("lastInteractionAt", own.active_at);
                }
                super::set_ages(env, key, &mut entry, ages, now);
            }
            entry
        };
        let mut resumption = Self {
            key: key.clone(),
            conversation: conversation.clone(),
            entry: resumed(source),
            displaced: displaced.clone(),
            has_external_harness: session.facts.has_external_harness,
            displaced_bookmark,
            warning: None,
            drops_displaced: false,
            copy: None,
            staged: Staged { own_ages: ages.own(), ..Staged::default() },
            missing: Vec::new(),
            workspace: env.directory.layout.workspace(&paths.agent),
            now,
        };
        if !conversation.can_be_continued {
            let copy = Events::read(env, &paths, key, conversation, &mut resumption.missing)?;
            require_whole(key, &resumption.missing, restoring)?;
            let session_id = new_session_id();
            resumption.entry = resumed(&session_id);
            resumption.staged.transcripts.push(NewTranscript { session_id, events: copy.count + 1, archive: None });
            resumption.copy = Some(copy);
        } else if let Some(mut entry) = entry_before_direct_reset(&history, source) {
            entry.adopt_choices(&current);
            entry.unarchive();
            super::set_ages(env, key, &mut entry, ages, now);
            if !is_displaced_empty {
                entry.follow(&current, key);
            }
            (resumption.entry, resumption.drops_displaced) = (entry, is_displaced_empty);
            resumption.staged.used_undo = Some(source.clone());
            if !has_card {
                let cards = env.journal.kept_rows(&paths.agent, key, source)?;
                resumption.staged.rows.extend(cards.into_iter().map(|card| card.rows));
            }
        }
        resumption.reach_keeper(&current, &history);
        Ok(resumption)
    }

    /// Has a program that keeps the conversation itself go back to it too, or notes that it cannot.
    fn reach_keeper(&mut self, current: &Entry, history: &[Record]) {
        let PastConversation { session_id, last_reply, .. } = &self.conversation;
        let mut kept = history.iter().filter_map(|record| Some(&record.undo.as_ref()?.entry));
        let bookmark = kept.find(|kept| {
            kept.session_id().as_ref() == Some(session_id)
                && last_reply.as_ref().is_some_and(|it| Bookmark::is_at(kept, it))
        });
        if let Some(bookmark) = bookmark {
            self.entry.adopt_cli_sessions(bookmark);
        }
        let keeper = Keeper::of(bookmark.unwrap_or(&self.entry), last_reply.as_ref());
        match keeper.or_else(|| Keeper::of(current, None)) {
            // No turn has run since the direct reset, so the harness is still in that very thread.
            Some(Keeper::Harness(_)) if self.drops_displaced && self.was_ended_last(history) => {}
            Some(keeper) => {
                keeper.part_from_displaced(&mut self.entry);
                self.warning = keeper.warning_on_restore(&self.entry);
            }
            None => {}
        }
    }

    fn was_ended_last(&self, history: &[Record]) -> bool {
        let last = history.iter().find(|record| matches!(record.change_kind, ChangeKind::Reset | ChangeKind::Restore));
        last.is_some_and(|record| record.session_id.as_ref() == Some(&self.conversation.session_id))
    }
}

fn entry_before_direct_reset(history: &[Record], ended: &SessionId) -> Option<Entry> {
    let mut resets = history.iter().filter(|record| record.change_kind == ChangeKind::Reset);
    let undo = resets.find(|record| record.session_id.as_ref() == Some(ended))?.undo.as_ref()?;
    (!Bookmark::is_one(&undo.entry)).then(|| undo.entry.clone())
}

impl PreparedRestore for Resumption {
    fn entry(&self) -> &Entry {
        &self.entry
    }

    fn cause(&self) -> &'static str {
        "reset"
    }

    fn what(&self) -> String {
        let part = if self.missing.is_empty() { "" } else { "part of " };
        let end = if self.conversation.is_in_archive { "an archive" } else { "before the reset" };
        format!("{part}the conversation {} from {end}", self.conversation.id)
    }

    fn missing(&self) -> &[String] {
        &self.missing
    }

    fn warning(&self) -> Option<String> {
        self.warning.clone()
    }

    fn undo(&self) -> Option<Undo> {
        self.displaced_bookmark.clone()
    }

    fn staged(&self) -> Staged {
        self.staged.clone()
    }

    fn stage(&mut self, writer: &Writer, pause: Pause) -> Result<()> {
        let Some(Events { lines, count }) = &mut self.copy else { return Ok(()) };
        let mut cursor = Cursor::at_start(&Facts::of(&self.entry).session_id);
        writer.put_window(&self.key, &self.entry)?;
        writer.copy_origin(&self.conversation.session_id, &cursor.session_id)?;
        writer.carry_route_context(&self.key, &self.displaced)?;
        let original = CopyOf { conversation: self.conversation.id.clone(), events: *count + 1 };
        writer.append_header_of_copy(&mut cursor, &self.workspace, &original, self.now)?;
        lines.rewind()?;
        for line in BufReader::new(lines).lines() {
            let json = line?;
            writer.append_again(&mut cursor, head_of(&json)?, &json, self.now)?;
            pause()?;
        }
        writer.close_transcript(&cursor, self.now)
    }

    /// The session keeps its id and its transcript. A turn that has just begun would die if the id changed.
    fn replay(&self, env: Env, store: &StorePaths) -> Result<PlannedReplay> {
        let (key, catalog) = (&self.key, env.catalog(store));
        if self.has_external_harness {
            return Err(Error::failed(format!(
                "{key} was not restored: a harness such as Codex holds its conversation, and on this build of the \
                 gateway the plugin cannot change that"
            )));
        }
        let mut transcripts = lookups::transcripts(env, store, key)?.of(&catalog.snapshot()?, key)?;
        transcripts.retain(|it| [&self.conversation.session_id, &self.displaced].contains(&&it.session_id));
        let (mut copy, mut cut, mut follows_wanted) = (None, None, false);
        catalog.each_conversation(transcripts, |mut conversation| {
            if follows_wanted && conversation.state == State::Current {
                cut = bare_reset(&mut conversation)?;
            }
            let is_wanted = conversation.id == self.conversation.id;
            follows_wanted = is_wanted && conversation.transcript().state == State::Current;
            if is_wanted {
                let mut events = replay::Events::default();
                let read = conversation.each_event(|it| if it.is_on_path { events.push_copy(it.json) } else { Ok(()) });
                copy = Some(read.map(|()| events));
            }
            Ok(())
        })?;
        let replay = match cut {
            Some(event_ids) => Replay::Cut(event_ids),
            None => Replay::Copy(copy.ok_or_else(|| changed_just_now(key))??),
        };
        Ok(PlannedReplay { replay, session_id: self.displaced.clone(), what: self.what() })
    }

    fn make_current(&self, writer: &Writer) -> Result<()> {
        writer.put_entry(&self.key, &self.entry)?;
        if self.drops_displaced && writer.other_holder(&self.displaced, &self.key)?.is_none() {
            writer.remove_window(&self.displaced)?;
            writer.remove_leftovers(&[], std::slice::from_ref(&self.displaced))?;
        }
        Ok(())
    }
}

/// The ids of its events, if it has none but the marks and notes of resets.
fn bare_reset(conversation: &mut Conversation) -> Result<Option<Vec<String>>> {
    let mut ids = Vec::new();
    conversation.each_event(|stored| {
        let event = Event::parse(stored.json).filter(|event| event.kind() == EventKind::Reset || is_note(event));
        ids.push(event.and_then(|event| event.id()).map(String::from));
        Ok(())
    })?;
    Ok(ids.into_iter().collect::<Option<Vec<_>>>().filter(|ids| !ids.is_empty()))
}

impl Events {
    /// What cannot be read is named in `missing`.
    fn read(
        env: Env,
        store: &StorePaths,
        key: &SessionKey,
        wanted: &PastConversation,
        missing: &mut Vec<String>,
    ) -> Result<Self> {
        let catalog = env.catalog(store);
        let mut transcripts = lookups::transcripts(env, store, key)?.of(&catalog.snapshot()?, key)?;
        transcripts.retain(|transcript| transcript.session_id == wanted.session_id);
        let mut found = None;
        let problems = catalog.each_conversation(transcripts, |conversation| {
            if conversation.id == wanted.id {
                found = Some(Self::of(conversation)?);
            }
            Ok(())
        })?;
        missing.extend(problems.iter().map(ToString::to_string));
        found.ok_or_else(|| changed_just_now(key))
    }

    /// Leaves out the header and the resets. An event that followed a reset now starts the transcript.
    fn of(mut conversation: Conversation) -> Result<Self> {
        let mut events = Self { lines: tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY), count: 0 };
        let mut resets = Vec::new();
        conversation.each_event(|stored| {
            let event = Event::parse(stored.json);
            match event.as_ref().map(Event::kind) {
                Some(EventKind::Header) => {}
                Some(EventKind::Reset) => resets.extend(event.and_then(|reset| reset.id()).map(String::from)),
                _ => {
                    let detached = without_references(stored.json, &resets);
                    writeln!(events.lines, "{}", detached.as_deref().unwrap_or(stored.json))?;
                    events.count += 1;
                }
            }
            Ok(())
        })?;
        Ok(events)
    }
}

/// `None` if the event refers to none of `ids`.
fn without_references(json: &str, ids: &[String]) -> Option<String> {
    if !ids.iter().any(|id| json.contains(id)) {
        return None;
    }
    let mut event = Entry::parse(json).ok()?;
    for field in ["parentId", "targetId", "appendParentId"] {
        if event.text(field).is_some_and(|id| ids.contains(&id)) {
            event.set(field, ());
        }
    }
    Some(event.to_json())
}
