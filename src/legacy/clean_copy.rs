//! Sessions as files that need no repair, for the gateway's own importer, and the check of what it made of them.
//!
//! An index has one entry for each key, and an importer keeps the transcript whose entry it replaces. So a key's
//! earlier transcripts go first, one in each round, and the last round has the current ones.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::digest;
use super::export::{ExportFolder, Suffix};
use super::record::{self, LineFields};
use super::transcript::Sum;
use crate::base::{Context, Error, Result};
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::store::Reader;

/// Takes each event of a transcript, as JSON.
pub type EventSink<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// One session to copy.
pub struct Copied {
    pub key: SessionKey,
    pub session_id: SessionId,
    /// Otherwise it is to end as history of its key.
    pub is_current: bool,
    /// When its transcript was last written to. The gateway orders transcripts by this.
    pub written_at: Timestamp,
}

pub struct CleanCopy {
    folder: PathBuf,
    earlier: Vec<ExportFolder>,
    current: Option<ExportFolder>,
    earlier_of_key: HashMap<SessionKey, usize>,
    expected: Expected,
}

/// What the store has to hold once every round is imported.
#[derive(Default)]
pub struct Expected(Vec<(Copied, Sum)>);

/// An importer respells events and updates the header. It has to keep their order, ids and words.
fn add_event(sum: &mut Sum, json: &str) {
    match LineFields::parse(json) {
        Some(event) if event.is_header() => {}
        Some(event) => sum.add(digest(&format!("{:?} {:?}", record::id(event.id), event.searchable()))),
        None => sum.add(digest(json)),
    }
}

impl CleanCopy {
    pub fn in_folder(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            earlier: Vec::new(),
            current: None,
            earlier_of_key: HashMap::new(),
            expected: Expected::default(),
        }
    }

    fn round_for(&mut self, session: &Copied) -> Result<&mut ExportFolder> {
        if session.is_current {
            let round = self.current.take().map_or_else(|| ExportFolder::begin(self.folder.join("current")), Ok)?;
            return Ok(self.current.insert(round));
        }
        let number = self.earlier_of_key.get(&session.key).copied().unwrap_or(0);
        self.earlier_of_key.insert(session.key.clone(), number + 1);
        if number == self.earlier.len() {
            self.earlier.push(ExportFolder::begin(self.folder.join(format!("earlier-{number}")))?);
        }
        Ok(&mut self.earlier[number])
    }

    /// `read` gives the transcript's events, if the store is to get any. Returns how many it gave.
    pub fn add(&mut self, session: Copied, entry: Entry, read: impl FnOnce(EventSink) -> Result<()>) -> Result<usize> {
        let round = self.round_for(&session)?;
        let (mut file, mut sum) = (None, Sum::default());
        read(&mut |json| {
            add_event(&mut sum, json);
            match &mut file {
                Some(file) => file,
                none => none.insert(round.create_transcript(&session.session_id, Suffix::None)?),
            }
            .add_event(json)
        })?;
        let mut events = 0;
        if let Some(file) = file {
            let path = file.path().to_owned();
            events = file.finish()?;
            let at = UNIX_EPOCH + Duration::from_millis(session.written_at.millis().try_into().unwrap_or(0));
            File::open(&path).and_then(|file| file.set_modified(at)).at(&path)?;
        }
        round.add_entry(&session.key, entry)?;
        self.expected.0.push((session, sum));
        Ok(events)
    }

    /// The index of each round, in the order in which to import them.
    pub fn finish(self) -> Result<(Vec<PathBuf>, Expected)> {
        let rounds = self.earlier.into_iter().chain(self.current).map(ExportFolder::finish);
        Ok((rounds.collect::<Result<_>>()?, self.expected))
    }
}

impl Expected {
    pub fn check(&self, store: Option<Reader>) -> Result<()> {
        for (session, given) in &self.0 {
            let (key, id) = (&session.key, &session.session_id);
            let lacks = |what| Err(Error::failed(format!("after OpenClaw's importer ran, the store {what} {key}")));
            let Some(store) = &store else { return lacks("is missing, and so is") };
            if session.is_current && store.current_session_id(key)?.as_ref() != Some(id) {
                return lacks("lacks the entry of");
            }
            if *given == Sum::default() {
                continue;
            }
            let mut stored = Sum::default();
            store.for_each_event(id, |json| {
                add_event(&mut stored, json);
                Ok(())
            })?;
            if stored != *given {
                return lacks("lacks or has changed an event of");
            }
        }
        Ok(())
    }
}
