//! Gives a session and its conversations another key, whichever applier does it.
//!
//! The plan is stored as an operation before anything changes. Then, in this order:
//!
//! 1. Another agent's store and folder get a copy, which no session uses yet.
//! 2. The old key lets go. Within one database its rows only change their key.
//! 3. The new key gets the entry, unless it has a session by then.
//! 4. The old files go, and one transaction of the journal writes the history and ends the operation.
//!
//! A gateway knows no claims, and may write to either key between two steps. But only one of the two ever has the
//! session. So a move that is interrupted before step 2 is taken back, with a copy that may be stale by then, and any
//! other is finished.

mod copy;
mod plan;
mod progress;
mod records;
mod rows;

pub use plan::{Side, plan, released_entry};
pub use progress::{Progress, progress};
pub use records::finished_after_interruption;

use super::{Applied, Direct, Env, Live, Need, Operations, Report};
use crate::base::{Context, Error, Result, crash};
use crate::config::StorePaths;
use crate::journal::{Cargo, MovePlan, Operation, OperationId, Work};
use crate::model::SessionKey;
use crate::policy::Session;
use crate::store::Writer;

/// A move that has begun.
pub(super) struct Moving<'a> {
    env: Env<'a>,
    id: OperationId,
    plan: &'a MovePlan,
    pub source: StorePaths,
    pub from: &'a SessionKey,
    pub target: StorePaths,
    pub to: &'a SessionKey,
    pub cargo: &'a Cargo,
}

/// Makes a move that policy has allowed. `session` is the old key's, as the plan saw it.
/// True if the session goes on under the new key, and false if its conversations became that key's history.
pub fn carry_out(env: Env, operations: &Operations, plan: MovePlan, session: Option<&Session>) -> Result<bool> {
    let claims = vec![plan.from.clone(), plan.to.clone()];
    let operation = operations.begin(vec![(claims, Work::Move(plan.clone()))], &[])?.remove(0);
    crash::point("after-intent");
    let moving = Moving::of(Env { operation: Some(operation.id), ..env }, &operation, &plan);
    match moving.leave(session) {
        Ok(Applied::Done) => {}
        Ok(refusal) => return Err(moving.give_up(refusal)),
        // Whether a write or a call that failed has taken effect, only the store tells.
        Err(error) if moving.progress() == Ok(Progress::NotLeft) => return Err(moving.give_up(Applied::Failed(error))),
        Err(error) => return Err(moving.unfinished(error)),
    }
    moving.arrive(None).map_err(|error| moving.unfinished(error))
}

/// Finishes a move that was interrupted, or takes it back.
pub(super) fn advance(env: Env, operation: &Operation, plan: &MovePlan, report: &mut Report) -> Result<()> {
    let moving = Moving::of(Env { job: "move", ..env }, operation, plan);
    let has_left = || {
        Ok(match moving.progress()? {
            Progress::NotLeft => false,
            Progress::Archived | Progress::Released => moving.leave_live(None)? == Applied::Done,
            Progress::Left => true,
        })
    };
    let settled = has_left().and_then(|has_left| {
        if has_left {
            moving.copy_files().and_then(|()| moving.arrive(Some(env.job)).map(drop))
        } else {
            moving.take_back(Some(env.job))
        }
    });
    settled.context(|| format!("the move of {} to {} is not finished", moving.from, moving.to))?;
    report.changed = true;
    Ok(())
}

impl<'a> Moving<'a> {
    fn of(env: Env<'a>, operation: &Operation, plan: &'a MovePlan) -> Self {
        let (source, target) = (env.directory.layout.store(&plan.from.0), env.directory.layout.store(&plan.to.0));
        Self { env, id: operation.id, plan, source, from: &plan.from.1, target, to: &plan.to.1, cargo: &plan.cargo }
    }

    pub fn progress(&self) -> Result<Progress> {
        progress(self.env, self.plan)
    }

    pub fn changes_database(&self) -> bool {
        self.source.database != self.target.database
    }

    /// Steps 1 and 2. Unless the answer is `Done`, the old key keeps all that it has.
    fn leave(&self, session: Option<&Session>) -> Result<Applied> {
        if self.plan.is_live {
            return self.leave_live(session);
        }
        self.copy_files()?;
        if self.changes_database() {
            self.write(&self.target, |writer| self.copy_rows(writer))?;
            crash::point("after-move-in");
        }
        let left = Direct::open(self.env, &self.source)?.leave(self, session)?;
        if !self.changes_database() {
            crash::point("after-move-in");
        }
        Ok(left)
    }

    /// Step 2 of a move that began beside a running gateway, which may have stopped since.
    fn leave_live(&self, session: Option<&Session>) -> Result<Applied> {
        if self.env.directory.gateway.running {
            Live::open(self.env, &self.source)?.leave(self, session)
        } else {
            self.write(&self.source, |writer| self.hand_over_with_entry(writer)).map(|()| Applied::Done)
        }
    }

    /// Steps 3 and 4. `finished_by` is the job or command that found the move interrupted.
    fn arrive(&self, finished_by: Option<&str>) -> Result<bool> {
        if self.cargo.entry.is_some() && self.entry_under_new_key()?.is_none() {
            if !self.env.directory.gateway.running {
                self.write(&self.target, |writer| self.put_entry(writer))?;
            } else if let Some(entry) = self.write(&self.target, |writer| self.entry_to_put(writer))? {
                Live::open(self.env, &self.target)?.put_moved_entry(self.to, &entry)?;
            }
        }
        self.remove_old_files()?;
        crash::point("after-archives");
        self.record_arrival(finished_by)
    }

    /// Ends a move that the old key has not let go of.
    fn take_back(&self, found_by: Option<&str>) -> Result<()> {
        self.remove_copies()?;
        self.record_taking_back(found_by)
    }

    fn give_up(&self, refusal: Applied) -> Error {
        if let Err(error) = self.take_back(None) {
            return self.unfinished(error);
        }
        let refused = refusal.into_result().context(|| format!("{} was not moved", self.from));
        refused.err().unwrap_or_else(|| Error::try_later(format!("{} was not moved; run this again", self.from)))
    }

    fn unfinished(&self, error: Error) -> Error {
        let (from, to) = (self.from, self.to);
        Error::try_later(format!(
            "the move of {from} to {to} is not finished: {error}. Nothing is lost; run this again"
        ))
    }

    /// One transaction. Beside a running gateway it may change only rows that no session uses.
    pub fn write<T>(&self, store: &StorePaths, work: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let result = if self.env.directory.gateway.running {
            let writer = self.env.permit(store, Need::UnusedRows)?.write()?;
            let result = work(&writer).at(&store.database)?;
            writer.commit().map(|()| result)?
        } else {
            Direct::open(self.env, store)?.batch(|writer, _| work(writer))?
        };
        crash::point("after-store-commit");
        Ok(result)
    }
}
