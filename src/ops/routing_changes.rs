//! When the routing last changed. The config's own time would not do: the gateway rewrites it for any setting.

use crate::apply::Env;
use crate::base::{Result, files};
use crate::model::Timestamp;

/// `None` if the worker has only ever seen the routing that is now in force.
pub(crate) fn changed_at(env: Env) -> Result<Option<Timestamp>> {
    Ok(match env.journal.routing_since(&env.directory.settings.routing.digest)? {
        Some(since) => Some(since).filter(|since| *since != Timestamp::EPOCH),
        None => env.journal.has_seen_routing()?.then(|| written_at(env)),
    })
}

/// Keeps the answer of [`changed_at`] from moving with later edits of other settings.
pub(super) fn record(env: Env) -> Result<()> {
    let digest = &env.directory.settings.routing.digest;
    if env.journal.routing_since(digest)?.is_none() {
        env.journal.note_routing(digest, changed_at(env)?.unwrap_or(Timestamp::EPOCH))?;
    }
    Ok(())
}

fn written_at(env: Env) -> Timestamp {
    env.directory.paths.config.metadata().map_or(env.now(), |file| files::modified_at(&file).min(env.now()))
}
