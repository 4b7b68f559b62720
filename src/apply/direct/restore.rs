//! Undoes an archive, a deletion or a direct reset. Nothing newer is overwritten.

use indexmap::IndexMap;

use super::Direct;
use super::retire::Removed;
use crate::base::files::if_exists;
use crate::base::text::count;
use crate::base::{Context, Error, Result};
use crate::journal::{Deed, Effects, Record, Undo, Witness};
use crate::policy::reset::{self, Venue};
use crate::policy::session::RealActivity;
use crate::policy::{Entry, Facts, Millis, Session};
use crate::store::{Archive, Cursor, EventHead, Reader, Writer, new_id};

impl Direct<'_> {
    pub fn restore(&self, key: &str) -> Result<String> {
        if !self.finish_purges()? {
            return Err(Error::try_later("a large deletion is still being finished; try again"));
        }
        let history = self.env.journal.history(Some(&self.paths().agent), Some(key), None)?;
        let history: Vec<Record> = history.into_iter().map(|(_, record)| record).collect();
        let mut used_archives = Vec::new();
        let restored = self.batch(|writer, effects| {
            let now = self.env.now();
            let (cause, what, session_id) = match writer.session(key)? {
                Some((session, mut entry)) if session.facts.is_archived() => {
                    entry.unarchive();
                    self.put_as_fresh(writer, key, &mut entry, now)?;
                    ("archive", "the archived session".to_owned(), session.facts.session_id)
                }
                Some((session, entry)) => match self.undo_reset(writer, effects, &session, &entry, &history, now)? {
                    Ok(session_id) => ("reset", "the conversation from before the reset".to_owned(), session_id),
                    Err(refusal) => return Ok(Err(refusal)),
                },
                None => {
                    let undo = history.iter().find(|record| record.deed == Deed::Delete).and_then(|record| record.undo.as_ref());
                    let Some((mut entry, archives)) = remains(writer, key, undo, now)? else {
                        return Ok(Err("there is no such session, and no archive of one; `sessionwarden history` lists what was done"));
                    };
                    entry.unarchive();
                    self.put_as_fresh(writer, key, &mut entry, now)?;
                    let events = archives.iter().map(|archive| unpack(writer, key, archive, now)).sum::<Result<usize>>()?;
                    used_archives = archives;
                    let session_id = Facts::of(&entry).session_id;
                    effects.destroyed.push(session_id.clone());
                    ("delete", format!("the deleted session, with {}", count(events, "event")), session_id)
                }
            };
            // Or a rule's `olderThan` would take it again at once.
            effects.real_activity.push((key.to_owned(), now, RealActivity { updated_at: now, active_at: now }));
            effects.witnesses.push(Witness::Updated { key: key.to_owned(), at: now });
            effects.records.push(self.env.record(key, Deed::Restore, cause, format!("brought back {what}"), Some(&session_id)));
            Ok(Ok(what))
        })?;
        for archive in used_archives {
            let path = archive.path(self.paths())?;
            if_exists(std::fs::remove_file(&path)).at(&path)?;
        }
        restored.map_err(|refusal| Error::failed(format!("{key}: {refusal}")))
    }

    /// Starts the session's clocks again, or the next pass, ours or the gateway's, would take it at once.
    fn put_as_fresh(&self, writer: &Writer, key: &str, entry: &mut Entry, now: Millis) -> Result<()> {
        let session = Session::new(key, Facts::of(entry));
        if !reset::verdict(&session, Venue::of_session(&session), &self.env.site.settings, now).is_fresh()
            || session.facts.started_at.is_none()
        {
            entry.set("sessionStartedAt", now);
            entry.remove("lastInteractionAt");
        }
        entry.set("updatedAt", now);
        writer.put_entry(key, entry)
    }

    /// The id of the conversation that is current again, or why none is.
    fn undo_reset(
        &self,
        writer: &Writer,
        effects: &mut Effects,
        session: &Session,
        current: &Entry,
        history: &[Record],
        now: Millis,
    ) -> Result<Result<String, &'static str>> {
        let (key, empty_id) = (&session.key, &session.facts.session_id);
        let previous = current.text("previousSessionId").map(|id| writer.window(&id)).transpose()?.flatten();
        let Some(previous) = previous.filter(|window| window.key == *key).map(|window| window.session_id) else {
            return Ok(Err(if history.iter().any(|record| record.deed == Deed::Delete && record.undo.is_some()) {
                "a newer session has this key, and is not overwritten; `sessionwarden transcript` prints the deleted one"
            } else {
                "it is not archived, and has no conversation from before a direct reset; there is nothing to restore"
            }));
        };
        if writer.has_any_message(empty_id) || session.facts.running || session.pending_input || session.cold {
            return Ok(Err(
                "messages have arrived since the reset, and are not overwritten; `sessionwarden transcript` prints both conversations",
            ));
        }
        let before =
            history.iter().filter(|record| record.deed == Deed::Reset && record.session_id.as_ref() == Some(&previous));
        let mut entry = before
            .filter_map(|record| record.undo.clone())
            .next()
            .map_or_else(|| Entry::new(&previous, &new_id(), now), |undo| undo.entry);
        entry.adopt_choices(current);
        entry.unarchive();
        self.put_as_fresh(writer, key, &mut entry, now)?;
        if writer.other_holder(empty_id, key)?.is_none() {
            let mut removed = Removed::default();
            removed.add_window(writer, empty_id)?;
            removed.finish(writer, effects)?;
        }
        Ok(Ok(previous))
    }
}

