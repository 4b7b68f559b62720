//! `archive` and `delete`: take named sessions out of the way now. `restore` undoes either.

use indexmap::{IndexMap, IndexSet};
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

/// For more keys than this, comparing the store's indexes once costs less than checking each key's rows.
const MOST_CHECKED_BY_KEY: usize = 100;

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

/// The named sessions of one store.
struct Named {
    store: StorePaths,
    /// In the order in which they were typed.
    sessions: Vec<Session>,
    /// Those that may name one of their transcripts, where a deletion has to know.
    users: Vec<Session>,
}

impl Named {
    fn find(env: Env, store: StorePaths, keys: &IndexSet<SessionKey>, disposal: Disposal) -> Result<Self> {
        let (catalog, wanted) = (env.catalog(&store), Vec::from_iter(keys));
        let mut sessions = match disposal {
            Disposal::Delete => catalog.sessions_to_name(&wanted)?,
            _ => catalog.sessions_of(&wanted)?,
        };
        if let Some(key) = keys.iter().find(|key| sessions.binary_search_by(|it| it.key.cmp(key)).is_err()) {
            return catalog.confirm_absence().and(Err(no_such_session(key).into_usage()));
        }
        sessions.sort_by_cached_key(|session| keys.get_index_of(&session.key));
        let mut users = Vec::new();
        if disposal == Disposal::Delete && !catalog.is_in_postgres() {
            if keys.len() <= MOST_CHECKED_BY_KEY {
                keys.iter().try_for_each(|key| catalog.check_rows_of(key))?;
            }
            // A running gateway looks for itself.
            if !env.directory.gateway.running {
                users = catalog.sessions_naming_transcripts_of(&wanted)?;
            }
        }
        Ok(Self { store, sessions, users })
    }
}

pub fn retire(runner: &Runner, request: &Request) -> Result<Retired> {
    runner.run(request.disposal.into(), request.dry_run, &[], |pass| {
        let located: Vec<Located> = request.keys.iter().map(|typed| locate(pass, typed)).collect::<Result<_>>()?;
        located.iter().try_for_each(|named| pass.env.finish_operations_on(&named.store.agent, &named.key))?;
        let mut by_agent: IndexMap<AgentId, (StorePaths, IndexSet<SessionKey>)> = IndexMap::new();
        for Located { store, key } in located {
            by_agent.entry(store.agent.clone()).or_insert_with(|| (store, IndexSet::new())).1.insert(key);
        }
        // One unknown key changes nothing, so all are looked up first.
        let find = |(store, keys)| Named::find(pass.env, store, &keys, request.disposal);
        let named: Vec<Named> = by_agent.into_values().map(find).collect::<Result<_>>()?;
        let sessions = named.iter().flat_map(|named| retire_named(pass.env, named, request.disposal));
        let can_be_undone = !named.iter().any(|named| pass.env.catalog(&named.store).is_in_postgres());
        Ok(Retired { dry_run: request.dry_run, sessions: sessions.collect(), can_be_undone })
    })
}

fn retire_named(env: Env, named: &Named, disposal: Disposal) -> Vec<RetiredSession> {
    let (store, settings, users) = (&named.store, &env.directory.settings, TranscriptUsers::of(&named.users));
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
    let outcome = |session| {
        let error = retire_one(session).err();
        RetiredSession {
            agent_id: store.agent.clone(),
            key: session.key.clone(),
            done: error.is_none(),
            may_pass: error.as_ref().is_some_and(|error| error.kind == ErrorKind::TryLater),
            reason: error.map(|error| error.to_string()),
        }
    };
    named.sessions.iter().map(outcome).collect()
}
