//! Which transcripts hold an event of some kind, wherever they lie.

use std::collections::{BTreeSet, HashSet};

use super::{Catalog, Location, Snapshot, StoredTranscript, Transcripts};
use crate::base::{Context, Result};
use crate::model::event::is_tool_output;
use crate::model::{SessionId, SessionKey};

/// One snapshot for all would keep a running gateway from emptying its WAL.
const ROWS_PER_SNAPSHOT: i64 = 50_000;

/// [`Catalog::scan_first_keys`] takes no further key after so many keys or events, to end within tens of milliseconds.
const FIRST_KEYS: u32 = 250;
const FIRST_EVENTS: i64 = 10_000;
/// Nor after one in so many of all events. It is slower than the whole scan, which reads them again.
const EVENTS_PER_FIRST_EVENT: i64 = 250;

pub struct Scanned {
    pub all: Transcripts,
    /// Those with such a transcript.
    pub keys: BTreeSet<SessionKey>,
    pub session_ids: HashSet<SessionId>,
    pub without_key: Vec<StoredTranscript>,
}

impl Scanned {
    /// Those of the key's transcripts that were found.
    pub fn found_in(&self, snapshot: &Snapshot, key: &SessionKey) -> Result<Vec<StoredTranscript>> {
        let mut transcripts = self.all.of(snapshot, key)?;
        transcripts.retain(|transcript| self.session_ids.contains(&transcript.session_id));
        Ok(transcripts)
    }

    /// Counts all of the key's transcripts as found.
    pub fn include(&mut self, snapshot: &Snapshot, key: SessionKey) -> Result<()> {
        self.session_ids.extend(self.all.of(snapshot, &key)?.into_iter().map(|transcript| transcript.session_id));
        self.keys.insert(key);
        Ok(())
    }
}

impl Catalog<'_> {
    /// What [`Self::scan`] will find under the first keys in order. It lists all archives, and all sessions only if some
    /// file has no key.
    /// `all` does not list the database's keys. `None` for a store so small that the whole scan is as quick.
    pub fn scan_first_keys(&self, test: impl Fn(&[u8]) -> bool) -> Result<Option<Scanned>> {
        let snapshot = self.snapshot()?;
        let Some(reader) = &snapshot.reader else { return Ok(None) };
        let rows = reader.event_rows()?;
        let share = rows.end().saturating_sub(*rows.start()) / EVENTS_PER_FIRST_EVENT;
        let mut events_left = share.min(FIRST_EVENTS);
        if events_left <= 0 {
            return Ok(None);
        }
        let all = self.transcripts_beside_database(&snapshot, self.index()?)?;
        let mut first_keys = BTreeSet::from_iter(reader.first_keys(FIRST_KEYS)?);
        first_keys.extend(all.keys().take(FIRST_KEYS as usize).cloned());
        let (mut keys, mut session_ids) = (BTreeSet::new(), HashSet::new());
        for key in first_keys.into_iter().take(FIRST_KEYS as usize) {
            if events_left <= 0 {
                break;
            }
            for transcript in all.of(&snapshot, &key)? {
                let (is_found, events) = look_through(&snapshot, &transcript, &test);
                events_left -= events;
                if is_found {
                    // One that two keys share is found under the key that its row names.
                    let has_row = matches!(transcript.location, Location::Database | Location::ColdStorage);
                    if !has_row || reader.window(&transcript.session_id)?.is_some_and(|window| window.key == key) {
                        keys.insert(key.clone());
                    }
                    session_ids.insert(transcript.session_id);
                }
            }
        }
        Ok(Some(Scanned { all, keys, session_ids, without_key: Vec::new() }))
    }

    /// `test` gets each event's JSON, but may not get a tool's output. A transcript that cannot be read counts as
    /// found, so that whoever reads it next learns why.
    pub fn scan(&self, test: impl Fn(&[u8]) -> bool) -> Result<Scanned> {
        let mut session_ids = self.scan_database(&test).at(&self.store.database)?;
        // Only now, so that a session which was deleted meanwhile is among the archives.
        let all = self.transcripts()?;
        let (mut keys, mut without_key) = (BTreeSet::new(), Vec::new());
        let mut elsewhere: Vec<StoredTranscript> = all.outside_database().cloned().collect();
        let snapshot = self.snapshot()?;
        if let Some(reader) = &snapshot.reader {
            let key_of = |id: &SessionId| -> Result<Option<SessionKey>> {
                Ok(reader.window(id)?.map(|window| window.key).filter(|key| self.store.holds(key)))
            };
            for id in &session_ids {
                keys.extend(key_of(id)?);
            }
            let cold_keys: BTreeSet<_> =
                reader.cold_bytes()?.keys().filter_map(|id| key_of(id).transpose()).collect::<Result<_>>()?;
            for key in &cold_keys {
                elsewhere.extend(
                    all.of(&snapshot, key)?.into_iter().filter(|found| found.location == Location::ColdStorage),
                );
            }
        }
        drop(snapshot);
        for transcript in elsewhere {
            if look_through(&self.snapshot()?, &transcript, &test).0 {
                session_ids.insert(transcript.session_id.clone());
                match transcript.key.clone() {
                    Some(key) => keys.extend([key]),
                    None => without_key.push(transcript),
                }
            }
        }
        Ok(Scanned { all, keys, session_ids, without_key })
    }

    fn scan_database(&self, test: &impl Fn(&[u8]) -> bool) -> Result<HashSet<SessionId>> {
        let mut found = HashSet::new();
        let Some(rows) = self.database()?.map(|reader| reader.event_rows()).transpose()? else { return Ok(found) };
        for first in rows.step_by(ROWS_PER_SNAPSHOT as usize) {
            let Some(reader) = self.database()? else { break };
            reader.find_transcripts(first..=first.saturating_add(ROWS_PER_SNAPSHOT - 1), test, &mut found)?;
        }
        Ok(found)
    }
}

/// Whether it counts as found, and how many events it has.
fn look_through(snapshot: &Snapshot, transcript: &StoredTranscript, test: &impl Fn(&[u8]) -> bool) -> (bool, i64) {
    let (mut is_found, mut events) = (false, 0);
    let read = snapshot.events(transcript, |json| {
        is_found = is_found || (!is_tool_output(json.as_bytes()) && test(json.as_bytes()));
        events += 1;
        Ok(())
    });
    (is_found || read.is_err(), events)
}
