//! Which stores take a direct change.

use crate::apply::Env;
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;
use crate::store::Schema;

pub fn require_imported(paths: &StorePaths) -> Result<()> {
    if paths.has_pending_index() {
        let index = paths.index.display();
        return Err(Error::try_later(format!("{index} has to be imported first; run `sessionwarden import`")));
    }
    Ok(())
}

/// Where a gateway has run, only it or an import may make a store.
pub(super) fn require_creatable(env: Env, paths: &StorePaths) -> Result<()> {
    if env.directory.gateway.has_run {
        let agent = &paths.agent;
        return Err(Error::try_later(format!(
            "agent {agent} has no store yet, and only the gateway may create it; start the gateway"
        )));
    }
    Ok(())
}

pub fn require_known(schema: Schema, paths: &StorePaths) -> Result<()> {
    if matches!(schema, Schema::Starter | Schema::V19 | Schema::V23) {
        return Ok(());
    }
    let reason = format!("{} is not written directly; start the gateway, or upgrade sessionwarden", schema.describe());
    Err(Error::try_later(reason)).at(&paths.database)
}

/// Fails as a direct change would, and only reads.
pub fn require_writable(env: Env, paths: &StorePaths) -> Result<()> {
    require_imported(paths)?;
    match env.read(paths)? {
        Some(reader) => require_known(reader.schema, paths),
        None => require_creatable(env, paths),
    }
}
