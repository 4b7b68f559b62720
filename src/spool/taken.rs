//! `taken/`: the way out of the spool.
//!
//! A producer may open a file, or replace it, just as the worker is done with it, and removing it from `new/` would
//! lose what comes next. So it is renamed, which puts it out of the reach of later producers. It is removed once it
//! has stayed as it was read, with no writer, for longer than an `open` in progress can take.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::label::Label;
use super::snapshot::Snapshot;
use super::{Position, Queue, SpoolFile};
use crate::base::files::{self, if_exists};
use crate::base::{Context, Result};

/// A file in `taken/` that holds nothing unread.
pub struct Taken {
    pub path: PathBuf,
    pub id: u64,
    /// How long it has been there.
    pub age: Duration,
}

impl Queue {
    /// For a file in which every message is durable or set aside.
    pub fn take_out(&self, file: &SpoolFile) -> Result<()> {
        let path = self.taken.join(file.label(Position::default()).file_name());
        fs::rename(&file.path, path).or_else(|error| if is_gone(file) { Ok(()) } else { Err(error) }).at(&file.path)
    }

    /// For a file in which every message up to `position` is durable or set aside. The next reading starts there.
    pub fn bookmark(&self, file: &SpoolFile, position: Position) -> Result<()> {
        if_exists(fs::rename(&file.path, self.new.join(file.label(position).file_name()))).map(drop).at(&file.path)
    }

    pub fn list_taken(&self) -> Result<Vec<PathBuf>> {
        Ok(files::list(&self.taken)?.map(|entry| entry.path()).collect())
    }

    /// `None` if the file may hold something unread. It is then back in `new/`, where its receipts skip the rest.
    pub fn check_taken(&self, path: PathBuf) -> Result<Option<Taken>> {
        let name = path.file_name().unwrap_or_default();
        if let (Some(label), Ok(found)) = (Label::parse(name), Snapshot::of(&path))
            && !found.has_writer
            && found.fingerprint() == label.fingerprint
        {
            // A rename sets the change time. One in the future must not keep the file for ever.
            let (seconds, nanoseconds) = (found.metadata.ctime().unsigned_abs(), found.metadata.ctime_nsec() as u32);
            let renamed_at = SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds);
            let age = renamed_at.elapsed().unwrap_or(Duration::MAX);
            return Ok(Some(Taken { id: label.tag ^ found.inode_id(), age, path }));
        }
        self.move_to_new(&path)?;
        Ok(None)
    }

    /// After this, no power loss brings a taken file back to `new/`.
    pub fn sync_taken(&self) -> Result<()> {
        files::sync_dir(&self.taken)?;
        files::sync_dir(&self.new)
    }
}

fn is_gone(file: &SpoolFile) -> bool {
    file.path.symlink_metadata().is_err()
}
