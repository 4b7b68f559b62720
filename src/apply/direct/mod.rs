//! Changes written straight to the store, while no gateway runs.

mod deliver;
mod holds;
mod import;
mod moving;
mod purge;
mod reclaim;
mod reset;
mod restore;
mod retire;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

pub(super) use import::Importing;

use super::lock::Lock;
use super::permit::Writable;
use super::{Applied, Applier, Env, Need, Restored, RoutedMessage, recovery, witness};
use crate::base::{Context, Result, crash};
use crate::config::StorePaths;
use crate::journal::{Commit, Effects};
use crate::model::Entry;
use crate::policy::Session;
use crate::policy::step::{Change, Step};
use crate::store::{Reader, Writer};

/// How long a batch takes on more rows. With its syncs and its commit it is to hold the write lock for at most 200 ms.
/// The gateway's own writes give up after 5 s.
const BATCH_TIME: Duration = Duration::from_millis(100);

/// How long it goes on although someone waits, so that two jobs do not cut each other down to single rows.
const SHORTEST_BATCH: Duration = Duration::from_millis(10);

pub struct Direct<'a> {
    env: Env<'a>,
    store: Writable<'a>,
    lock: RefCell<Weak<Lock>>,
}

impl<'a> Direct<'a> {
    /// Where no gateway has run, a missing store is created as a starter.
    pub fn open(env: Env<'a>, paths: &StorePaths) -> Result<Self> {
        Ok(Self { env, store: env.permit(paths, Need::Change)?.open()?, lock: RefCell::default() })
    }

    /// For an import, which makes a starter if there are no session tables, whether a gateway has run here or not.
    pub fn create(env: Env<'a>, paths: &StorePaths) -> Result<Self> {
        Ok(Self { env, store: env.permit(paths, Need::Import)?.open()?, lock: RefCell::default() })
    }

    /// Keeps other workers and threads off the store while the result lives, and first settles what a crash left open.
    /// Hold it from the first staged archive until the last intent is settled.
    fn lock(&self) -> Result<Rc<Lock>> {
        if let Some(held) = self.lock.borrow().upgrade() {
            return Ok(held);
        }
        let held = Rc::new(self.env.lock_store(self.paths())?);
        recovery::settle_store(self.env, self.paths())?;
        self.lock.replace(Rc::downgrade(&held));
        Ok(held)
    }

    /// Whether a batch that began at `started` should end for a shutdown, or for a message or command that waits.
    fn must_give_way(&self, started: Instant) -> bool {
        let is_wanted = || self.lock.borrow().upgrade().is_some_and(|held| held.is_wanted());
        self.env.control.is_stopping() || (started.elapsed() > SHORTEST_BATCH && is_wanted())
    }

    pub fn paths(&self) -> &StorePaths {
        self.store.paths()
    }

    /// One transaction. The order makes a crash anywhere harmless: the intent is durable before the store
    /// commits, archives are in place before it is settled, and it is settled before the caller goes on.
    pub fn batch<T>(&self, work: impl FnOnce(&Writer, &mut Effects) -> Result<T>) -> Result<T> {
        let (paths, journal) = (self.paths(), self.env.journal);
        let _held = self.lock()?;
        let mut effects = Effects::default();
        let writer = self.store.write()?;
        let result = work(&writer, &mut effects).at(&paths.database)?;
        if effects.is_empty() {
            writer.commit()?;
            recovery::publish_archives(self.env, paths, &HashSet::new())?;
            return Ok(result);
        }
        reset::finish_resets(&writer, &mut effects).at(&paths.database)?;
        witness::collect(&writer, &mut effects).at(&paths.database)?;
        writer.sync_staged()?;
        let intent = journal.intend(&paths.agent, effects)?;
        crash::point("after-intent");
        // A failed commit may still have reached the disk, so its intent stays open for recovery to judge.
        writer.commit()?;
        crash::point("after-store-commit");
        recovery::finish_files(self.env, paths, &intent.effects)?;
        crash::point("after-archives");
        journal.settle(&intent, Commit::Happened)?;
        crash::point("after-settle");
        Ok(result)
    }

    /// Applies rows until the batch has lasted long enough, someone is waiting, or `apply` returns `None`.
    fn first_rows<R>(&self, rows: &[R], mut apply: impl FnMut(&R) -> Result<Option<Applied>>) -> Result<Vec<Applied>> {
        let started = Instant::now();
        let mut outcomes = Vec::new();
        for row in rows {
            let Some(outcome) = apply(row)? else { break };
            outcomes.push(outcome);
            if started.elapsed() > BATCH_TIME || self.must_give_way(started) {
                break;
            }
        }
        Ok(outcomes)
    }

    /// Repeats `step`, each time in its own transaction, until it returns true. False if time ran out first.
    fn in_steps(&self, mut step: impl FnMut(&Writer) -> Result<bool>) -> Result<bool> {
        while !self.env.must_stop() {
            let started = Instant::now();
            let writer = self.store.write()?;
            let finished = step(&writer).at(&self.paths().database)?;
            writer.commit()?;
            crash::point("after-step");
            if finished {
                return Ok(true);
            }
            self.env.control.rest_after(started.elapsed());
            if self.must_give_way(started) {
                break;
            }
        }
        Ok(false)
    }
}

impl Applier for Direct<'_> {
    /// A batch ends at the first step of another kind.
    fn apply(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let Some(first) = steps.first() else { return Ok(Vec::new()) };
        match first.change {
            Change::Reset => self.reset(steps),
            Change::Pin | Change::Unpin => self.set_holds(steps),
            Change::Archive { .. } | Change::Delete(_) => self.retire(steps),
            Change::Destroy(..) => self.destroy(steps),
            Change::Restore(_) => self.bring_back(first).map(|_| vec![Applied::Done]),
        }
    }

    fn deliver(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
        Direct::deliver(self, routed_messages)
    }

    fn restore(&self, step: &Step) -> Result<Restored> {
        self.bring_back(step)
    }

    fn rest_after(&self, batch_took: Duration) {
        self.env.control.rest_after(batch_took);
    }
}

/// The entry, if everything that the plan went by still holds.
fn unchanged(store: &Reader, planned: &Session) -> Result<Option<Entry>> {
    let same = |now: &Session| {
        now.facts == planned.facts && now.pending_input == planned.pending_input && now.cold == planned.cold
    };
    Ok(store.session(&planned.key)?.filter(|(now, _)| same(now)).map(|(_, entry)| entry))
}
