//! `erase`: removes conversations, sessions, or all of one person's, for good.

mod conversations;
mod cron_jobs;
mod described;
pub(super) mod elsewhere;
mod plan;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Runner;
use crate::apply::erase::{self, SpoolLock};
use crate::apply::{Count, Env, Need, Operations, Report, reclaim};
use crate::base::{Error, ErrorKind, Result, crash};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::journal::{Erasure, Operation};
use crate::model::key;
use crate::policy::erase::{NoErasure, check};
pub use crate::store::removal::RowsLeft;
pub use cron_jobs::CronJob;
pub use described::{ConversationName, Erase, Left, LeftInDatabase, Place, Remainder, SessionName};
use plan::plan;

/// How long it waits for a turn to end. After that the daemon goes on trying.
const PATIENCE: Duration = Duration::from_secs(15);
/// Short, as the person's next message may follow the turn closely.
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Request {
    /// Keys, with or without `agent:<id>:`; or the id of one conversation, or the session id of one transcript.
    pub keys: Vec<String>,
    /// `CHANNEL:ID`.
    pub person: Option<String>,
    pub dry_run: bool,
}

pub fn erase(runner: &Runner, request: &Request) -> Result<Erase> {
    runner.run("erase", request.dry_run, &[JobName::Reclaim], |pass| {
        let (env, mut result) = (pass.env, Erase { dry_run: request.dry_run, ..Erase::default() });
        let operations = env.operations()?;
        // What a move has half done cannot be planned for. One that stays open is in the way only of its own keys.
        let mut stuck = Vec::new();
        for operation in env.journal.open_operations()?.into_iter().filter(|open| open.erasure().is_none()) {
            stuck.extend(operations.advance(&operation, &mut Report::default()).err().map(|why| (operation, why)));
        }
        let (open, spool) = (env.journal.open_operations()?, SpoolLock::take(env)?);
        let unfinished: Vec<Erasure> = open.iter().filter_map(|operation| operation.erasure().cloned()).collect();
        let (by_id, keys) = conversations::plan(pass, &request.keys, &unfinished)?;
        let of_sessions = Request { keys, person: request.person.clone(), ..*request };
        let erasures = plan(pass, &of_sessions, &unfinished, &mut result)?;
        for erasure in &by_id {
            require_unmoved(erasure, &stuck, &open)?;
            result.describe_conversations(env, erasure)?;
        }
        for erasure in &erasures {
            let store = env.directory.layout.store(&erasure.agent);
            match require_allowed(env, &store, erasure).and_then(|()| require_unmoved(erasure, &stuck, &open)) {
                Err(error) if request.dry_run && error.kind == ErrorKind::TryLater => {
                    result.unfinished.push(error.to_string());
                }
                checked => checked?,
            }
            result.describe(env, &store, erasure)?;
        }
        if !request.dry_run {
            erase::begin(env, &operations, &[by_id, erasures.clone()].concat(), &spool)?;
            drop(spool);
            crash::point("erase-begun");
            result.carry_out(env, operations)?;
        }
        erasures.iter().try_for_each(|erasure| result.add_rows_left(env, erasure))?;
        result.drop_repeats();
        Ok(result)
    })
}

fn require_unmoved(erasure: &Erasure, stuck: &[(Operation, Error)], open: &[Operation]) -> Result<()> {
    let claims: HashSet<_> = erasure.claims().into_iter().collect();
    let is_in_the_way = |stuck: &Operation| {
        open.iter().any(|open| open.id == stuck.id) && stuck.claims.iter().any(|claim| claims.contains(claim))
    };
    match stuck.iter().find(|(operation, _)| is_in_the_way(operation)) {
        Some((_, why)) => Err(Error::try_later(format!("nothing was erased, as a move is not finished: {why}"))),
        None => Ok(()),
    }
}

/// What is refused for good is said before what has to wait.
fn require_allowed(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
    let sessions = env.catalog(store).sessions_of(&Vec::from_iter(&erasure.keys))?;
    let mut waits = erase::reach(env, store, erasure).map(drop);
    let is_never_written = env.permit(store, Need::Change).is_err_and(|refusal| refusal.is_lasting());
    for key in &erasure.keys {
        let session = sessions.binary_search_by(|session| session.key.cmp(key)).ok().map(|found| &sessions[found]);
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
    fn carry_out(&mut self, env: Env, mut operations: Operations) -> Result<()> {
        let (mut waiting_since, mut report) = (None, Report::default());
        loop {
            operations.finish_all(None, &mut report)?;
            // From the end of the first try, which takes minutes where the gateway has many sessions to delete.
            let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
            if report.next_due.take().is_none() || waited > PATIENCE || env.must_stop() {
                break;
            }
            operations = operations.rest(BETWEEN_TRIES)?;
            report.waiting.clear();
        }
        drop(operations);
        self.later_messages_kept = report.counts.get(&Count::LaterMessagesKept).copied().unwrap_or(0);
        // Also the store that a session was moved from, and one that an interrupted run has left.
        for store in env.directory.stores(None)? {
            reclaim::rewrite_if_due(env, &store, &mut report).unwrap_or_else(|error| report.error(&error));
        }
        env.journal.rewrite_if_due().unwrap_or_else(|error| report.error(&error));
        self.unfinished.extend(report.problems.into_iter().chain(report.waiting));
        Ok(())
    }
}
