//! The one way to begin and to finish an operation: an erasure or a move.
//!
//! Whoever plans or advances one holds the lock `operations`, so no two meet. Once it has begun, its row in the journal
//! claims its keys, also while no process works on it. The gateway knows no claims, so each step still checks the store.

use std::collections::HashSet;
use std::time::Duration;

use super::lock::{Lock, Sharing};
use super::{Env, Report, erase, moving};
use crate::base::{Context, Result};
use crate::config::Paths;
use crate::journal::{Claim, Operation, OperationId, Work};
use crate::model::{AgentId, SessionKey};

const LOCK: &str = "operations";

/// The right to plan, begin and advance operations. Take it before reading what a plan goes by.
pub struct Operations<'a> {
    env: Env<'a>,
    /// A dry run takes no lock.
    held: Option<Lock>,
}

impl<'a> Env<'a> {
    /// Waits for whoever has it. [`super::lock`] has the order of the locks.
    pub fn operations(&self) -> Result<Operations<'a>> {
        let held = if self.dry_run.is_some() { None } else { Some(self.lock(LOCK)?) };
        Ok(Operations { env: *self, held })
    }

    /// For a command, before it looks at the session. It takes the lock only if the key is claimed.
    pub fn finish_operations_on(&self, agent: &AgentId, key: &SessionKey) -> Result<()> {
        if !self.journal.claimed_keys(agent)?.contains(key) {
            return Ok(());
        }
        self.operations()?.finish_those_on(&[(agent.clone(), key.clone())])
    }
}

impl Operations<'_> {
    /// Stores them all or none. Nothing may change before this. Not for a dry run.
    pub fn begin(&self, planned: Vec<(Vec<Claim>, Work)>, replaced: &[OperationId]) -> Result<Vec<Operation>> {
        self.env.journal.begin_operations(planned, replaced, self.env.now())
    }

    /// Takes it to its end. After an error it is still open, unless it has called itself off.
    pub fn advance(&self, operation: &Operation, report: &mut Report) -> Result<()> {
        let env = Env { operation: Some(operation.id), ..self.env };
        match &operation.work {
            _ if env.dry_run.is_some() => Ok(()),
            Work::Erase(erasure) => {
                erase::advance(env, operation, erasure, report).context(|| "an erasure is not finished")
            }
            Work::Move(plan) => moving::advance(env, operation, plan, report),
        }
    }

    /// Finishes each open operation that claims one of the keys, or fails.
    pub fn finish_those_on(&self, keys: &[Claim]) -> Result<()> {
        let (keys, mut open) = (HashSet::<&Claim>::from_iter(keys), self.env.journal.open_operations()?);
        open.retain(|operation| operation.claims.iter().any(|claim| keys.contains(claim)));
        let mut report = Report::default();
        let finished = open.iter().try_for_each(|operation| self.advance(operation, &mut report));
        // The command in hand reports only its own work, and these may say that an erasure has left text.
        report.notes.iter().for_each(|note| tracing::warn!("{note}"));
        finished
    }

    /// Tries each open operation once, or each of one agent. What stops one goes into the report, whose `next_due` is
    /// set if that is only a busy session. A dry run lists them.
    pub fn finish_all(&self, agent: Option<&AgentId>, report: &mut Report) -> Result<()> {
        for operation in self.env.journal.open_operations()?.iter().filter(|open| open.concerns(agent)) {
            for (agent, key) in &operation.claims {
                self.env
                    .list(report, agent, key, operation.work.kind(), || "that has begun, and is not finished".into());
            }
            match self.advance(operation, report) {
                Ok(()) => report.any_success = true,
                Err(error) => report.error(&error),
            }
        }
        Ok(())
    }

    /// Pauses between two tries, and lets in whoever waits for the lock.
    pub fn rest(self, pause: Duration) -> Result<Self> {
        let env = self.env;
        env.control.sleep(pause);
        if !self.held.as_ref().is_some_and(Lock::is_wanted) {
            return Ok(self);
        }
        drop(self);
        env.operations()
    }

    /// Whether some process plans or advances one now.
    pub fn are_in_hand(paths: &Paths) -> bool {
        Lock::is_held(paths, LOCK)
    }
}

/// Finishes the moves whose process has died. It waits for no lock, so the caller may hold any job's.
pub(super) fn resume_moves(env: Env) -> Result<()> {
    let moves = || -> Result<Vec<Operation>> {
        Ok(env.journal.open_operations()?.into_iter().filter(|open| matches!(open.work, Work::Move(_))).collect())
    };
    if moves()?.is_empty() {
        return Ok(());
    }
    let Some(held) = Lock::take(&env.directory.paths, LOCK, Sharing::Exclusive, Duration::ZERO, env.control)? else {
        return Ok(());
    };
    let operations = Operations { env, held: Some(held) };
    for open in moves()? {
        // It stays open, and whoever needs its keys is told why.
        let _ = operations.advance(&open, &mut Report::default());
    }
    Ok(())
}
