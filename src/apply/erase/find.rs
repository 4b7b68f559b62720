//! Finds every place that holds something of the sessions to erase. It changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::apply::Env;
use crate::base::{Context, Result};
use crate::catalog::{FileKind, Location, Transcripts};
use crate::config::StorePaths;
use crate::journal::Erasure;
use crate::legacy::{self, Item, Originals};
use crate::model::{SessionId, SessionKey};
use crate::policy::Facts;
use crate::store::Reader;

/// Fills in the transcripts, files and peers of `erasure.keys`. A rule's erasure leaves out a session that has begun
/// since the deletion. Returns the listing of those keys that it has gone by.
pub fn add_traces(env: Env, store: &StorePaths, erasure: &mut Erasure) -> Result<Transcripts> {
    let (catalog, keys) = (env.catalog(store), erasure.keys.iter().collect::<HashSet<_>>());
    let mut ids = BTreeSet::new();
    // A transcript is the key's whose record is the last to name it.
    env.journal.each_transcript_key(&store.agent, None, |id, key| {
        if keys.contains(key) {
            ids.insert(id);
        } else {
            ids.remove(&id);
        }
    })?;
    ids.extend(erasure.session_ids.iter().cloned());
    let origins = env.journal.origins(&store.agent, &erasure.keys)?;
    ids.extend(origins.session_ids);
    let mut files = BTreeSet::from_iter(erasure.files.iter().cloned());
    for originals in originals(env, store, erasure)? {
        ids.extend(originals.session_ids);
        files.extend(originals.files);
    }
    catalog.check(Reader::check_session_tables)?;
    let (transcripts, snapshot) = (catalog.transcripts_of(&Vec::from_iter(&erasure.keys))?, catalog.snapshot()?);
    for key in &keys {
        for transcript in transcripts.of(&snapshot, key)? {
            ids.insert(transcript.session_id);
            if let Location::File(path) = transcript.location {
                files.insert(path);
            }
        }
    }
    drop(snapshot);
    if let Some(reader) = catalog.database()? {
        let purging = env.journal.purges(&store.agent)?.into_iter().map(|(purge, _)| purge.session_id).collect();
        add_from_database(&reader, erasure, &purging, &mut ids, &mut files).at(&store.database)?;
    }
    // A move to another agent leaves the gateway's copies of a transcript behind.
    for agent in origins.agents.iter().filter(|agent| **agent != store.agent) {
        files.extend(named_after(env, &env.directory.layout.store(agent), &ids)?);
    }
    (erasure.session_ids, erasure.files) = (ids.into_iter().collect(), files.into_iter().collect());
    Ok(transcripts)
}

/// `purging` are the deleted transcripts whose rows are still to be removed.
fn add_from_database(
    store: &Reader,
    erasure: &mut Erasure,
    purging: &HashSet<SessionId>,
    ids: &mut BTreeSet<SessionId>,
    files: &mut BTreeSet<PathBuf>,
) -> Result<()> {
    let keys: HashSet<&SessionKey> = erasure.keys.iter().collect();
    for key in &keys {
        ids.extend(store.windows(key)?.into_iter().map(|window| window.session_id));
        // A damaged entry names nothing, and goes all the same.
        ids.extend(store.entry(key).ok().flatten().iter().flat_map(|entry| Facts::of(entry).other_windows));
        ids.extend(store.current_transcript(key)?);
        erasure.peers.extend(store.peers(key)?);
    }
    for archive in store.archives_of_transcripts(&Vec::from_iter(ids.iter().cloned()))? {
        if archive.key.is_some_and(|key| !keys.contains(&key)) {
            ids.remove(&archive.session_id);
        }
    }
    for id in ids.clone() {
        let Some(window) = store.window(&id)? else { continue };
        let is_anothers = !keys.contains(&window.key)
            || store.other_holder(&id, &window.key)?.is_some_and(|holder| !keys.contains(&holder));
        let is_newer = erasure.is_by_rule
            && store.current_transcript(&window.key)?.is_some_and(|current| current == id || !purging.contains(&id));
        if is_anothers || is_newer {
            ids.remove(&id);
        } else {
            files.extend(store.cold_files(&id)?);
        }
    }
    Ok(())
}

