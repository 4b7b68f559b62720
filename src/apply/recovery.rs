//! Finishes what a crash left open.

use std::collections::HashSet;

use super::witness::has_committed;
use super::{Direct, Env, Need, live};
use crate::base::files::if_exists;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::journal::{Commit, Effects, Intent};
use crate::model::{AgentId, SessionId};
use crate::store::{Archive, ArchiveName, Reader};

/// Empties the staging folder. `committed` names the archives whose deletion is known to have committed.
pub(super) fn publish_archives(env: Env, store: &StorePaths, committed: &HashSet<&str>) -> Result<()> {
    if !Reader::has_staged(store) {
        return Ok(());
    }
    match env.read(store)? {
        Some(reader) => reader.publish_staged(committed),
        None => Ok(()),
    }
}

/// What a batch does to files once the store has committed.
pub(super) fn finish_files(env: Env, store: &StorePaths, effects: &Effects) -> Result<()> {
    publish_archives(env, store, &effects.new_archives())?;
    remove_spent_archives(store, effects)
}

pub(super) fn remove_spent_archives(store: &StorePaths, effects: &Effects) -> Result<()> {
    for name in &effects.spent_archives {
        let path = Archive::path_of(name, store)?;
        if_exists(std::fs::remove_file(&path)).at(&path)?;
    }
    Ok(())
}

/// In formats 1 and 2 a deletion may have left no witness, so the archive of any transcript that is gone is kept.
fn archives_to_keep<'a>(effects: &'a Effects, store: &Reader) -> Result<HashSet<&'a str>> {
    let mut names = HashSet::new();
    if !effects.archives.is_empty() {
        return Ok(names);
    }
    for name in effects.new_archives() {
        if let Some(parsed) = ArchiveName::parse(name)
            && store.is_deleted(&SessionId::new(parsed.stem))?
        {
            names.insert(name);
        }
    }
    Ok(names)
}

fn settle(env: Env, store: &StorePaths, intent: &Intent) -> Result<()> {
    let effects = &intent.effects;
    let (committed, to_keep) = match env.read(store)? {
        Some(reader) => (has_committed(effects, &reader).at(&store.database)?, archives_to_keep(effects, &reader)?),
        None => (false, HashSet::new()),
    };
    if committed {
        finish_files(env, store, effects)?;
    } else {
        publish_archives(env, store, &to_keep)?;
    }
    env.journal.settle(intent, if committed { Commit::Happened } else { Commit::NeverHappened })?;
    let verdict = if committed { "had committed" } else { "had not committed, and will be done again" };
    tracing::info!(agent = store.agent.as_str(), "a batch was interrupted; it {verdict}");
    Ok(())
}

/// Settles the store's open intents, and empties its staging folder. The caller holds the store's lock alone.
pub(super) fn settle_store(env: Env, store: &StorePaths) -> Result<()> {
    for agent in env.journal.agents_with_intents()? {
        let theirs = env.directory.layout.store(&agent);
        if theirs.database == store.database {
            env.journal.open_intents(&agent)?.iter().try_for_each(|intent| settle(env, &theirs, intent))?;
        }
    }
    publish_archives(env, store, &HashSet::new())
}

fn warn_unfinished(agent: &AgentId, result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!(
            agent = agent.as_str(),
            "cannot finish an interrupted batch yet: {}",
            crate::base::text::printable(&error.to_string())
        );
    }
}

/// Settles each pending call and open intent by looking at its store.
/// A store that cannot be read keeps its intents, and takes no change until they are settled.
pub fn recover(env: Env) -> Result<()> {
    live::settle_calls(env)?;
    for agent in env.journal.agents_with_intents()? {
        let store = env.directory.layout.store(&agent);
        warn_unfinished(&agent, env.lock_store(&store).and_then(|_held| settle_store(env, &store)));
    }
    super::operations::resume_moves(env)
}

/// Goes on removing the large transcripts whose deletion has committed.
pub fn resume_purges(env: Env) -> Result<()> {
    for agent in env.journal.agents_with_purges()? {
        let store = env.directory.layout.store(&agent);
        if env.permit(&store, Need::Change).is_ok() {
            warn_unfinished(&agent, Direct::open(env, &store).and_then(|direct| direct.finish_purges().map(drop)));
        }
    }
    Ok(())
}
