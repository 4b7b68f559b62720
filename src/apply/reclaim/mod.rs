//! Giving space back. How much there is to do shows only as the store is measured, so a dry run goes by estimates.

mod destroy;
mod give_back;
mod previewed;

pub use destroy::{Destroyed, destroy, rewrite_if_due};
pub use give_back::give_back;
pub use previewed::with_limits;

use super::Env;
use super::shrink::FILE_BACKED;
use crate::base::Result;
use crate::config::StorePaths;
use crate::gateway::Access;
use crate::store::{Schema, Space};

/// Drops the history that is past `journal.keep`, and says how many records that was.
pub fn trim_history(env: Env) -> Result<usize> {
    let cutoff = env.now() - env.directory.worker.history_age;
    if env.dry_run.is_some() { env.journal.count_old_history(cutoff) } else { env.journal.trim_history(cutoff) }
}

fn measure(env: Env, store: &StorePaths) -> Result<Space> {
    match env.read(store)? {
        Some(reader) => reader.space(),
        None => Ok(Space::default()),
    }
}

/// Why the store cannot be written directly now, and what to do about it.
fn direct_obstacle(env: Env, store: &StorePaths) -> Result<Option<String>> {
    let schema = env.read(store)?.map_or(Schema::Bare, |reader| reader.schema);
    Ok(match env.access(store)? {
        _ if env.directory.gateway.file_backed => Some(FILE_BACKED.into()),
        Access::Live => Some("that needs the gateway stopped; stop it and run this again".into()),
        Access::Wait(reason) => Some(reason),
        Access::Direct if env.dry_run.is_some_and(|dry_run| dry_run.has_imported(store)) => None,
        Access::Direct if store.has_pending_index() => {
            Some(format!("{} has to be imported first; run `sessionwarden import`", store.index.display()))
        }
        Access::Direct if matches!(schema, Schema::Bare | Schema::Unknown(_)) => {
            Some(format!("a store with {} is not written; upgrade sessionwarden", schema.describe()))
        }
        Access::Direct => None,
    })
}
