//! Gives free pages and the WAL back beside a gateway that runs or may be starting, in steps too short to hold it up.

use std::time::{Duration, Instant};

use super::permit::Permit;
use crate::base::Result;
use crate::store::{Reader, Shrinker, Space, Vacuumed};

/// The gateway soon uses fewer free pages than this again, so they are not worth its write lock.
pub const WORTH_SHRINKING: u64 = 1 << 20;
/// The gateway checkpoints at 4 MiB and then writes over the same WAL, so this much is in ordinary use.
const ORDINARY_WAL: u64 = 8 << 20;

/// Between two steps. A writer that waits for the lock tries again at least this often.
pub const PAUSE: Duration = Duration::from_millis(100);
/// How long a step should hold the write lock at most. The gateway's event loop stands still while it waits.
const STEP_TIME: Duration = Duration::from_millis(25);
const FEWEST_PAGES: u32 = 16;
const FIRST_PAGES: u32 = 128;
const MOST_PAGES: u32 = 512;
/// With more pages than this held in the WAL by a reader, further steps would take up space and not free any.
const MOST_UNCOPIED_PAGES: i64 = 2048;
/// How long a store may stay busy before it is left for the next run.
const PATIENCE: Duration = Duration::from_secs(3);

const WRITER_STAYS: &str = "another process keeps the write lock; run this again when the store is less busy";
const READER_STAYS: &str = "another process keeps a read open, such as a backup; run this again when it has ended";

/// What is worth giving back beside a gateway.
pub fn spare_bytes(space: &Space) -> u64 {
    let pages = space.vacated_bytes + if space.shrinkable { space.free_bytes } else { 0 };
    let above = |bytes: u64, ordinary: u64| if bytes > ordinary { bytes } else { 0 };
    above(pages, WORTH_SHRINKING) + above(space.wal_bytes, ORDINARY_WAL)
}

pub enum StepEnd {
    Shrank,
    /// Nothing could be done this time.
    Busy,
    Finished,
    /// Busy for too long, for this reason.
    GaveUp(&'static str),
}

/// One store's shrink. Each step is a transaction of its own that changes no row, so it may end after any of them.
pub struct Shrink {
    store: Shrinker,
    bytes_at_first: u64,
    has_free_pages: bool,
    pages_in_step: u32,
    busy_since: Option<Instant>,
}

impl Shrink {
    pub fn begin(permit: &Permit, reader: Reader) -> Result<Self> {
        let space = reader.space()?;
        let store = permit.shrinker(reader)?;
        Ok(Self {
            bytes_at_first: store.bytes_on_disk(),
            store,
            has_free_pages: space.shrinkable && space.free_bytes > 0,
            pages_in_step: FIRST_PAGES,
            busy_since: None,
        })
    }

    pub fn bytes_freed(&self) -> u64 {
        self.bytes_at_first.saturating_sub(self.store.bytes_on_disk())
    }

    /// Leave the store alone for [`PAUSE`] after each.
    pub fn step(&mut self) -> Result<StepEnd> {
        // After a checkpoint the step writes over the WAL, so the gateway is not left to copy our pages.
        match self.store.checkpoint()? {
            Some(uncopied) if self.has_free_pages && uncopied <= MOST_UNCOPIED_PAGES => self.vacuum(),
            Some(0) if self.store.empty_wal()? || self.store.wal_bytes() <= ORDINARY_WAL => Ok(StepEnd::Finished),
            Some(0) => Ok(self.busy("another process keeps using the WAL; run this again when the store is less busy")),
            _ => Ok(self.busy(READER_STAYS)),
        }
    }

    fn vacuum(&mut self) -> Result<StepEnd> {
        let started = Instant::now();
        match self.store.vacuum(self.pages_in_step)? {
            Vacuumed::Busy => return Ok(self.busy(WRITER_STAYS)),
            Vacuumed::Some => {}
            Vacuumed::All => self.has_free_pages = false,
        }
        self.pages_in_step = next_step_size(self.pages_in_step, started.elapsed());
        self.busy_since = None;
        Ok(StepEnd::Shrank)
    }

    fn busy(&mut self, why: &'static str) -> StepEnd {
        let since = *self.busy_since.get_or_insert_with(Instant::now);
        if since.elapsed() > PATIENCE { StepEnd::GaveUp(why) } else { StepEnd::Busy }
    }
}

/// What a page costs depends on the disk, the load and the length of the free list, so it is measured.
fn next_step_size(pages: u32, took: Duration) -> u32 {
    if took > STEP_TIME {
        (pages / 2).max(FEWEST_PAGES)
    } else if took < STEP_TIME * 3 / 4 {
        (pages + pages / 4).min(MOST_PAGES)
    } else {
        pages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_halve_when_slow_and_grow_when_quick_within_bounds() {
        let after = |pages, millis| next_step_size(pages, Duration::from_millis(millis));
        assert_eq!([after(128, 26), after(128, 20), after(128, 5)], [64, 128, 160]);
        assert_eq!([after(FEWEST_PAGES, 900), after(MOST_PAGES, 0)], [FEWEST_PAGES, MOST_PAGES]);
    }

    #[test]
    fn our_own_sqlite_has_the_wal_reset_fix() {
        assert!(rusqlite::version_number() >= 3_051_003);
    }
}
