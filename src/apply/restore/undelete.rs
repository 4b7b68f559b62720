//! Brings a deleted session back: its entry and other rows from the journal, and its events from the archives.
//!
//! A restore uses up the undo and the archives. So it first makes sure that they hold all that the deletion took.

use std::collections::HashSet;

use super::replay::{Events, PlannedReplay, Replay};
use super::{Pause, PreparedRestore, change_session_id, changed_just_now, head_of, lookups, require_whole};
use crate::apply::Env;
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::gateway::has_run_under_another_key;
use crate::journal::{ChangeKind, KeptRows, NewTranscript, Record, Staged, Undo};
use crate::model::event::{Event, EventKind};
use crate::model::key::{self, Kind};
use crate::model::{CauseWord, Entry, SessionId, SessionKey, Timestamp};
use crate::policy::Facts;
use crate::policy::keeper::{Keeper, LastReply};
use crate::policy::plan::{Ages, keeps_archived};
use crate::policy::step::Restoring;
use crate::store::removal::EventPlace;
use crate::store::{Archive, ArchiveName, Cursor, Reader, Writer, new_id, new_session_id};

/// A transcript that the deletion took.
#[derive(Default)]
struct Wanted {
    id: SessionId,
    /// Unknown without kept rows.
    events: Option<i64>,
    rows: Option<Vec<u8>>,
}

/// An archive that has been read to its end.
struct ReadArchive {
    archive: Archive,
    events: i64,
    began_at: Option<Timestamp>,
    last_reply: Option<LastReply>,
}

/// What is left of a deleted session.
struct Remains {
    entry: Entry,
    /// Those that are not in the store.
    transcripts: Vec<(Wanted, Option<ReadArchive>)>,
    missing: Vec<String>,
}

/// A deleted session that has been checked, and can be written back.
pub struct Undeletion {
    key: SessionKey,
    remains: Remains,
    /// The id that its current transcript had when it was deleted. The entry may have another.
    deleted_id: SessionId,
    rows_of_key: Vec<Vec<u8>>,
    restoring: Restoring,
    ages: Ages,
    awaits_revival: bool,
    now: Timestamp,
}

/// The record with the undo that `restore` would use. `history` is one key's, newest first.
pub fn last_deletion(history: &[Record]) -> Option<&Record> {
    let is_deletion = |record: &Record| match record.change_kind {
        ChangeKind::Move => record.cause == CauseWord::MOVED_DELETED,
        kind => kind == ChangeKind::Delete,
    };
    // A disk budget's deletion of one earlier transcript has no undo.
    let mut since_restore = history.iter().take_while(|record| record.change_kind != ChangeKind::Restore);
    since_restore.find(|record| is_deletion(record) && record.undo.is_some())
}

impl Undeletion {
    pub fn find(env: Env, store: &Reader, key: &SessionKey, restoring: Restoring, ages: Ages) -> Result<Self> {
        let (agent, now) = (&store.paths.agent, env.now());
        let history = lookups::history(env, agent, key)?;
        let undo = last_deletion(&history).and_then(|record| record.undo.as_ref());
        let kept = match undo {
            Some(undo) => env.journal.kept_rows(agent, key, &Facts::of(&undo.entry).session_id)?,
            None => Vec::new(),
        };
        // What an interrupted deletion or restore has left. It goes before anything is written.
        let purged = env.journal.purges(agent)?.into_iter().map(|(purge, _)| purge.session_id);
        let staged = env.journal.pending_calls()?.into_iter().filter_map(|call| call.staged);
        let leaving = purged.chain(staged.flat_map(|staged| staged.transcripts).map(|new| new.session_id)).collect();

        let mut remains = Remains::find(env, store, key, undo, &kept, &history, &leaving)?;
        require_whole(key, &remains.missing, restoring)?;
        let facts = Facts::of(&remains.entry);
        // Only the deletion is undone, and not an archiving before it.
        let stays_archived = ages != Ages::Renewed && facts.is_archived();
        let awaits_revival = !stays_archived && keeps_archived(&facts).is_some();
        if awaits_revival {
            remains.entry.archive("manual", now);
        } else if !stays_archived {
            remains.entry.unarchive();
        }
        super::set_ages(env, key, &mut remains.entry, ages, now);
        let deleted_id = Facts::of(&remains.entry).session_id;
        // It was moved after its deletion, and the gateway would fail every turn in it under this key.
        if remains.transcripts.iter().any(|(wanted, _)| wanted.id == deleted_id)
            && has_run_under_another_key(&env.directory.paths, &deleted_id, key)?
        {
            change_session_id(&mut remains.entry, &new_session_id());
        }
        let rows_of_key = kept.into_iter().filter(|rows| rows.transcript_id.is_none()).map(|rows| rows.rows).collect();
        Ok(Self { key: key.clone(), remains, deleted_id, rows_of_key, restoring, ages, awaits_revival, now })
    }

