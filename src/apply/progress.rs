//! How far the deletions of one process have come, in all agents together, for a command that someone waits for.

use std::sync::OnceLock;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Ahead of the deletions.
    Archiving,
    Deleting,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub done: usize,
    /// A session that turns out to stay is taken off again.
    pub total: usize,
}

type Show = Box<dyn Fn(Stage, Tally) + Send + Sync>;

#[derive(Default)]
pub struct Progress {
    show: OnceLock<Show>,
    tallies: Mutex<[Tally; 2]>,
}

/// One caller's part of a stage. What is left of it when it is dropped no longer counts.
pub struct Share<'a> {
    progress: &'a Progress,
    stage: Stage,
    left: usize,
}

impl Progress {
    /// Says that someone waits for this process. The daemon has nobody. A second watcher is ignored.
    pub fn watch(&self, show: impl Fn(Stage, Tally) + Send + Sync + 'static) {
        self.show.get_or_init(|| Box::new(show));
    }

    pub fn add(&self, stage: Stage, sessions: usize) -> Share<'_> {
        self.tallies.lock()[stage as usize].total += sessions;
        Share { progress: self, stage, left: sessions }
    }

    pub(super) fn someone_waits_for_several_deletions(&self) -> bool {
        let Tally { done, total } = self.tallies.lock()[Stage::Deleting as usize];
        self.show.get().is_some() && total - done > 1
    }
}

impl Share<'_> {
    /// One more session has been dealt with: changed, or left as it is.
    pub fn advance(&mut self, is_done: bool) {
        let Some(left) = self.left.checked_sub(1) else { return };
        self.left = left;
        let mut tallies = self.progress.tallies.lock();
        let tally = &mut tallies[self.stage as usize];
        if is_done {
            tally.done += 1;
        } else {
            tally.total -= 1;
        }
        let (tally, archiving) = (*tally, tallies[Stage::Archiving as usize]);
        // One agent can be deleting while another still archives.
        let is_in_front = self.stage == Stage::Archiving || archiving.done == archiving.total;
        if is_in_front && let Some(show) = self.progress.show.get() {
            show(self.stage, tally);
        }
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.progress.tallies.lock()[self.stage as usize].total -= self.left;
    }
}