/// The other keys that have a transcript of these sessions, which stays with them.
pub fn other_holders(store: &Reader, erasure: &Erasure) -> Result<BTreeSet<SessionKey>> {
    let (mut staying, mut holders) = (HashSet::new(), BTreeSet::new());
    for key in &erasure.keys {
        staying.extend(store.windows(key)?.into_iter().map(|window| window.session_id));
        staying.extend(store.current_transcript(key)?);
    }
    let (keys, erased): (HashSet<_>, HashSet<_>) =
        (erasure.keys.iter().collect(), erasure.session_ids.iter().collect());
    let staying = Vec::from_iter(staying.into_iter().filter(|id| !erased.contains(id)));
    for id in &staying {
        if let Some(window) = store.window(id)? {
            holders.extend(store.other_holder(id, &window.key)?);
            holders.insert(window.key);
        }
    }
    holders.extend(store.archives_of_transcripts(&staying)?.into_iter().filter_map(|archive| archive.key));
    holders.retain(|key| !keys.contains(key));
    Ok(holders)
}

/// What each finished import of the agent has kept of them.
pub fn originals(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<Vec<Originals>> {
    let (layout, mut found) = (&env.directory.layout, Vec::new());
    let (keys, ids): (HashSet<_>, HashSet<_>) = (erasure.keys.iter().collect(), erasure.session_ids.iter().collect());
    // An agent that was made as a copy of another has the same session ids.
    let former_agents = env.journal.origins(&store.agent, &erasure.keys)?.agents;
    let is_wanted = |item: &Item| {
        let is_own = item.agent == store.agent;
        (is_own && keys.contains(&item.key))
            || ((is_own || former_agents.contains(&item.agent)) && ids.contains(&item.session_id))
    };
    for (index, owners) in layout.all_indexes()? {
        for folder in legacy::finished_imports(&index)? {
            found.push(Originals::find(&index, &folder, owners.clone(), is_wanted)?);
        }
    }
    Ok(found)
}

/// The transcript after which a file is named, in any of the ways in which gateways do that.
pub(super) fn id_in_name<'a>(name: &'a str, ids: &HashSet<&str>) -> Option<&'a str> {
    let starts = [0].into_iter().chain(name.match_indices(['_', '.']).map(|(at, _)| at + 1));
    let ends = || [".jsonl", ".trajectory", ".checkpoint.", "-topic-"].into_iter().filter_map(|mark| name.find(mark));
    starts.flat_map(|start| ends().filter_map(move |end| name.get(start..end))).find(|id| ids.contains(id))
}

fn is_named_after(path: &Path, ids: &HashSet<&str>) -> bool {
    id_in_name(&path.file_name().unwrap_or_default().to_string_lossy(), ids).is_some()
}

fn named_after<'a>(
    env: Env,
    store: &StorePaths,
    ids: impl IntoIterator<Item = &'a SessionId>,
) -> Result<BTreeSet<PathBuf>> {
    let ids = ids.into_iter().map(SessionId::as_str).collect();
    let mut found = env.catalog(store).files()?;
    found.retain(|file| !matches!(file.kind, FileKind::Database | FileKind::Wal) && is_named_after(&file.path, &ids));
    Ok(found.into_iter().map(|file| file.path).collect())
}

/// The files to remove whole: archives, cold files, originals, and the gateway's copies of transcripts.
pub fn files(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<BTreeSet<PathBuf>> {
    let mut found = named_after(env, store, &erasure.session_ids)?;
    found.extend(erasure.files.iter().filter_map(|path| path.canonicalize().ok()));
    Ok(found)
}