    fn sources(&self) -> impl Iterator<Item = &ReadArchive> {
        self.remains.transcripts.iter().flat_map(|(_, source)| source)
    }
}

impl PreparedRestore for Undeletion {
    fn entry(&self) -> &Entry {
        &self.remains.entry
    }

    fn awaits_revival(&self) -> bool {
        self.awaits_revival
    }

    fn cause(&self) -> &'static str {
        "delete"
    }

    fn what(&self) -> String {
        let part = if self.missing().is_empty() { "" } else { "part of " };
        let events: i64 = self.sources().map(|source| source.events).sum();
        format!("{part}the deleted session, with {}", count(events as usize, "event"))
    }

    fn missing(&self) -> &[String] {
        &self.remains.missing
    }

    fn warning(&self) -> Option<String> {
        if key::automation(&self.key) == Some(Kind::Acp) {
            return Some(
                "the model will not remember it: the deletion ended the external (ACP) agent's session".into(),
            );
        }
        let (_, current) = self.remains.transcripts.iter().find(|(wanted, _)| wanted.id == self.deleted_id)?;
        Keeper::of(self.entry(), current.as_ref()?.last_reply.as_ref())?.warning_on_restore(self.entry())
    }

    fn staged(&self) -> Staged {
        let new = |(wanted, source): &(Wanted, Option<ReadArchive>)| NewTranscript {
            session_id: wanted.id.clone(),
            events: source.as_ref().map_or(0, |source| source.events),
            archive: source.as_ref().map(|source| source.archive.name.clone()),
        };
        let mut transcripts: Vec<_> = self.remains.transcripts.iter().map(new).collect();
        let session_id = Facts::of(self.entry()).session_id;
        // One that gets a new id is staged under its old one first.
        if session_id != self.deleted_id
            && let Some(old) = transcripts.iter_mut().find(|new| new.session_id == self.deleted_id)
        {
            let renamed = NewTranscript { session_id, events: old.events, archive: old.archive.take() };
            transcripts.push(renamed);
        }
        Staged { transcripts, used_undo: Some(self.deleted_id.clone()), rows: Vec::new(), own_ages: self.ages.own() }
    }

    /// Leaves a placeholder with all the session's rows, so that only the entry is missing.
    fn stage(&mut self, writer: &Writer, pause: Pause) -> Result<()> {
        let (key, Remains { entry, transcripts, missing }) = (&self.key, &mut self.remains);
        let (deleted_id, session_id) = (&self.deleted_id, Facts::of(entry).session_id);
        writer.put_placeholder(key, deleted_id, self.now)?;
        for (wanted, source) in transcripts.iter() {
            missing.extend(put_transcript(writer, key, wanted, source.as_ref(), pause, self.now)?);
        }
        // There is no pause from here on, as the key's own rows would overwrite a session that began in it.
        if writer.entry(key)?.is_some() {
            return Err(changed_just_now(key));
        }
        writer.put_placeholder(key, deleted_id, self.now)?;
        for rows in &self.rows_of_key {
            missing.extend(writer.put_back(rows)?);
        }
        require_whole(key, missing, self.restoring)?;
        if session_id != *deleted_id {
            writer.rename_transcript(deleted_id, &session_id)?;
        }
        // This would set the columns of a window that is back as it was.
        let has_own_window = transcripts.iter().any(|(wanted, _)| wanted.id == *deleted_id && wanted.rows.is_some());
        if !has_own_window || writer.window(&session_id)?.is_none() {
            writer.put_window(key, entry)?;
        }
        writer.mend_placeholder(key)
    }

    /// The SDK writes only to a session's current transcript.
    fn replay(&self, env: Env, store: &StorePaths) -> Result<PlannedReplay> {
        let (session_id, mut events) = (Facts::of(self.entry()).session_id, Events::default());
        let (current, earlier): (Vec<_>, Vec<_>) =
            self.sources().partition(|it| it.archive.session_id == self.deleted_id);
        if let Some((source, reader)) = current.first().zip(env.read(store)?) {
            reader.read_archive(&source.archive, |json| match Event::parse(json).map(|event| event.kind()) {
                Some(EventKind::Header) | None => Ok(()),
                Some(_) => events.push(json.to_owned()),
            })?;
        }
        let part = if self.missing().is_empty() { "" } else { "part of " };
        let mut what = format!("{part}the deleted session, with {}", count(events.lines.len(), "event"));
        if !earlier.is_empty() {
            what += &format!(", and left {} among the archives", count(earlier.len(), "earlier transcript"));
        }
        Ok(PlannedReplay { replay: Replay::Undelete(events), session_id, what })
    }

    fn make_current(&self, writer: &Writer) -> Result<()> {
        writer.put_node(&self.key, self.entry())
    }
}

