//! The one way to read an agent's sessions and conversations, wherever they are kept.
//!
//! [`Catalog::sessions`] gives the entries. [`Catalog::transcripts`] finds what each key has left in the database, in
//! cold storage, in archives and in legacy files. [`Snapshot::events`] reads any of those, and
//! [`Catalog::each_conversation`] divides them at resets and follows rewinds. [`Catalog::files`] and
//! [`Catalog::usage`] account for the bytes.

mod ages;
mod calls;
mod conversations;
mod dependents;
mod ending_cache;
mod endings;
mod files;
mod following;
mod last_events;
mod listed;
mod outline;
pub mod overlay;
mod people;
mod ranking;
mod removals;
mod repeats;
mod scan;
mod sessions;
mod snapshot;
mod spend;
mod state_files;
mod stream;
mod tails;
mod transcripts;
mod unclaimed;
mod usage;

use std::path::Path;

pub use ages::Holding;
pub use calls::Bookmark;
pub use conversations::{Conversation, ConversationEvent};
pub use dependents::AgentKey;
pub use ending_cache::EndingCache;
pub use files::{FileKind, LooseFiles};
pub use following::Progress;
pub use last_events::last_events;
use overlay::Overlay;
pub use ranking::{Order, Query, Ranked};
pub use scan::Scanned;
pub use sessions::StoredSession;
pub use snapshot::Snapshot;
pub use state_files::StateFiles;
pub use transcripts::{Location, State, StoredTranscript, Transcripts};
pub use unclaimed::describe_unjudged;
pub use usage::{TranscriptCounts, Usage};

use crate::base::{Clock, Error, Result};
use crate::config::StorePaths;
use crate::gateway::{Link, StateDir};
use crate::journal::Journal;
use crate::store::{Reader, Stores};

#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub directory: &'a StateDir,
    pub journal: &'a Journal,
    pub stores: &'a Stores,
    /// Used only where the sessions are in PostgreSQL.
    pub link: &'a Link,
    pub clock: &'a Clock,
    pub store: &'a StorePaths,
    /// Set in a dry run.
    pub overlay: Option<&'a Overlay>,
}

impl<'a> Catalog<'a> {
    /// The SQLite store, unless a file-backed gateway keeps the sessions elsewhere.
    pub fn database(&self) -> Result<Option<Reader>> {
        if self.directory.gateway.file_backed && self.store.has_pending_index() {
            return Ok(None);
        }
        self.directory.read_store(self.stores, self.store)
    }

    /// Runs one of the checks of the database's indexes, if there is a database.
    pub fn check(&self, check: fn(&Reader) -> Result<()>) -> Result<()> {
        self.database()?.as_ref().map_or(Ok(()), check)
    }

    /// As [`Self::check`], for a reader that goes on with what it can find, and then names the damage.
    pub fn damage(&self, check: fn(&Reader) -> Result<()>) -> Result<Option<Error>> {
        Ok(self.database()?.and_then(|reader| check(&reader).err()))
    }

    /// Whether a legacy index holds sessions that count: a running SQLite gateway takes no notice of one.
    pub fn index_counts(&self) -> bool {
        let gateway = &self.directory.gateway;
        (gateway.file_backed || !gateway.running) && self.store.has_pending_index()
    }

    /// Whether there is a legacy index that the gateway cannot use.
    pub fn awaits_import(&self) -> bool {
        !self.directory.gateway.file_backed && self.store.has_pending_index()
    }

    /// The file that holds the sessions.
    pub fn path(&self) -> &'a Path {
        let StorePaths { index, database, .. } = self.store;
        if index.exists() && (self.directory.gateway.file_backed || !database.exists()) { index } else { database }
    }
}
