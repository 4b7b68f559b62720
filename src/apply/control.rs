//! What governs all the work of one process: a shutdown, settings that have changed, the pace beside a gateway, and
//! whether someone waits for it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::live::Pace;
use super::progress::Progress;

#[derive(Default)]
pub struct Control {
    pub pace: Pace,
    pub(crate) progress: Progress,
    stopping: Mutex<bool>,
    stopped: Condvar,
    settings_version: AtomicU64,
}

impl Control {
    pub fn stop(&self) {
        *self.stopping.lock() = true;
        self.stopped.notify_all();
    }

    pub fn is_stopping(&self) -> bool {
        *self.stopping.lock()
    }

    /// Work that began under another version goes by a config, or a gateway, that has changed since.
    pub fn settings_version(&self) -> u64 {
        self.settings_version.load(Ordering::Relaxed)
    }

    pub fn note_new_settings(&self) {
        self.settings_version.fetch_add(1, Ordering::Relaxed);
    }

    /// Leaves the write lock free for a while after holding it. Other writers poll for it, at times
    /// 100 ms apart, and would starve if one batch followed another at once.
    pub fn rest_after(&self, held: Duration) {
        self.sleep(held / 3);
    }

    /// Ends early at shutdown.
    pub fn sleep(&self, span: Duration) {
        self.stopped.wait_while_for(&mut self.stopping.lock(), |stopping| !*stopping, span);
    }
}