impl Remains {
    fn find(
        env: Env,
        store: &Reader,
        key: &SessionKey,
        undo: Option<&Undo>,
        kept: &[KeptRows],
        history: &[Record],
        leaving: &HashSet<SessionId>,
    ) -> Result<Self> {
        let archives = lookups::archives(env, store, key, undo.map_or_else(Vec::new, |undo| named_by(undo, kept)))?;
        let wanted = match undo {
            Some(undo) if kept.is_empty() => by_undo(undo, &archives, history),
            Some(_) => by_kept_rows(kept),
            None => by_key(env, store, key, &archives)?,
        };
        let (mut transcripts, mut missing) = (Vec::new(), Vec::new());
        for wanted in wanted {
            let id = &wanted.id;
            // Another key took it over, so it was never removed.
            if store.window(id)?.is_some() && !leaving.contains(id) {
                if store.events_held(id)? < wanted.events.unwrap_or(0) {
                    missing.push(format!("the store holds a part of transcript {id}, which is not overwritten"));
                }
                continue;
            }
            let named =
                undo.and_then(|undo| undo.archives.iter().find(|name| transcript_of(name).as_ref() == Some(id)));
            let (source, problem) = best_source(store, &wanted, named, &archives);
            missing.extend(problem);
            transcripts.push((wanted, source));
        }
        // Without our own record of the deletion, as when the gateway did it, the entry is a bare one.
        // One deletion archives all of a key's transcripts at once, so the headers tell which was current.
        let latest =
            transcripts.iter().filter_map(|(wanted, source)| Some((source.as_ref()?.began_at, &wanted.id))).max();
        let entry = match (undo, latest) {
            (Some(undo), _) => undo.entry.clone(),
            (None, Some((_, id))) => Entry::new(id, &new_id(), env.now()),
            (None, None) if missing.is_empty() => {
                return Err(Error::failed(format!(
                    "{key}: there is no such session, and no archive of one; `sessionwarden history` lists what was done"
                )));
            }
            (None, None) => {
                return Err(Error::failed(format!("{key} was not restored, because {}", missing.join("; and "))));
            }
        };
        Ok(Self { entry, transcripts, missing })
    }
}

