//! Gathers what policy needs to know of a store's sessions, wherever they are kept.

use std::collections::{BTreeMap, HashSet};

use crate::apply::Env;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::legacy;
use crate::policy::live::Plugin;
use crate::policy::schedule::{Means, Tail};
use crate::policy::session::{NotedActivity, WrongTime};
use crate::policy::time::FURTHEST_AHEAD;
use crate::policy::{Millis, Session, retention};
use crate::store::{Listing, Reader};

/// The SQLite store, unless a file-backed gateway keeps the sessions elsewhere.
pub fn database(env: Env, store: &StorePaths) -> Result<Option<Reader>> {
    if env.site.gateway.file_backed && legacy::has_index(store) { Ok(None) } else { env.read(store) }
}

/// Whether a legacy index holds sessions that count: a running SQLite gateway takes no notice of one.
pub fn index_counts(env: Env, store: &StorePaths) -> bool {
    let gateway = &env.site.gateway;
    (gateway.file_backed || !gateway.running) && legacy::has_index(store)
}

/// In key order. Where an import is pending, they are as it will leave them: the newer entry of a key wins.
pub fn sessions(env: Env, store: &StorePaths) -> Result<Listing> {
    let mut listing =
        database(env, store)?.map(|reader| reader.sessions()).transpose().at(&store.database)?.unwrap_or_default();
    if index_counts(env, store) {
        let mut all: Vec<_> =
            legacy::read_sessions(store)?.into_iter().map(|(session, _)| session).chain(listing.sessions).collect();
        all.sort_by_key(|session| session.facts.updated_at);
        let by_key: BTreeMap<_, _> = all.into_iter().map(|session| (session.key.clone(), session)).collect();
        listing.sessions = by_key.into_values().collect();
    }
    let (ties, now) = (env.site.ties()?, env.now());
    let real_activity = env.journal.real_activity(&store.agent)?;
    let wrong_times = env.journal.wrong_times(&store.agent)?;
    for session in &mut listing.sessions {
        ties.mark(session);
        session.noted = real_activity.get(&session.key).map(|&(stamp, real)| NotedActivity { stamp, real });
        if let Some(name) = wrong_time_name(session, now) {
            let first_seen = wrong_times.get(&name).map_or(now, |seen| now.min(*seen));
            session.wrong_time = Some(WrongTime { limit: now + FURTHEST_AHEAD, first_seen });
        }
    }
    Session::mark_parents_of_running(&mut listing.sessions);
    Ok(listing)
}

fn wrong_time_name(session: &Session, now: Millis) -> Option<String> {
    session.far_future_time(now).map(|time| format!("{time}:{}", session.key))
}

/// Remembers when each time far in the future was first seen, so that its session ages from then.
pub fn note_wrong_times(env: Env, store: &StorePaths, sessions: &[Session]) -> Result<()> {
    let now = env.now();
    let first_seen = |session: &Session| Some((wrong_time_name(session, now)?, session.wrong_time?.first_seen));
    env.journal.set_wrong_times(&store.agent, &sessions.iter().filter_map(first_seen).collect())
}

/// Who would carry out a scheduled reset.
pub fn means(env: Env) -> Means {
    match &env.site.gateway {
        gateway if gateway.running || gateway.file_backed => Means::Live,
        gateway if gateway.has_run => Means::Direct,
        _ => Means::Alone,
    }
}

/// Asks the running gateway. One that cannot be reached counts as having none.
pub fn has_plugin(env: Env) -> bool {
    env.site.gateway.running && env.link.plugin(env.site) == Ok(Plugin::Ready)
}

/// A transcript that cannot be looked at counts as empty, so that its session is left alone.
pub fn tail(reader: Option<&Reader>, session: &Session) -> Tail {
    reader.and_then(|reader| reader.tail(&session.facts.session_id).ok()).unwrap_or_default()
}

pub fn retention_options(env: Env) -> retention::Options {
    let gateway = &env.site.gateway;
    retention::Options { cannot_archive: gateway.file_backed, gateway_runs: gateway.running, ..Default::default() }
}

/// The keys none of whose transcripts has a message. One that was only just reset still has its old one.
pub fn without_messages(env: Env, store: &StorePaths, sessions: &[Session]) -> Result<HashSet<String>> {
    let mut keys: HashSet<String> = sessions.iter().map(|session| session.key.clone()).collect();
    if index_counts(env, store) {
        for key in legacy::keys_with_messages(store)? {
            keys.remove(&key);
        }
    }
    let Some(reader) = database(env, store)? else { return Ok(keys) };
    for session in sessions {
        if reader.has_any_message(&session.facts.session_id)
            || reader.windows(&session.key)?.iter().any(|window| reader.has_any_message(&window.session_id))
        {
            keys.remove(&session.key);
        }
    }
    Ok(keys)
}
