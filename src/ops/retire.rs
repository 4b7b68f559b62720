//! `archive` and `delete`: take named sessions out of the way now. `restore` undoes either.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::apply::{ArchivedAhead, Env};
use crate::base::{Error, ErrorKind, Result};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Outcome};
use crate::model::{AgentId, SessionKey};
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::plan::Retirement;
pub use crate::policy::rules::Disposal;
use crate::policy::step::{Step, TranscriptUsers};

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

impl RetiredSession {
    fn new(agent: &AgentId, key: &SessionKey, error: Option<Error>) -> Self {
        Self {
            agent_id: agent.clone(),
            key: key.clone(),
            done: error.is_none(),
            may_pass: error.as_ref().is_some_and(|error| error.kind == ErrorKind::TryLater),
            reason: error.map(|error| error.to_string()),
        }
    }
}

impl Retired {
    pub fn outcome(&self) -> Outcome {
        Outcome::of_each(self.sessions.iter().map(|it| (it.done, it.may_pass)), false)
    }
}

/// The named sessions of one store.
struct Named {
    store: StorePaths,
    /// In the order in which they were typed.
    sessions: Vec<Session>,
    /// Those that may name one of their transcripts, where a deletion has to know.
    users: Vec<Session>,
    /// Keys that the worker has deleted already. They count as done, so that a command that was cut short can be repeated.
    deleted: Vec<SessionKey>,
}

impl Named {
    fn find(env: Env, store: StorePaths, keys: &IndexSet<SessionKey>, disposal: Disposal) -> Result<Self> {
        let (catalog, wanted) = (env.catalog(&store), Vec::from_iter(keys));
        let mut sessions = match disposal {
            Disposal::Delete => catalog.sessions_to_name(&wanted)?,
            _ => catalog.sessions_of(&wanted)?,
        };
        let mut deleted = Vec::new();
        for key in keys.iter().filter(|key| sessions.binary_search_by(|it| it.key.cmp(key)).is_err()) {
            if deleted.is_empty() {
                catalog.confirm_absence()?;
            }
            let last_change = env.journal.history(Some(&store.agent), Some(key), Some(1))?.pop();
            if disposal != Disposal::Delete || last_change.is_none_or(|it| it.record.change_kind != ChangeKind::Delete)
            {
                return Err(no_such_session(key).into_usage());
            }
            deleted.push(key.clone());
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
        Ok(Self { store, sessions, users, deleted })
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
        if let Some(key) = named.iter().flat_map(|named| &named.deleted).next()
            && named.iter().all(|named| named.sessions.is_empty())
        {
            return Err(no_such_session(key).into_usage());
        }
        let sessions = retire_all(pass.env, &named, request.disposal)?;
        let can_be_undone = !named.iter().any(|named| pass.env.catalog(&named.store).is_in_postgres());
        Ok(Retired { dry_run: request.dry_run, sessions, can_be_undone })
    })
}

/// `None` if there is nothing to do.
type Planned<'a> = Result<Option<Step<'a>>>;

fn retire_all(env: Env, all: &[Named], disposal: Disposal) -> Result<Vec<RetiredSession>> {
    let users = Vec::from_iter(all.iter().map(|named| TranscriptUsers::of(&named.users)));
    let plans = Vec::from_iter(all.iter().zip(&users).map(|(named, users)| plan(env, named, users, disposal)));
    let steps = Vec::from_iter(plans.iter().map(|plan| Vec::from_iter(plan.iter().flatten().flatten().copied())));
    let mut deletions = env.expect_deletions(&steps.concat());
    let archive_ahead = |(named, steps): (&Named, &Vec<Step>)| env.archive_ahead(&named.store, steps);
    let ahead: Vec<ArchivedAhead> = all.iter().zip(&steps).map(archive_ahead).collect::<Result<_>>()?;

    let mut retired = Vec::new();
    for ((Named { store, sessions, deleted, .. }, plan), ahead) in all.iter().zip(plans).zip(ahead) {
        retired.extend(deleted.iter().map(|key| RetiredSession::new(&store.agent, key, None)));
        for (session, planned) in sessions.iter().zip(plan) {
            let result = planned.and_then(|step| {
                let Some(step) = step else { return Ok(()) };
                let result = apply(env, store, ahead.step(step));
                deletions.advance(result.is_ok());
                result
            });
            retired.push(RetiredSession::new(&store.agent, &session.key, result.err()));
        }
    }
    Ok(retired)
}

fn plan<'a>(env: Env<'a>, named: &'a Named, users: &'a TranscriptUsers<'a>, disposal: Disposal) -> Vec<Planned<'a>> {
    let settings = &env.directory.settings;
    let retirement = Retirement {
        disposal,
        agent: &named.store.agent,
        users,
        settings,
        capabilities: env.capabilities(),
        has_plugin: env.can(Ability::Archive),
        now: env.now(),
    };
    let planned = |session| match retirement.step(session) {
        Ok(step) => Ok(step),
        Err(spared) if spared.is_passing() => Err(Error::try_later(spared.describe(settings))),
        Err(spared) => Err(Error::failed(spared.describe(settings))),
    };
    named.sessions.iter().map(planned).collect()
}

fn apply(env: Env, store: &StorePaths, step: Step) -> Result<()> {
    match env.obstacle_to_changes(store) {
        // A dry run's applier would not refuse.
        Some(refusal) => Err(refusal.into()),
        None => env.applier(store)?.apply_one(step)?.into_result(),
    }
}
