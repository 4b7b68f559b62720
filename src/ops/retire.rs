//! `archive` and `delete`: take named sessions out of the way now. `restore` undoes either.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::apply::Env;
use crate::base::{Error, ErrorKind, Result};
use crate::config::StorePaths;
use crate::journal::Outcome;
use crate::model::{AgentId, SessionKey};
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::plan::Retirement;
pub use crate::policy::rules::Disposal;
use crate::policy::step::TranscriptUsers;

pub struct Request {
    pub disposal: Disposal,
    /// With or without `agent:<id>:`.
    pub keys: Vec<String>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retired {
    pub dry_run: bool,
    pub sessions: Vec<RetiredSession>,
    #[serde(skip)]
    pub can_be_undone: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RetiredSession {
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub done: bool,
    /// Why not.
    pub reason: Option<String>,
    /// The same command may succeed later.
    #[serde(skip)]
    may_pass: bool,
}

impl Retired {
    pub fn outcome(&self) -> Outcome {
        if self.sessions.iter().all(|session| session.done) {
            Outcome::Done
        } else if self.sessions.iter().any(|session| session.done) {
            Outcome::Partial
        } else if self.sessions.iter().all(|session| session.may_pass) {
            Outcome::Waiting
        } else {
            Outcome::Failed
        }
    }
}

/// The sessions of one store, and which of them were named.
struct Named {
    store: StorePaths,
    sessions: Vec<Session>,
    positions: Vec<usize>,
}

pub fn retire(runner: &Runner, request: &Request) -> Result<Retired> {
    runner.run(request.disposal.into(), request.dry_run, &[], |pass| {
        // One unknown key changes nothing, so all are looked up first.
        let mut by_agent: IndexMap<AgentId, Named> = IndexMap::new();
        let located: Vec<Located> = request.keys.iter().map(|typed| locate(pass, typed)).collect::<Result<_>>()?;
        located.iter().try_for_each(|named| pass.env.finish_operations_on(&named.store.agent, &named.key))?;
        for Located { store, key } in located {
            let named = match by_agent.entry(store.agent.clone()) {
                indexmap::map::Entry::Occupied(known) => known.into_mut(),
                indexmap::map::Entry::Vacant(slot) => {
                    let sessions = match request.disposal {
                        Disposal::Delete => pass.env.catalog(&store).sessions_to_name()?,
                        _ => pass.env.catalog(&store).sessions()?.sessions,
                    };
                    slot.insert(Named { store, sessions, positions: Vec::new() })
                }
            };
            let found = named.sessions.binary_search_by(|session| session.key.cmp(&key));
            let position = found.map_err(|_| no_such_session(&key).into_usage())?;
            if !named.positions.contains(&position) {
                named.positions.push(position);
            }
        }
        let sessions = by_agent.values().flat_map(|named| retire_named(pass.env, named, request.disposal));
        let can_be_undone = !by_agent.values().any(|named| pass.env.catalog(&named.store).is_in_postgres());
        Ok(Retired { dry_run: request.dry_run, sessions: sessions.collect(), can_be_undone })
    })
}

fn retire_named(env: Env, named: &Named, disposal: Disposal) -> Vec<RetiredSession> {
    let (store, settings, users) = (&named.store, &env.directory.settings, TranscriptUsers::of(&named.sessions));
    let retirement = Retirement {
        disposal,
        agent: &store.agent,
        users: &users,
        settings,
        capabilities: env.capabilities(),
        has_plugin: env.can(Ability::Archive),
        now: env.now(),
    };
    let retire_one = |session| match retirement.step(session) {
        Ok(None) => Ok(()),
        Ok(Some(step)) => match env.obstacle_to_changes(store) {
            // A dry run's applier would not refuse.
            Some(refusal) => Err(refusal.into()),
            None => env.applier(store)?.apply_one(step)?.into_result(),
        },
        Err(spared) if spared.is_passing() => Err(Error::try_later(spared.describe(settings))),
        Err(spared) => Err(Error::failed(spared.describe(settings))),
    };
    let outcome = |&position: &usize| {
        let session = &named.sessions[position];
        let error = retire_one(session).err();
        RetiredSession {
            agent_id: store.agent.clone(),
            key: session.key.clone(),
            done: error.is_none(),
            may_pass: error.as_ref().is_some_and(|error| error.kind == ErrorKind::TryLater),
            reason: error.map(|error| error.to_string()),
        }
    };
    named.positions.iter().map(outcome).collect()
}
