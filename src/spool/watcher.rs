//! Calls back when a file arrives. Its events are hints: the periodic scan is the truth.

use std::os::unix::fs::MetadataExt;

use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Config, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use super::Queue;
use crate::base::{Context, Error, Result};

pub struct Watcher {
    inner: RecommendedWatcher,
    queue: Queue,
    /// Inode and birth of the folder being watched. A watch follows its folder, not the name.
    watched: Option<(u64, Option<std::time::SystemTime>)>,
}

impl Watcher {
    pub fn new(queue: Queue, arrived: impl Fn() + Send + 'static) -> Result<Self> {
        let folder = queue.new.clone();
        let handle = move |event: notify::Result<notify::Event>| {
            let counts = event.map_or(true, |event| match event.kind {
                // Our own removals must not wake us, and a file being written is not ready until it is closed.
                EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(RenameMode::From)) => {
                    event.paths.contains(&folder)
                }
                EventKind::Modify(ModifyKind::Data(_)) => !cfg!(target_os = "linux"),
                EventKind::Access(kind) => kind == AccessKind::Close(AccessMode::Write),
                _ => true,
            });
            if counts {
                arrived();
            }
        };
        // The default mask also reports opens, our own among them.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        Ok(Self { inner: RecommendedWatcher::new(handle, config).map_err(Error::failed)?, queue, watched: None })
    }

    /// Starts watching `new/`, or the folder that has replaced it. True if the watch is new.
    pub fn refresh(&mut self) -> Result<bool> {
        let folder = &self.queue.new;
        let found = folder.metadata().ok().map(|folder| (folder.ino(), folder.created().ok()));
        if found == self.watched {
            return Ok(false);
        }
        // There is nothing to unwatch if the old folder is gone.
        let _ = self.inner.unwatch(folder);
        self.watched = None;
        if found.is_some() {
            self.inner.watch(folder, RecursiveMode::NonRecursive).map_err(Error::failed).at(folder)?;
            self.watched = found;
        }
        Ok(true)
    }
}
