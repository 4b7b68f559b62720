//! Which sessions, transcripts and files the keys or the person that `erase` is given stand for.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{Erase, Request};
use crate::apply::Env;
use crate::apply::erase::find;
use crate::base::{Error, Result};
use crate::catalog::{AgentKey, Location, describe_unjudged};
use crate::jobs::Pass;
use crate::journal::Erasure;
use crate::model::shell::for_shell;
use crate::model::{AgentId, SessionKey};
use crate::ops::locate;
use crate::policy::dependents::heartbeat_base;
use crate::policy::person::Person;

pub(super) const ASKED_FOR: &str = "the operator asked for it";
const OTHERS_HAVE_WRITTEN: &str = "others have written there too";

/// One erasure for each agent that has something. A name is unknown unless it is found, or is being erased already.
pub(super) fn plan(pass: Pass, request: &Request, unfinished: &[Erasure], result: &mut Erase) -> Result<Vec<Erasure>> {
    let (env, mut erasures) = (pass.env, IndexMap::new());
    let named = request.keys.iter().map(|typed| locate(pass, typed).map(|located| (located.store.agent, located.key)));
    let named: Vec<AgentKey> = named.collect::<Result<_>>()?;
    for (agent, key) in &named {
        erasure_of(&mut erasures, agent).keys.push(key.clone());
    }
    let routing = &env.directory.settings.routing;
    let person =
        request.person.as_ref().map(|typed| Person::parse(typed, routing)).transpose().map_err(Error::usage)?;
    let mut is_known = false;
    if let Some(person) = &person {
        is_known = unfinished.iter().any(|erasure| erasure.senders == senders(person));
        for agent in env.directory.layout.agents()? {
            if pass.agent.is_none_or(|only| *only == agent) {
                is_known |= add_person(env, person, erasure_of(&mut erasures, &agent), result)?;
            }
        }
    }
    let dependents = add_dependents(env, &mut erasures, person.as_ref(), result)?;
    let erased = keys_of(&erasures);
    for name in &named {
        let has_heartbeat = dependents.iter().any(|(_, key)| heartbeat_base(key) == Some(&name.1));
        let is_open = unfinished.iter().any(|erasure| erasure.keys.contains(&name.1));
        require_something(env, name, &erased, has_heartbeat || is_open, result)?;
    }
    result.left.retain(|left| !erased.contains(&(left.agent_id.clone(), SessionKey::new(&left.key))));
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
    result.add_cron_jobs(env, &planned, &person.as_ref().map(senders).unwrap_or_default())?;
    match person {
        Some(person) if !is_known && result.cron_jobs.is_empty() => {
            let others = describe_unjudged(&result.unjudged).map_or_else(String::new, |others| format!(". {others}"));
            Err(Error::usage(format!("nothing was erased: {}{others}", person.describe_unknown())))
        }
        _ => Ok(planned),
    }
}

fn blank(agent: &AgentId) -> Erasure {
    Erasure { agent: agent.clone(), reason: ASKED_FOR.into(), ..Erasure::default() }
}

fn erasure_of<'a>(erasures: &'a mut IndexMap<AgentId, Erasure>, agent: &AgentId) -> &'a mut Erasure {
    erasures.entry(agent.clone()).or_insert_with(|| blank(agent))
}

fn keys_of(erasures: &IndexMap<AgentId, Erasure>) -> BTreeSet<AgentKey> {
    erasures.iter().flat_map(|(agent, erasure)| erasure.keys.iter().map(|key| (agent.clone(), key.clone()))).collect()
}

/// Returns the sub-agents and heartbeat sessions that it has added.
fn add_dependents(
    env: Env,
    erasures: &mut IndexMap<AgentId, Erasure>,
    person: Option<&Person>,
    result: &mut Erase,
) -> Result<BTreeSet<AgentKey>> {
    let Some(store) = erasures.keys().next().map(|agent| env.directory.layout.store(agent)) else {
        return Ok(BTreeSet::new());
    };
    let found = env.catalog(&store).dependents(&keys_of(erasures), person)?;
    for (agent, key) in &found.own {
        erasure_of(erasures, agent).keys.push(key.clone());
    }
    for (agent, key) in found.shared {
        result.add_left(&agent, key.into(), OTHERS_HAVE_WRITTEN);
    }
    for problem in found.problems {
        let what = format!("a store that could not be searched for their sub-agents: {problem}");
        result.add_remainder(env.directory.paths.state.join("agents"), &what, None);
    }
    Ok(found.own)
}

/// Fails unless a key that the operator named has something to erase, and names the keys to which it was moved.
/// `is_known` if it has something that is neither in the store nor in the spool.
fn require_something(
    env: Env,
    name: &AgentKey,
    erased: &BTreeSet<AgentKey>,
    is_known: bool,
    result: &mut Erase,
) -> Result<()> {
    let ((agent, key), layout) = (name, &env.directory.layout);
    let has_text =
        |(agent, key): &AgentKey| env.catalog(&layout.store(agent)).transcripts().map(|all| all.has_key(key));
    let mut heirs = BTreeSet::new();
    for moved in env.journal.moved()? {
        if moved.from == *name && !erased.contains(&moved.to) && has_text(&moved.to)? {
            heirs.insert(moved.to);
        }
    }
    let mut alone = Erasure { keys: vec![key.clone()], ..blank(agent) };
    // Its history is all that leads from the new key to what was left under this one.
    if !heirs.is_empty() && !has_text(name)? && find::spooled(env, &alone)?.marked.is_empty() {
        let heirs: Vec<_> = heirs.iter().map(|(_, key)| for_shell(key.as_str())).collect();
        return Err(Error::usage(format!(
            "nothing was erased: {key} was moved, and its text is now under {}; see what goes with \
             `sessionwarden erase {} --dry-run`",
            heirs.join(" and "),
            heirs.join(" ")
        )));
    }
    for (agent, heir) in heirs {
        result.add_left(&agent, heir.into(), "it has the conversations that were moved from an erased key");
    }
    find::add_traces(env, &layout.store(agent), &mut alone)?;
    if !is_known && is_empty(env, &alone)? {
        return Err(Error::usage(format!(
            "there is nothing of {key}, so nothing was erased; `sessionwarden sessions --all-agents` lists the keys"
        )));
    }
    Ok(())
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
    result.unjudged.extend(env.catalog(&store).unjudged(&found)?);
    erasure.senders = senders(person);
    erasure.peers.extend(erasure.senders.iter().map(|(_, id)| id.clone()));
    let is_known = !found.is_empty() || !find::spooled(env, erasure)?.marked.is_empty();
    let shared = found.shared.into_iter().filter(|key| !erasure.keys.contains(key)).map(String::from);
    for key in shared.chain(found.shared_without_key.into_iter().map(|transcript| transcript.session_id.into())) {
        result.add_left(&store.agent, key, OTHERS_HAVE_WRITTEN);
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
