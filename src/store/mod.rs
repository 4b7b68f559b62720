//! The agents' SQLite stores, in the gateway's own format.

mod active_path;
mod archives;
mod conversations;
mod entries;
mod import;
mod inputs;
mod pools;
mod removal;
mod schema;
mod sessions;
mod space;
mod transaction;
mod transcript;

pub use active_path::{ActivePath, PathStep, SearchQueue};
pub use archives::{Archive, ArchiveName, StagedArchive, archive_files, read_archive_file};
pub use pools::{Store, Stores};
pub use schema::Schema;
pub use sessions::{Listing, Window};
pub use space::{Space, Stamp};
pub use transaction::{Reader, Writer};
pub use transcript::{Cursor, EventHead};

/// A fresh session, revision or event id.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
