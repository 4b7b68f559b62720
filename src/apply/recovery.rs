//! Finishes what a crash left open.

use super::{Direct, Env, live};
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::journal::{Purge, Witness};
use crate::owner::Access;
use crate::store::Reader;

fn holds(witness: &Witness, store: &Reader) -> Result<bool> {
    Ok(match witness {
        Witness::Event { session_id, event_id } => store.has_event(session_id, event_id)?,
        Witness::Archived { key, at } => store.entry(key)?.is_some_and(|entry| entry.time("archivedAt") == Some(*at)),
        Witness::Updated { key, at } => store.entry(key)?.is_some_and(|entry| entry.time("updatedAt") >= Some(*at)),
        Witness::Left { key, session_id } => {
            store.entry(key)?.is_none_or(|entry| entry.text("sessionId").as_ref() != Some(session_id))
        }
        Witness::Destroyed { session_id, archive: true } => !store.has_archive(session_id)?,
        Witness::Destroyed { session_id, archive: false } => store.window(session_id)?.is_none(),
    })
}

pub(super) fn publish_archives(env: Env, store: &StorePaths, purges: &[Purge]) -> Result<()> {
    match Reader::has_staged(store).then(|| env.read(store)).transpose()?.flatten() {
        Some(reader) => reader.publish_staged(|session_id| purges.iter().any(|purge| purge.session_id == session_id)),
        None => Ok(()),
    }
}

fn settle_intents(env: Env, store: &StorePaths) -> Result<()> {
    for intent in env.journal.open_intents(&store.agent)? {
        let mut committed = false;
        if let Some(reader) = env.read(store)? {
            for witness in &intent.effects.witnesses {
                committed |= holds(witness, &reader).at(&store.database)?;
            }
        }
        publish_archives(env, store, if committed { &intent.effects.purges } else { &[] })?;
        env.journal.settle(&intent, committed)?;
        let verdict = if committed { "had committed" } else { "had not committed, and will be done again" };
        tracing::info!(agent = store.agent, "a batch was interrupted; it {verdict}");
    }
    Ok(())
}

/// Settles each pending call and open intent by looking at its store, and goes on with unfinished purges.
/// A store that cannot be read keeps its intents, and takes no change until they are settled.
pub fn recover(env: Env, resume_purges: bool) -> Result<()> {
    live::settle_calls(env)?;
    for agent in env.journal.unsettled_agents()? {
        let store = env.site.layout.store(&agent);
        let resume = || -> Result<()> {
            settle_intents(env, &store)?;
            if resume_purges && !env.journal.purges(&agent)?.is_empty() && env.access(&store)? == Access::Direct {
                Direct::open(env, &store)?.finish_purges()?;
            }
            Ok(())
        };
        if let Err(error) = resume() {
            tracing::warn!(
                agent,
                "cannot finish an interrupted batch yet: {}",
                crate::base::text::printable(&error.to_string())
            );
        }
    }
    Ok(())
}
