//! Carries out a plan. Each row is checked again at the moment of change, and skipped if it moved.

mod control;
mod direct;
mod live;
pub mod lock;
mod plan;
mod recovery;
pub mod shrink;
mod undo;
mod witness;

use std::time::{Duration, Instant};

pub use control::Control;
pub use direct::{Direct, Importing};
pub use live::{Link, Live, was_taken};
pub use plan::{Namers, Outcome, Parcel, Reset, Restored, Restoring, Retirement};
pub use recovery::{recover, resume_purges};
pub use undo::forget_lost_undo;

use lock::{Lock, Sharing};

use crate::base::{Clock, Error, Result};
use crate::catalog::Catalog;
use crate::config::StorePaths;
use crate::gateway::{Access, Site};
use crate::journal::{Deed, Journal, Record};
use crate::store::{Reader, Stores};

/// What one job or command works with.
#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub site: &'a Site,
    pub journal: &'a Journal,
    pub stores: &'a Stores,
    pub link: &'a Link,
    pub clock: &'a Clock,
    pub control: &'a Control,
    /// The job or command, for the journal.
    pub job: &'a str,
    /// The end of its time budget.
    pub deadline: Option<Instant>,
    /// That of `site`.
    pub settings_version: u64,
    /// The work ends early if someone waits for one of these.
    pub yielding_locks: &'a [Lock],
}

impl<'a> Env<'a> {
    pub fn catalog(&self, store: &'a StorePaths) -> Catalog<'a> {
        Catalog { site: self.site, journal: self.journal, stores: self.stores, clock: self.clock, store }
    }

    pub fn now(&self) -> crate::policy::Millis {
        self.clock.now()
    }

    /// The worker is shutting down, the settings have changed, the time budget is spent, or a command waits.
    pub fn must_stop(&self) -> bool {
        self.control.is_stopping()
            || self.control.settings_version() != self.settings_version
            || self.yielding_locks.iter().any(Lock::is_wanted)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// A direct batch holds it alone. Calls to a gateway share it, so that recovery takes none in flight for a lost one.
    fn try_lock_store(&self, store: &StorePaths, sharing: Sharing, patience: Duration) -> Result<Option<Lock>> {
        Lock::take(&self.site.paths, &format!("store-{}", store.database_owner), sharing, patience, self.control)
    }

    fn lock_store(&self, store: &StorePaths, sharing: Sharing) -> Result<Lock> {
        let busy =
            || Error::try_later(format!("sessionwarden is busy with the store of agent {}; try again", store.agent));
        self.try_lock_store(store, sharing, lock::PATIENCE)?.ok_or_else(busy)
    }

    pub fn read(&self, store: &StorePaths) -> Result<Option<Reader>> {
        self.site.read_store(self.stores, store)
    }

    pub fn access(&self, store: &StorePaths) -> Result<Access> {
        Ok(self.site.access(store, self.journal.gateway_seen_at()?, self.now()))
    }

    /// `cause` is one of a few fixed words; `reason` is for people.
    pub fn record(
        &self,
        key: &str,
        deed: Deed,
        cause: &str,
        reason: impl Into<String>,
        session_id: Option<&str>,
    ) -> Record {
        Record {
            at: self.now(),
            job: self.job.to_owned(),
            key: key.to_owned(),
            deed,
            cause: cause.to_owned(),
            reason: reason.into(),
            session_id: session_id.map(str::to_owned),
            undo: None,
        }
    }
}

/// The way to change one store at this moment.
///
/// `retire` and `reset` do one short batch, and return an outcome for each of the first rows; call them
/// again with the rest. An error of kind `TryLater` means that the gateway has started or stopped.
pub enum Target<'a> {
    Direct(Direct<'a>),
    Live(Box<Live<'a>>),
}

impl<'a> Target<'a> {
    pub fn open(env: Env<'a>, store: &StorePaths) -> Result<Self> {
        match env.access(store)? {
            Access::Direct => Direct::open(env, store).map(Self::Direct),
            Access::Live => Live::open(env, store).map(|live| Self::Live(Box::new(live))),
            Access::Wait(reason) => Err(Error::try_later(reason)),
        }
    }

    pub fn retire(&self, rows: &[Retirement], namers: &Namers) -> Result<Vec<Outcome>> {
        match self {
            Self::Direct(direct) => direct.retire(rows, namers),
            Self::Live(live) => live.retire(rows),
        }
    }

    pub fn reset(&self, rows: &[Reset]) -> Result<Vec<Outcome>> {
        match self {
            Self::Direct(direct) => direct.reset(rows),
            Self::Live(live) => live.reset(rows),
        }
    }

    /// An outcome for every parcel. Once one waits, so do those behind it in its session.
    /// `Moved` marks one that a running gateway is still to answer: call again with it.
    pub fn deliver(&self, parcels: &[Parcel]) -> Result<Vec<Outcome>> {
        match self {
            Self::Direct(direct) => direct.deliver(parcels),
            Self::Live(live) => live.deliver(parcels),
        }
    }

    /// Undoes the latest archive, deletion or direct reset of a key, and says what came back.
    pub fn restore(&self, key: &str) -> Result<String> {
        Ok(self.restore_as(key, Restoring::AllOrNothing)?.what)
    }

    pub fn restore_as(&self, key: &str, restoring: Restoring) -> Result<Restored> {
        match self {
            Self::Direct(direct) => direct.restore(key, restoring),
            Self::Live(live) => live.restore(key).map(Restored::whole),
        }
    }
}