fn transcript_of(archive_name: &str) -> Option<SessionId> {
    ArchiveName::parse(archive_name).map(|name| SessionId::new(name.stem))
}

/// Every transcript that the deletion may have taken.
fn named_by(undo: &Undo, kept: &[KeptRows]) -> Vec<SessionId> {
    let Facts { session_id, other_windows, .. } = Facts::of(&undo.entry);
    let archived = undo.archives.iter().filter_map(|name| transcript_of(name));
    let with_rows = kept.iter().filter_map(|rows| rows.transcript_id.clone());
    other_windows.into_iter().chain([session_id]).chain(archived).chain(with_rows).collect()
}

fn by_kept_rows(kept: &[KeptRows]) -> Vec<Wanted> {
    let mut wanted: Vec<Wanted> = Vec::new();
    for rows in kept {
        match &rows.transcript_id {
            Some(id) => {
                wanted.push(Wanted { id: id.clone(), events: Some(rows.events), rows: Some(rows.rows.clone()) })
            }
            // The key's own rows come last. Its current transcript may have passed to another key.
            None if wanted.iter().all(|other| other.id != rows.session_id) => {
                wanted.push(Wanted { id: rows.session_id.clone(), events: Some(rows.events), rows: None });
            }
            None => {}
        }
    }
    wanted
}

/// For a deletion by a file-backed gateway, or from a journal of format 1 or 2.
fn by_undo(undo: &Undo, archives: &[Archive], history: &[Record]) -> Vec<Wanted> {
    let facts = Facts::of(&undo.entry);
    let was_destroyed = |id: &SessionId| {
        history.iter().any(|record| record.change_kind == ChangeKind::Destroy && record.session_id.as_ref() == Some(id))
    };
    let named = undo.archives.iter().filter_map(|name| transcript_of(name)).filter(|id| !was_destroyed(id));
    let earlier =
        archives.iter().map(|archive| archive.session_id.clone()).filter(|id| facts.other_windows.contains(id));
    // The answer that names a gateway's archives is lost if the worker is killed during the call.
    let current = undo.archives.is_empty().then(|| facts.session_id.clone());
    each_once(named.chain(earlier).chain(current))
}

/// An archive that came with an export has no row to name its key, so the list of that export is asked next.
fn by_key(env: Env, store: &Reader, key: &SessionKey, archives: &[Archive]) -> Result<Vec<Wanted>> {
    let mut own: Vec<_> = archives.iter().filter(|archive| archive.key.as_ref() == Some(key)).collect();
    if own.is_empty() {
        let keys = env.catalog(&store.paths).recorded_keys()?;
        let deleted = archives.iter().filter(|archive| archive.key.is_none() && !archive.is_from_reset());
        own.extend(deleted.filter(|archive| keys.get(&archive.session_id) == Some(key)));
    }
    Ok(each_once(own.into_iter().map(|archive| archive.session_id.clone())))
}

fn each_once(ids: impl Iterator<Item = SessionId>) -> Vec<Wanted> {
    indexmap::IndexSet::<SessionId>::from_iter(ids).into_iter().map(|id| Wanted { id, ..Wanted::default() }).collect()
}

