//! How old the text is that each key has, wherever it lies.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use super::{Catalog, Conversation, Location, State, StoredTranscript, Transcripts};
use crate::base::{Context, Error, Result};
use crate::legacy::{self, Damage, Findings, Folder, Manifest, Unlisted};
use crate::model::event::{Event, EventKind};
use crate::model::ids::ids_in_name;
use crate::model::time::is_far_ahead;
use crate::model::{SessionId, SessionKey, Timestamp, erased, fingerprint};
use crate::policy::text_rules::ConversationAge;

/// In 2001. An earlier time comes from a clock that was not set, or from seconds that were taken for milliseconds.
const EARLIEST_BELIEVED: Timestamp = Timestamp::from_millis(1_000_000_000_000);

/// Transcripts whose conversations are numbered together: all of a key's, or one that stands alone.
#[derive(Clone)]
pub struct Holding {
    pub key: Option<SessionKey>,
    pub transcripts: Vec<StoredTranscript>,
    /// Another after any message, reset or deletion.
    pub version: u64,
}

impl Holding {
    /// `changes` has when each transcript of the database was last written.
    fn new(
        key: Option<&SessionKey>,
        transcripts: Vec<StoredTranscript>,
        changes: &HashMap<SessionId, Option<Timestamp>>,
    ) -> Self {
        let version = |transcript: &StoredTranscript| {
            let file = match &transcript.location {
                Location::File(path) => path.metadata().ok().map(|file| (file.len(), file.modified().ok())),
                _ => None,
            };
            let StoredTranscript { session_id, state, location, changed_at, .. } = transcript;
            fingerprint((session_id, *state as u8, location.word(), changed_at, changes.get(session_id), file))
        };
        let version = fingerprint((key, transcripts.iter().map(version).collect::<Vec<_>>()));
        Self { key: key.cloned(), transcripts, version }
    }

    pub fn alone(transcript: StoredTranscript) -> Self {
        Self::new(transcript.key.clone().as_ref(), vec![transcript], &HashMap::new())
    }

    /// Its key, or else the id that `erase` takes.
    pub fn name(&self) -> &str {
        let id = || self.transcripts.first().map_or("", |transcript| transcript.session_id.as_str());
        self.key.as_ref().map_or_else(id, SessionKey::as_str)
    }
}

/// When the event's text was written, if it has any. `undated` stands in for a time that cannot be true.
fn written_at(event: &Event, undated: Timestamp, now: Timestamp) -> Option<Timestamp> {
    let said_at = match event.kind() {
        _ if erased::is_blank(event) => return None,
        EventKind::Message => event.message().and_then(|message| message.said_at(event)),
        EventKind::Notice | EventKind::Summary => None,
        _ => return None,
    };
    let is_believed = |at: &Timestamp| *at >= EARLIEST_BELIEVED && !is_far_ahead(*at, now);
    Some([said_at, event.at(), Some(undated)].into_iter().flatten().find(is_believed).unwrap_or(now))
}

