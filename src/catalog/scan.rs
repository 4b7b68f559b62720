//! Which transcripts hold an event of some kind, wherever they lie.

use std::collections::{BTreeSet, HashSet};

use super::{Catalog, Location, Snapshot, StoredTranscript, Transcripts};
use crate::base::{Context, Result};
use crate::model::{SessionId, SessionKey};

/// One snapshot for all would keep a running gateway from emptying its WAL.
const ROWS_PER_SNAPSHOT: i64 = 50_000;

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
    /// `test` gets each event's JSON. A transcript that cannot be read counts as found, so that whoever reads it next
    /// learns why.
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
            if has_event(&self.snapshot()?, &transcript, &test) {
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

fn has_event(snapshot: &Snapshot, transcript: &StoredTranscript, test: &impl Fn(&[u8]) -> bool) -> bool {
    let mut is_found = false;
    let read = snapshot.events(transcript, |json| {
        is_found = is_found || test(json.as_bytes());
        Ok(())
    });
    is_found || read.is_err()
}