/// The archive to take a transcript from, and what is wrong with it. That is the one `named` by the deletion, unless
/// a later one holds more; with no name, it is the latest.
fn best_source(
    store: &Reader,
    wanted: &Wanted,
    named: Option<&String>,
    archives: &[Archive],
) -> (Option<ReadArchive>, Option<String>) {
    let own = archives.iter().filter(|archive| archive.session_id == wanted.id);
    let candidates: Vec<&Archive> = match named.and_then(|name| ArchiveName::parse(name)) {
        Some(name) => {
            own.filter(|archive| Some(&archive.name) == named || archive.created_at >= name.created_at).collect()
        }
        None => own.rev().take(1).collect(),
    };
    let (mut sources, mut damage) = (Vec::new(), None);
    for archive in candidates {
        match ReadArchive::read(store, archive) {
            Ok(source) => sources.push(source),
            Err(error) => damage = Some(format!("an archive cannot be read ({error})")),
        }
    }
    let has_named = named.is_none_or(|name| sources.iter().any(|source| source.archive.name == *name));
    let best = sources.into_iter().max_by_key(|source| source.events);
    let is_whole = match wanted.events {
        Some(events) => best.as_ref().map_or(0, |source| source.events) >= events,
        None => best.is_some() && has_named,
    };
    let problem = (!is_whole).then(|| match (damage, &best, wanted.events) {
        (Some(damage), ..) => damage,
        (None, Some(source), Some(events)) if has_named => {
            format!("the archive {} holds only {} of {events} events", source.archive.name, source.events)
        }
        _ => {
            let name = named.cloned().unwrap_or_else(|| format!("of transcript {}", wanted.id));
            format!("the archive {name} is missing from {}", store.paths.artifacts.display())
        }
    });
    (best, problem)
}

impl ReadArchive {
    fn read(store: &Reader, archive: &Archive) -> Result<Self> {
        let mut source = Self { archive: archive.clone(), events: 0, began_at: None, last_reply: None };
        let mut last_reply = String::new();
        store.read_archive(archive, |json| {
            let head = head_of(json)?;
            source.began_at = source.began_at.or(head.at);
            source.events += 1;
            if Event::parse(json).is_some_and(|event| LastReply::is_reply(&event)) {
                json.clone_into(&mut last_reply);
            }
            Ok(())
        })?;
        Ok(Self { last_reply: LastReply::parse(&last_reply), ..source })
    }
}

/// Returns what could not be put back.
fn put_transcript(
    writer: &Writer,
    key: &SessionKey,
    wanted: &Wanted,
    source: Option<&ReadArchive>,
    pause: Pause,
    now: Timestamp,
) -> Result<Vec<String>> {
    let mut cursor = Cursor::at_start(&wanted.id);
    let mut is_unpacked = false;
    let mut put_events = |places: &[EventPlace]| match source {
        Some(source) if !std::mem::replace(&mut is_unpacked, true) => {
            unpack(writer, key, source, places, &mut cursor, pause, now)
        }
        _ => Ok(()),
    };
    let problems = match &wanted.rows {
        Some(rows) => writer.put_back_transcript(rows, pause, &mut put_events)?,
        None => Vec::new(),
    };
    put_events(&[])?;
    if cursor.next_seq > 0 {
        writer.close_transcript(&cursor, now)?;
    }
    Ok(problems)
}

/// Puts an archive's events back, each in its old place as far as `places` go.
fn unpack(
    writer: &Writer,
    key: &SessionKey,
    source: &ReadArchive,
    places: &[EventPlace],
    cursor: &mut Cursor,
    pause: Pause,
    now: Timestamp,
) -> Result<()> {
    let (archive, id) = (&source.archive, &source.archive.session_id);
    if source.events > 0 && writer.window(id)?.is_none() {
        writer.put_window(key, &Entry::new(id, "", source.began_at.unwrap_or(archive.created_at)))?;
    }
    let mut events = 0;
    writer.read_archive(archive, |json| {
        let mut head = head_of(json)?;
        if let Some(&EventPlace(seq, created_at)) = places.get(events) {
            (cursor.next_seq, head.at) = (seq, Some(created_at));
        }
        events += 1;
        writer.append_again(cursor, head, json, now)?;
        pause()
    })?;
    if events as i64 == source.events { Ok(()) } else { Err(changed_just_now(key)) }
}