impl Catalog<'_> {
    pub fn holding_of(&self, all: &Transcripts, key: &SessionKey) -> Result<Holding> {
        Ok(Holding::new(Some(key), all.of(&self.snapshot()?, key)?, &HashMap::new()))
    }

    /// Each key's, and then each transcript that has no key. It reads no events.
    pub fn each_holding(&self, mut visit: impl FnMut(Holding) -> Result<ControlFlow<()>>) -> Result<ControlFlow<()>> {
        let changes = self.database()?.map(|reader| reader.transcript_changes()).transpose();
        let (changes, all) = (changes.at(&self.store.database)?.unwrap_or_default(), self.transcripts()?);
        let of_key =
            |key| -> Result<Holding> { Ok(Holding::new(Some(key), all.of(&self.snapshot()?, key)?, &changes)) };
        for holding in all.keys().map(of_key).chain(all.without_key().iter().cloned().map(Holding::alone).map(Ok)) {
            if visit(holding?)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The originals of imports whose transcript the store no longer has in any form. Any other goes with its copy.
    pub fn lone_originals(&self) -> Result<Vec<StoredTranscript>> {
        let (layout, agent) = (&self.directory.layout, &self.store.agent);
        let mut originals = Vec::new();
        for (index, owners) in layout.all_indexes()? {
            for folder in legacy::finished_imports(&index)? {
                let (folder, owners) = (Folder::kept(&index, &folder)?, owners.clone());
                let kept = Manifest::read(folder, owners, Damage::Recover, Unlisted::Take, &mut Findings::default())?;
                originals.extend(kept.items.into_iter().filter(|item| item.agent == *agent).filter_map(|item| {
                    Some(StoredTranscript {
                        location: Location::File(item.file?.path.clone()),
                        key: Some(item.key),
                        session_id: item.session_id,
                        state: State::Archive,
                        began_at: None,
                        changed_at: item.updated_at,
                    })
                }));
            }
        }
        // A moved transcript is still there, under another key and id.
        let moved: HashSet<_> = self.journal.moved()?.into_iter().map(|moved| moved.from).collect();
        originals.retain(|it| it.key.as_ref().is_none_or(|key| !moved.contains(&(agent.clone(), key.clone()))));
        // Twice, as a deletion or a restore in between can hide a transcript from one look.
        self.drop_stored(&mut originals)?;
        self.drop_stored(&mut originals)?;
        Ok(originals)
    }

    /// Takes out those whose session id is in the database, an archive or a legacy folder.
    pub fn drop_stored(&self, originals: &mut Vec<StoredTranscript>) -> Result<()> {
        if let Some(reader) = self.database()?.filter(|_| !originals.is_empty()) {
            let stored = reader.transcript_changes().at(&self.store.database)?;
            originals.retain(|original| !stored.contains_key(&original.session_id));
        }
        if !originals.is_empty() {
            let all = self.transcripts()?;
            let stored: HashSet<&str> = all.outside_database().flat_map(|it| ids_in_name(&it.session_id)).collect();
            originals.retain(|original| !stored.contains(original.session_id.as_str()));
        }
        Ok(())
    }

    /// It reads each transcript only up to its first message. One that cannot be read counts from its last change.
    pub fn oldest_text(&self, holding: &Holding) -> Result<Option<Timestamp>> {
        let (snapshot, now) = (self.snapshot()?, self.clock.now());
        let first_in = |transcript: &StoredTranscript| {
            let mut first = None;
            let read = snapshot.events(transcript, |json| {
                first = Event::parse(json).and_then(|event| written_at(&event, transcript.changed_at, now));
                // Only an error ends the reading.
                first.map_or(Ok(()), |_| Err(Error::failed("found")))
            });
            first.or(read.err().map(|_| transcript.changed_at))
        };
        Ok(holding.transcripts.iter().filter_map(first_in).min())
    }

    /// Calls `visit` with each conversation that has text. Returns what could not be read.
    pub fn each_conversation_age(
        &self,
        holding: &Holding,
        mut visit: impl FnMut(&mut Conversation, ConversationAge) -> Result<()>,
    ) -> Result<Vec<Error>> {
        let now = self.clock.now();
        self.each_conversation(holding.transcripts.clone(), |mut conversation| {
            let (changed_at, mut times, mut events) = (conversation.transcript().changed_at, None, 0);
            conversation.each_event(|stored| {
                let event = Event::parse(stored.json).filter(|_| !stored.is_repeat);
                if let Some(at) = event.and_then(|event| stored.real_time(Some(written_at(&event, changed_at, now)?))) {
                    let (first, last) = times.unwrap_or((at, at));
                    times = Some((first.min(at), last.max(at)));
                    events += 1;
                }
                Ok(())
            })?;
            let Some((first_at, last_at)) = times else { return Ok(()) };
            let is_shared = self.snapshot()?.is_anothers_current(conversation.transcript())?;
            let age = ConversationAge { id: conversation.id.clone(), first_at, last_at, events, is_shared };
            visit(&mut conversation, age)
        })
    }
}
