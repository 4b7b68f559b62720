//! What an ingest does to the spool's own files and to the journal, beside delivering.

mod files;
mod preview;
mod removal;

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;

pub use removal::{NextRun, remove_delivered_files};

use super::{Env, Report};
use crate::base::Result;
use crate::config::Offline;
use crate::gateway::Access;
use crate::journal::{Effects, Identity};
use crate::model::AgentId;
use crate::spool::{Position, Queue, Refused, SpoolFile};

pub trait SpoolApplier {
    /// Call this before listing the queue.
    fn begin_round(&self, report: &mut Report) -> Result<()>;

    /// Removes the files that have left the queue.
    fn end_round(&self, next_run: NextRun, report: &mut Report) -> Result<()>;

    /// Whether messages that all have to wait are read all the same, to list them.
    fn lists_waiting_messages(&self) -> bool;

    /// Where an oversized line is copied to.
    fn scratch(&self) -> Option<&Path>;

    /// Those whose receipts may not be complete. Ask before reading receipts: such a batch may be settled at any moment.
    fn unsettled_agents(&self) -> Result<Vec<AgentId>>;

    /// For each identity, the hash of the text with which it took effect, if it has.
    fn digests(&self, identities: &[Identity]) -> Result<Vec<Option<i64>>>;

    /// Lists what an agent's messages would do to their sessions, beside being added to them.
    fn list_changes(&self, agent: &AgentId, report: &mut Report);

    /// Whether [`Self::bookmark`] lasts, so that a file can be left half read for the sake of others.
    fn keeps_bookmarks(&self) -> bool;

    /// Lets the next reading go on from `position`.
    fn bookmark(&self, file: &SpoolFile, position: Position) -> Result<()>;

    /// For a file in which every message is durable or set aside.
    fn take_out(&self, file: &SpoolFile) -> Result<()>;

    /// Copies messages to one file in `failed/`. `reason` is for the log.
    fn set_aside(&self, messages: Vec<Refused>, reason: &str) -> Result<()>;

    /// Moves a whole file to `failed/`.
    fn set_aside_file(&self, path: &Path, reason: &str) -> Result<()>;

    /// Makes what was set aside durable, and then writes each agent's history and receipts.
    fn commit_set_aside(&self, effects: IndexMap<AgentId, Effects>) -> Result<()>;
}

pub fn applier<'a>(env: Env<'a>, queue: &'a Queue) -> Box<dyn SpoolApplier + 'a> {
    match env.dry_run {
        Some(dry_run) => Box::new(preview::SpoolPreview { env, dry_run }),
        None => Box::new(files::Files::new(env, queue)),
    }
}

/// What keeps every message in the spool, if anything does.
pub fn reason_to_wait(env: Env) -> Result<Option<String>> {
    let directory = env.directory;
    let agent = directory.settings.routing.default_agent.clone().unwrap_or_else(AgentId::main);
    let store = directory.layout.store(&agent);
    Ok(match (env.access(&store)?, directory.worker.offline) {
        (Access::Live, _) => None,
        (_, Some(Offline::Wait)) => Some("they wait for the gateway (spool.offline is \"wait\")".into()),
        (_, None) if env.journal.gateway_seen_at()?.is_some() => Some(
            "they wait for the gateway, so that they get answered; to store them now, set spool.offline to \"store\""
                .into(),
        ),
        (Access::Wait(reason), _) => Some(reason),
        (Access::Direct, _) => None,
    })
}

/// The messages that were sent to a gateway which has stopped since. Ask [`super::settle_turn`] about each.
pub fn left_in_flight(env: Env) -> Result<HashSet<Identity>> {
    if env.capabilities().is_live() { Ok(HashSet::new()) } else { env.journal.dispatched() }
}

/// For each place in a file, whether its message must not be tried again. A gateway might take it this time, though it
/// is in `failed/` and later ones have passed it. Without one, it would only be refused again.
pub fn passed_over(env: Env, places: impl ExactSizeIterator<Item = Identity>) -> Result<Vec<bool>> {
    if !env.capabilities().is_live() {
        return Ok(vec![false; places.len()]);
    }
    Ok(env.journal.digests(places)?.iter().map(Option::is_some).collect())
}
