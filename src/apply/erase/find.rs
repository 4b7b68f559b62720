//! Finds every place that holds something of the sessions to erase. It changes nothing.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::apply::Env;
use crate::base::text::without_words;
use crate::base::{Context, Result};
use crate::catalog::{FileKind, Location};
use crate::config::StorePaths;
use crate::journal::{Erasure, Origins};
use crate::legacy::{self, Item, Originals};
use crate::model::ids::canonical_channel;
use crate::model::{SessionId, SessionKey};
use crate::policy::admission::comparable;
use crate::policy::message::Message;
use crate::policy::{Facts, Settings};
use crate::spool::{self, Folders, Queue, SpoolFindings, Whose};
use crate::store::Reader;

/// Fills in the transcripts, files and peers of `erasure.keys`. A rule's erasure leaves out a session that has begun
/// since the deletion.
pub fn add_traces(env: Env, store: &StorePaths, erasure: &mut Erasure) -> Result<()> {
    let (catalog, keys) = (env.catalog(store), erasure.keys.iter().collect::<HashSet<_>>());
    let by_history = env.journal.transcript_keys(&store.agent)?.into_iter();
    let mut ids: BTreeSet<SessionId> = by_history.filter(|(_, key)| keys.contains(key)).map(|(id, _)| id).collect();
    ids.extend(erasure.session_ids.iter().cloned());
    let origins = env.journal.origins(&store.agent, &erasure.keys)?;
    ids.extend(origins.session_ids);
    let mut files = BTreeSet::from_iter(erasure.files.iter().cloned());
    for originals in originals(env, store, erasure)? {
        ids.extend(originals.session_ids);
        files.extend(originals.files);
    }
    catalog.check(Reader::check_session_tables)?;
    let (transcripts, snapshot) = (catalog.transcripts()?, catalog.snapshot()?);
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
    Ok(())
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
    for archive in store.archives()? {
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
    let (mut staying, mut holders) = (BTreeSet::new(), BTreeSet::new());
    for key in &erasure.keys {
        staying.extend(store.windows(key)?.into_iter().map(|window| window.session_id));
        staying.extend(store.current_transcript(key)?);
    }
    staying.retain(|id| !erasure.session_ids.contains(id));
    for id in &staying {
        if let Some(window) = store.window(id)? {
            holders.extend(store.other_holder(id, &window.key)?);
            holders.insert(window.key);
        }
    }
    let archives = store.archives()?.into_iter().filter(|archive| staying.contains(&archive.session_id));
    holders.extend(archives.filter_map(|archive| archive.key));
    holders.retain(|key| !erasure.keys.contains(key));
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
    // An old index can hold other agents' sessions.
    let mut seen = HashSet::new();
    for agent in layout.agents()? {
        for index in layout.indexes(&agent).into_iter().filter(|index| seen.insert(index.clone())) {
            for folder in legacy::finished_imports(&index)? {
                found.push(Originals::find(&index, &folder, layout.owners(&agent, &index), is_wanted)?);
            }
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

/// The messages that are bound for one of the sessions, or that the person wrote.
pub fn spooled(env: Env, erasure: &Erasure) -> Result<SpoolFindings> {
    let folders = if erasure.is_by_rule { Folders::SetAside } else { Folders::All };
    let (settings, origins) = (&env.directory.settings, env.journal.origins(&erasure.agent, &erasure.keys)?);
    Queue::at(&env.directory.paths).find_to_erase(folders, |json| whose(settings, erasure, &origins, json))
}

fn whose(settings: &Settings, erasure: &Erasure, origins: &Origins, json: &str) -> Whose {
    let (message, is_theirs) = match spool::parse_message(json, &settings.zone) {
        Ok(message) => {
            let is_theirs = is_by_sender(erasure, &message);
            (Some(message), is_theirs)
        }
        Err(_) => (spool::parse_address(json), names_key_or_sender(erasure, json)),
    };
    if is_theirs {
        return Whose::Theirs;
    }
    let stored_at = message.as_ref().and_then(|message| Some(message.failed_turn.as_ref()?.sent_at));
    let Some(route) = message.and_then(|mut message| settings.route(&mut message, String::new).ok()) else {
        return if names_peer(erasure, json) { Whose::Unclear } else { Whose::Others };
    };
    if route.agent == erasure.agent && erasure.keys.contains(&route.key) {
        return Whose::Theirs;
    }
    // Under a former key, a message went along with the session only if that had stored it before its move. A file in
    // the queue does not show which of its messages are delivered.
    match (origins.left_at.get(&(route.agent, route.key)), stored_at) {
        (Some(left_at), Some(stored_at)) if stored_at <= *left_at => Whose::Theirs,
        (Some(_), None) => Whose::Unclear,
        _ => Whose::Others,
    }
}

fn is_by_sender(erasure: &Erasure, message: &Message) -> bool {
    let Some((on, writer)) = message.chat().and_then(|chat| Some((canonical_channel(&chat.channel), chat.writer()?)))
    else {
        return false;
    };
    erasure.senders.iter().any(|(channel, id)| {
        (channel.is_empty() || canonical_channel(channel) == on) && comparable(&on, id) == comparable(&on, writer)
    })
}

fn has_word(text: &str, word: &str) -> bool {
    without_words(text, &[word]) != text
}

fn names_key_or_sender(erasure: &Erasure, json: &str) -> bool {
    erasure.keys.iter().any(|key| json.contains(&format!("\"{key}\"")))
        || erasure
            .senders
            .iter()
            .any(|(channel, id)| (channel.is_empty() || has_word(json, channel)) && has_word(json, id))
}

/// A deleted session has no peers in the store, but a key ends with the id of its person, room, thread or hook.
fn names_peer(erasure: &Erasure, json: &str) -> bool {
    let (json, in_keys) = (json.to_lowercase(), erasure.keys.iter().filter_map(|key| key.rsplit(':').next()));
    in_keys.chain(erasure.peers.iter().map(String::as_str)).any(|id| has_word(&json, &id.to_lowercase()))
}
