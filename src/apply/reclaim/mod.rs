//! Giving space back. How much there is to do shows only as the store is measured, so a dry run goes by estimates.

mod destroy;
mod give_back;
mod previewed;

pub use destroy::{Destroyed, destroy, rewrite_if_due};
pub use give_back::give_back;
pub use previewed::with_limits;

use super::Env;
use crate::base::Result;
use crate::config::StorePaths;
use crate::store::Space;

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
