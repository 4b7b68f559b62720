//! Which sessions, transcripts and files the keys or the person that `erase` is given stand for.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use indexmap::IndexMap;

use super::{Erase, Request};
use crate::apply::Env;
use crate::apply::erase::{find, spooled};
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
    let bases = dependents.iter().filter_map(|(_, key)| heartbeat_base(key));
    let known = unfinished.iter().flat_map(|erasure| &erasure.keys).map(SessionKey::as_str).chain(bases).collect();
    require_something(env, &named, &erased, &known, result)?;
    result.left.retain(|left| !erased.contains(&(left.agent_id.clone(), SessionKey::new(&left.key))));
    let mut planned = Vec::new();
    for mut erasure in erasures.into_values() {
        erasure.keys.sort();
        erasure.keys.dedup();
        find::add_traces(pass.env, &pass.env.directory.layout.store(&erasure.agent), &mut erasure)?;
        // A move or a deletion can leave no more of a person than their address.
        let has_address = match pass.env.read(&pass.env.directory.layout.store(&erasure.agent))? {
            Some(store) if erasure.keys.is_empty() => store.has_unused_address(&erasure.peers)?,
            _ => false,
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

/// Fails unless each key that the operator named has something to erase, and names the keys to which they were moved.
/// The `known` keys have something that is neither in the store nor in the spool.
fn require_something(
    env: Env,
    named: &[AgentKey],
    erased: &BTreeSet<AgentKey>,
    known: &HashSet<&str>,
    result: &mut Erase,
) -> Result<()> {
    let mut moved_to: BTreeMap<&AgentKey, BTreeSet<AgentKey>> =
        named.iter().map(|name| (name, BTreeSet::new())).collect();
    for moved in env.journal.moved()?.into_iter().filter(|moved| !erased.contains(&moved.to)) {
        if let Some(heirs) = moved_to.get_mut(&moved.from) {
            heirs.insert(moved.to);
        }
    }
    let Traces { with_text, with_history } = Traces::of(env, named.iter().chain(moved_to.values().flatten()))?;
    for name @ (agent, key) in named {
        let heirs: Vec<_> = moved_to[&name].iter().filter(|heir| with_text.contains(*heir)).collect();
        let mut alone = Erasure { keys: vec![key.clone()], ..blank(agent) };
        // Its history is all that leads from the new key to what was left under this one.
        if !heirs.is_empty() && !with_text.contains(name) && spooled::find(env, &alone)?.marked.is_empty() {
            let heirs: Vec<_> = heirs.iter().map(|(_, key)| for_shell(key.as_str())).collect();
            return Err(Error::usage(format!(
                "nothing was erased: {key} was moved, and its text is now under {}; see what goes with \
                 `sessionwarden erase {} --dry-run`",
                heirs.join(" and "),
                heirs.join(" ")
            )));
        }
        for (agent, heir) in heirs {
            result.add_left(agent, heir.to_string(), "it has the conversations that were moved from an erased key");
        }
        if known.contains(key.as_str()) || with_text.contains(name) || with_history.contains(name) {
            continue;
        }
        find::add_traces(env, &env.directory.layout.store(agent), &mut alone)?;
        if is_empty(env, &alone)? {
            return Err(Error::usage(format!(
                "there is nothing of {key}, so nothing was erased; `sessionwarden sessions --all-agents` lists the keys"
            )));
        }
    }
    Ok(())
}

/// Which of some keys have something in the two usual places. It takes one look for all of an agent's.
#[derive(Default)]
struct Traces<'a> {
    with_text: HashSet<&'a AgentKey>,
    with_history: HashSet<&'a AgentKey>,
}

impl<'a> Traces<'a> {
    fn of(env: Env, names: impl Iterator<Item = &'a AgentKey>) -> Result<Self> {
        let (names, mut traces) = (Vec::from_iter(BTreeSet::from_iter(names)), Self::default());
        for of_agent in names.chunk_by(|a, b| a.0 == b.0) {
            let (agent, keys) = (&of_agent[0].0, Vec::from_iter(of_agent.iter().map(|(_, key)| key)));
            let transcripts = env.catalog(&env.directory.layout.store(agent)).transcripts_of(&keys)?;
            let recorded = env.journal.transcripts_in_history(agent, &keys)?;
            let recorded: HashSet<_> = recorded.iter().map(|row| &row.key).collect();
            traces.with_text.extend(of_agent.iter().copied().filter(|(_, key)| transcripts.has_key(key)));
            traces.with_history.extend(of_agent.iter().copied().filter(|(_, key)| recorded.contains(key)));
        }
        Ok(traces)
    }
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
        && spooled::find(env, erasure)?.marked.is_empty())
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
    let is_known = !found.is_empty() || !spooled::find(env, erasure)?.marked.is_empty();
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
