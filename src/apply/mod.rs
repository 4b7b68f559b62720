//! Carries out a plan, directly or through the gateway, or previews it. Each step is checked again at the moment of change.

mod ahead;
mod applier;
mod arrival;
pub mod carry;
mod claims;
mod control;
mod count;
mod direct;
pub mod erase;
mod gateway_status;
pub mod import;
mod import_leftovers;
pub mod installer;
mod live;
pub mod lock;
pub mod moving;
mod operations;
mod permit;
mod plan;
mod preview;
pub mod progress;
pub mod reclaim;
mod recovery;
mod report;
mod restore;
pub mod shrink;
pub mod spool;
mod undo;
mod witness;

use std::time::Instant;

pub use ahead::ArchivedAhead;
pub use applier::Applier;
pub use control::Control;
pub use count::Count;
pub use direct::Direct;
pub use live::{Live, said_since, settle_turn};
pub use operations::Operations;
pub use permit::{Need, NoPermit, Obstacle};
pub use plan::{Applied, Restored, RoutedMessage};
pub use preview::DryRun;
pub use recovery::{recover, resume_purges};
pub use report::{PlannedRow, Report};
pub use restore::lookups::Lookups;
pub use undo::{forget_lost_undo, past};

pub use gateway_status::{GatewayStatus, PluginStatus};
use lock::{Lock, Sharing};

use crate::base::{Clock, Error, Result};
use crate::catalog::Catalog;
use crate::config::StorePaths;
use crate::gateway::{Link, StateDir};
use crate::journal::{ChangeKind, Journal, OperationId, Record};
use crate::model::{CauseWord, SessionId, SessionKey, Timestamp};
use crate::policy::step::{Change, Step};
use crate::policy::{Capabilities, GatewayState};
use crate::store::{Reader, Stores};

/// What one job or command works with.
#[derive(Clone, Copy)]
pub struct Env<'a> {
    pub directory: &'a StateDir,
    pub journal: &'a Journal,
    pub stores: &'a Stores,
    pub link: &'a Link,
    pub clock: &'a Clock,
    pub control: &'a Control,
    /// The job or command, for the journal.
    pub job: &'a str,
    /// The end of its time budget.
    pub deadline: Option<Instant>,
    /// That of `directory`.
    pub settings_version: u64,
    /// The work ends early if someone waits for one of these.
    pub yielding_locks: &'a [Lock],
    /// The operator typed a command that changes something. They know that the gateway has stopped, so
    /// `gateway.grace` is no reason to wait.
    pub is_command: bool,
    /// The operation that is being advanced, which may change the keys that it claims.
    pub operation: Option<OperationId>,
    /// Set while many sessions are restored.
    pub lookups: Option<&'a Lookups>,
    /// Set if nothing may change. Only `apply/` looks at it.
    pub dry_run: Option<&'a DryRun>,
}

impl<'a> Env<'a> {
    pub fn catalog(&self, store: &'a StorePaths) -> Catalog<'a> {
        let overlay = self.dry_run.map(|dry_run| &dry_run.overlay);
        Catalog {
            directory: self.directory,
            journal: self.journal,
            stores: self.stores,
            link: self.link,
            clock: self.clock,
            store,
            overlay,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The worker is shutting down, the settings have changed, the time budget is spent, or a command waits.
    pub fn must_stop(&self) -> bool {
        self.control.is_stopping()
            || self.control.settings_version() != self.settings_version
            || self.yielding_locks.iter().any(Lock::is_wanted)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn lock(&self, name: &str) -> Result<Lock> {
        let busy = || Error::try_later(format!("another sessionwarden is busy with {name}; try again shortly"));
        Lock::take(&self.directory.paths, name, Sharing::Exclusive, lock::PATIENCE, self.control)?.ok_or_else(busy)
    }

    /// Held for one direct batch, or to settle what a crash left open.
    fn lock_store(&self, store: &StorePaths) -> Result<Lock> {
        let name = format!("store-{}", store.database_owner);
        let busy =
            || Error::try_later(format!("sessionwarden is busy with the store of agent {}; try again", store.agent));
        Lock::take(&self.directory.paths, &name, Sharing::Exclusive, lock::PATIENCE, self.control)?.ok_or_else(busy)
    }

    pub fn read(&self, store: &StorePaths) -> Result<Option<Reader>> {
        self.directory.read_store(self.stores, store)
    }

    pub fn capabilities(&self) -> Capabilities {
        let gateway = match &self.directory.gateway {
            gateway if gateway.running => GatewayState::Running,
            gateway if gateway.has_run => GatewayState::Stopped,
            _ => GatewayState::NeverRan,
        };
        Capabilities { gateway, file_backed: self.directory.gateway.file_backed }
    }

    pub fn record_of(&self, step: &Step) -> Record {
        let change_kind = match step.change {
            Change::Reset => ChangeKind::Reset,
            Change::Pin => ChangeKind::Pin,
            Change::Unpin => ChangeKind::Unpin,
            Change::Archive { .. } => ChangeKind::Archive,
            Change::Delete(_) => ChangeKind::Delete,
            Change::Destroy(..) => ChangeKind::Destroy,
            Change::Restore(_) => ChangeKind::Restore,
        };
        let (reason, settings) = (&step.reason, &self.directory.settings);
        let record = self.record(step.key, change_kind, reason.cause(), reason.describe(settings), step.session_id());
        Record { rule: reason.rule(settings), ..record }
    }

    /// `cause` is for programs, and `reason` for people.
    pub fn record(
        &self,
        key: &SessionKey,
        change_kind: ChangeKind,
        cause: impl Into<CauseWord>,
        reason: impl Into<String>,
        session_id: Option<&SessionId>,
    ) -> Record {
        Record {
            at: self.now(),
            job: self.job.to_owned(),
            key: key.to_owned(),
            change_kind,
            cause: cause.into(),
            reason: reason.into(),
            session_id: session_id.cloned(),
            undo: None,
            moved_to: None,
            rule: None,
        }
    }
}