/// A deleted key's entry and archives. Without our own record of the deletion, as when the gateway
/// did it, the entry is a bare one for the key's latest archive.
fn remains(store: &Reader, key: &str, undo: Option<&Undo>, now: Millis) -> Result<Option<(Entry, Vec<Archive>)>> {
    let facts = undo.map(|undo| Facts::of(&undo.entry));
    let belongs = |archive: &Archive| match (undo, &facts) {
        (Some(undo), Some(facts)) => {
            undo.archives.contains(&archive.name)
                || archive.session_id == facts.session_id
                || facts.other_windows.contains(&archive.session_id)
        }
        _ => archive.key.as_deref() == Some(key),
    };
    // The latest archive of each transcript that is not in the store.
    let mut archives = IndexMap::new();
    for archive in store.archives()?.into_iter().filter(belongs) {
        if store.window(&archive.session_id)?.is_none() {
            archives.shift_remove(&archive.session_id);
            archives.insert(archive.session_id.clone(), archive);
        }
    }
    let entry = match undo {
        Some(undo) => Some(undo.entry.clone()),
        None => {
            // One deletion archives all of a key's transcripts at once, so the headers tell which was current.
            let mut began = Vec::new();
            for archive in archives.values() {
                let mut first = None;
                store.read_archive(archive, |json| {
                    first = first.or_else(|| EventHead::parse(json).ok()?.at);
                    Ok(())
                })?;
                began.push((first, &archive.session_id));
            }
            began.into_iter().max().map(|(_, session_id)| Entry::new(session_id, &new_id(), now))
        }
    };
    Ok(entry.map(|entry| (entry, archives.into_values().collect())))
}

/// Puts an archive's events back, and returns how many there were.
fn unpack(writer: &Writer, key: &str, archive: &Archive, now: Millis) -> Result<usize> {
    let id = &archive.session_id;
    let mut cursor = Cursor::at_start(id);
    writer.read_archive(archive, |json| {
        let mut head = EventHead::parse(json).context(|| &archive.name)?;
        if cursor.next_seq == 0 && writer.window(id)?.is_none() {
            writer.put_window(key, &Entry::new(id, "", head.at.unwrap_or(archive.created_at)))?;
        }
        // The gateway indexes only the first of two events with one id or key.
        if head.id.as_ref().map(|event_id| writer.has_event(id, event_id)).transpose()? == Some(true) {
            head.id = None;
        } else if head.idempotency_key.as_ref().map(|key| writer.has_message(id, key)).transpose()? == Some(true) {
            head.idempotency_key = None;
        }
        writer.append(&mut cursor, &head, json, now)
    })?;
    if cursor.next_seq > 0 {
        writer.close_transcript(&cursor, now)?;
    }
    writer.remove_archive_row(archive)?;
    Ok(cursor.next_seq as usize)
}
