//! Whether anything has been said in a session.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::snapshot::read_file;
use super::{Catalog, Snapshot};
use crate::base::Result;
use crate::legacy;
use crate::model::event::{Event, EventKind};
use crate::model::{SessionId, SessionKey, Timestamp};
use crate::policy::Session;
use crate::policy::carry::is_note;
use crate::policy::schedule::Tail;

/// It holds a snapshot, so drop it before changing the store.
pub struct Tails<'a> {
    catalog: Catalog<'a>,
    snapshot: Snapshot<'a>,
    /// The transcripts of a legacy index, by session id. Most passes ask for none.
    files: OnceCell<HashMap<SessionId, PathBuf>>,
}

impl Tails<'_> {
    /// A transcript that cannot be looked at counts as empty, so that its session is left alone.
    pub fn of(&self, session: &Session) -> Tail {
        if let Some(overlay) = self.catalog.overlay
            && let Some(tail) = overlay.tail(&self.catalog.store.agent, &session.key)
        {
            return tail;
        }
        let id = &session.facts.session_id;
        if let Some(reader) = &self.snapshot.reader {
            if reader.is_cold(id).unwrap_or(false) {
                let mut tail = Tail::default();
                let read = reader.for_each_cold_event(id, |json| add_event(&mut tail, json));
                return if read.is_ok() { tail } else { Tail::default() };
            }
            let stored = reader.tail(id).unwrap_or_default();
            if stored.has_messages || stored.follows_reset {
                return stored;
            }
        }
        self.files
            .get_or_init(|| self.catalog.legacy_files())
            .get(id)
            .map_or_else(Tail::default, |path| of_file(path, id))
    }
}

fn of_file(path: &Path, session_id: &SessionId) -> Tail {
    let mut tail = Tail::default();
    // An import too keeps the lines that can be read, and it reports the others.
    let _ = read_file(path, session_id, Timestamp::EPOCH, |json| add_event(&mut tail, json));
    tail
}

fn add_event(tail: &mut Tail, json: &str) -> Result<()> {
    match Event::parse(json).filter(|event| !is_note(event)).map(|event| event.kind()) {
        Some(EventKind::Message) => tail.has_messages = true,
        Some(EventKind::Reset) => *tail = Tail { has_messages: false, follows_reset: true },
        _ => {}
    }
    Ok(())
}

impl<'a> Catalog<'a> {
    pub fn tails(&self) -> Result<Tails<'a>> {
        Ok(Tails { catalog: *self, snapshot: self.snapshot()?, files: OnceCell::new() })
    }

    /// The keys none of whose transcripts has a message. One that was only just reset still has its old one.
    pub fn without_messages(&self, sessions: &[Session]) -> Result<HashSet<SessionKey>> {
        let not_cold = || sessions.iter().filter(|session| !session.cold);
        let mut keys: HashSet<SessionKey> = not_cold().map(|session| session.key.clone()).collect();
        if self.index_counts() {
            for key in legacy::keys_with_messages(self.store)? {
                keys.remove(&key);
            }
        }
        let Some(reader) = self.database()? else { return Ok(keys) };
        for session in not_cold() {
            if reader.has_any_message(&session.facts.session_id)
                || reader.is_cold(&session.facts.session_id)?
                || reader.windows(&session.key)?.iter().any(|window| reader.has_any_message(&window.session_id))
            {
                keys.remove(&session.key);
            }
        }
        Ok(keys)
    }
}
