//! Which sessions, transcripts and files the keys or the person that `erase` is given stand for.

use indexmap::IndexMap;

use super::{Erase, Left, Request};
use crate::apply::Env;
use crate::apply::erase::find;
use crate::base::{Error, Result};
use crate::catalog::Location;
use crate::jobs::Pass;
use crate::journal::Erasure;
use crate::model::AgentId;
use crate::ops::locate;
use crate::policy::person::Person;

/// One erasure for each agent that has something. A name is unknown unless it is found, or is being erased already.
pub(super) fn plan(pass: Pass, request: &Request, unfinished: &[Erasure], result: &mut Erase) -> Result<Vec<Erasure>> {
    let mut erasures = IndexMap::new();
    let reason = "the operator asked for it";
    let blank = |agent: &AgentId| Erasure { agent: agent.clone(), reason: reason.into(), ..Erasure::default() };
    for typed in &request.keys {
        let located = locate(pass, typed)?;
        let mut alone = Erasure { keys: vec![located.key.clone()], ..blank(&located.store.agent) };
        find::add_traces(pass.env, &located.store, &mut alone)?;
        if is_empty(pass.env, &alone)? && !unfinished.iter().any(|erasure| erasure.keys.contains(&located.key)) {
            return Err(Error::usage(format!(
                "there is nothing of {}, so nothing was erased; `sessionwarden sessions --all-agents` lists the keys",
                located.key
            )));
        }
        erasures.entry(alone.agent.clone()).or_insert_with(|| blank(&alone.agent)).keys.push(located.key);
    }
    if let Some(typed) = &request.person {
        let person = Person::parse(typed, &pass.env.directory.settings.routing).map_err(Error::usage)?;
        let mut is_known = unfinished.iter().any(|erasure| erasure.senders == senders(&person));
        for agent in pass.env.directory.layout.agents()? {
            if pass.agent.is_none_or(|only| *only == agent) {
                let erasure = erasures.entry(agent.clone()).or_insert_with(|| blank(&agent));
                is_known |= add_person(pass.env, &person, erasure, result)?;
            }
        }
        if !is_known {
            return Err(Error::usage(format!("nothing was erased: {}", person.describe_unknown())));
        }
    }
    let mut planned = Vec::new();
    for mut erasure in erasures.into_values() {
        erasure.keys.sort();
        erasure.keys.dedup();
        find::add_traces(pass.env, &pass.env.directory.layout.store(&erasure.agent), &mut erasure)?;
        // A move or a deletion can leave no more of a person than their address.
        let has_address = match pass.env.read(&pass.env.directory.layout.store(&erasure.agent))? {
            Some(store) => store.has_unused_address(&erasure.peers)?,
            None => false,
        };
        let is_needed = !erasure.keys.is_empty() || !erasure.session_ids.is_empty() || has_address;
        // The spool is all agents', so one erasure is enough for it.
        if is_needed || (planned.is_empty() && !is_empty(pass.env, &erasure)?) {
            planned.push(erasure);
        }
    }
    Ok(planned)
}

fn is_empty(env: Env, erasure: &Erasure) -> Result<bool> {
    // A session that shares its only transcript has no id to erase.
    if let Some(store) = env.read(&env.directory.layout.store(&erasure.agent))? {
        for key in &erasure.keys {
            if store.current_transcript(key)?.is_some() {
                return Ok(false);
            }
        }
    }
    Ok(erasure.session_ids.is_empty()
        && env.journal.count_rows_to_erase(erasure)? == 0
        && find::spooled(env, erasure)?.marked.is_empty())
}

fn senders(person: &Person) -> Vec<(String, String)> {
    let parts = |id: &String| id.split_once(':').map_or((String::new(), id.clone()), |(on, id)| (on.into(), id.into()));
    person.ids().iter().map(parts).collect()
}

/// False if the agent has nothing of theirs.
fn add_person(env: Env, person: &Person, erasure: &mut Erasure, result: &mut Erase) -> Result<bool> {
    let store = env.directory.layout.store(&erasure.agent);
    let found = env.catalog(&store).whereabouts(person)?;
    erasure.senders = senders(person);
    erasure.peers.extend(erasure.senders.iter().map(|(_, id)| id.clone()));
    let is_known = !found.is_empty() || !find::spooled(env, erasure)?.marked.is_empty();
    let shared = found.shared.into_iter().filter(|key| !erasure.keys.contains(key)).map(String::from);
    for key in shared.chain(found.shared_without_key.into_iter().map(|transcript| transcript.session_id.into())) {
        result.left.push(Left { agent_id: store.agent.clone(), key, reason: "others have written there too" });
    }
    result.unfinished.extend(found.problems.iter().map(|problem| format!("they may have written here too: {problem}")));
    erasure.keys.extend(found.own);
    for transcript in found.own_without_key {
        match transcript.location {
            Location::File(path) => erasure.files.push(path),
            Location::Archive(archive) => erasure.files.push(archive.path(&store)?),
            _ => {}
        }
        erasure.session_ids.push(transcript.session_id);
    }
    Ok(is_known)
}
