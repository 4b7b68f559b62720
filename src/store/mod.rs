//! The agents' SQLite stores, in the gateway's own format.

mod active_path;
mod appended;
mod archives;
mod calls;
mod cold;
mod conversations;
mod entries;
mod event_scan;
mod holds;
mod import;
mod indexes;
mod pools;
mod progress;
mod queued_rows;
pub mod removal;
mod reset;
mod restore;
mod schema;
mod sessions;
mod shape;
mod space;
mod tables;
mod transaction;
mod transcript;

pub use active_path::{ActivePath, PathStep};
pub use appended::LastRows;
pub use archives::{Archive, ArchiveName, EventLines, StagedArchive, archive_files};
pub use calls::{EventMark, WindowRow};
pub use cold::COLD_FOLDER;
pub use import::ImportQueue;
pub use pools::{Store, Stores};
pub use restore::CopyOf;
pub use sessions::{Listing, Window};
pub use shape::{Format, Shape, Unfamiliar};
pub use space::{Contents, Shrinker, Space, Stamp, Vacuumed};
pub use tables::Class;
pub use transaction::{Reader, Writer};
pub use transcript::{Cursor, EventHead};

use crate::model::SessionId;

pub const IN_POSTGRES: &str = "the gateway keeps its sessions in PostgreSQL, which sessionwarden neither reads nor writes; \
    only `sessions`, `reset`, `delete` and the spool work, through the running gateway";

/// Later ones sort after earlier ones, so a transcript's index entries go to one page and not all over its range.
pub fn new_event_id() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// In order too, so that a batch of new sessions adds to the end of each index, and not to every page of it.
pub fn new_session_id() -> SessionId {
    SessionId::new(new_event_id())
}

/// A fresh id for a revision or a call.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
