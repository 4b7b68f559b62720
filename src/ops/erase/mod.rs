//! `erase`: removes sessions, or all of one person's, for good.

mod cron_jobs;
mod described;
mod elsewhere;
mod plan;

use super::Runner;
use crate::apply::erase::{self};
use crate::apply::{Env, Need, Operations, Report, reclaim};
use crate::base::{Error, ErrorKind, Result, crash};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::journal::{Erasure, Work};
use crate::model::key;
use crate::policy::erase::{NoErasure, check};
pub use crate::store::removal::RowsLeft;
pub use cron_jobs::CronJob;
pub use described::{Erase, Left, LeftInDatabase, Place, Remainder, SessionName};
use plan::plan;

#[derive(Default)]
pub struct Request {
    /// With or without `agent:<id>:`.
    pub keys: Vec<String>,
    /// `CHANNEL:ID`.
    pub person: Option<String>,
    pub dry_run: bool,
}

pub fn erase(runner: &Runner, request: &Request) -> Result<Erase> {
    runner.run("erase", request.dry_run, &[JobName::Reclaim], |pass| {
        let (env, mut result) = (pass.env, Erase { dry_run: request.dry_run, ..Erase::default() });
        let operations = env.operations()?;
        let open = env.journal.open_operations()?;
        let unfinished: Vec<Erasure> = open.iter().filter_map(|operation| operation.erasure().cloned()).collect();
        let erasures = plan(pass, request, &unfinished, &mut result)?;
        for erasure in &erasures {
            let store = env.directory.layout.store(&erasure.agent);
            match require_allowed(env, &store, erasure) {
                Err(error) if request.dry_run && error.kind == ErrorKind::TryLater => {
                    result.unfinished.push(error.to_string());
                }
                checked => checked?,
            }
            result.describe(env, &store, erasure)?;
        }
        if !request.dry_run {
            result.carry_out(env, &operations, &erasures)?;
        }
        erasures.iter().try_for_each(|erasure| result.add_rows_left(env, erasure))?;
        Ok(result)
    })
}

/// What is refused for good is said before what has to wait.
fn require_allowed(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
    let sessions = env.catalog(store).sessions()?.sessions;
    let mut waits = erase::reach(env, store, erasure).map(drop);
    let is_never_written = env.permit(store, Need::Change).is_err_and(|refusal| refusal.is_lasting());
    for key in &erasure.keys {
        let session = sessions.iter().find(|session| session.key == *key);
        let mut checked = check(&store.agent, key, session, &env.directory.settings, env.capabilities(), env.now());
        if is_never_written && !env.capabilities().file_backed && session.is_some() && key::is_main(key) {
            checked = Err(NoErasure::MainOutOfReach);
        }
        if let Err(why) = checked {
            let message = format!("nothing was erased: {}", why.describe(key));
            if !why.is_passing() {
                return Err(Error::failed(message));
            }
            waits = waits.and(Err(Error::try_later(message)));
        }
    }
    waits
}

impl Erase {
    fn carry_out(&mut self, env: Env, operations: &Operations, erasures: &[Erasure]) -> Result<()> {
        // All are noted before any begins, so that a kill leaves no agent out.
        operations
            .begin(erasures.iter().map(|erasure| (erasure.claims(), Work::Erase(erasure.clone()))).collect(), &[])?;
        crash::point("erase-begun");
        let mut report = Report::default();
        operations.finish_all(&mut report)?;
        // Also the store that a session was moved from, and one that an interrupted run has left.
        for store in env.directory.stores(None)? {
            reclaim::rewrite_if_due(env, &store, &mut report).unwrap_or_else(|error| report.error(&error));
        }
        env.journal.rewrite_if_due().unwrap_or_else(|error| report.error(&error));
        self.unfinished.extend(report.problems.into_iter().chain(report.waiting));
        Ok(())
    }
}
