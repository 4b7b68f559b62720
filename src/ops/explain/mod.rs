//! `explain`: what will happen to each session, when and why. It asks the policy as the jobs do.

mod basis;
mod budgets;
mod retention;
mod rules;
mod text;
mod worker;

use std::cell::LazyCell;
use std::collections::HashMap;

use serde::Serialize;

use basis::Basis;
pub use budgets::SessionBudget;
pub use retention::{GatewayRemoval, NextRetention};
pub use rules::NextRuleReset;
pub use text::NextTextErasure;
use worker::Worker;

use super::budgets::Standing;
use super::{Located, Runner, chosen_stores, locate, no_such_session};
use crate::apply::NoPermit;
use crate::apply::erase::aging::Review;
use crate::apply::erase::{conversations, grace};
use crate::apply::lock;
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::jobs::resets::with_schedule;
use crate::jobs::{self, Pass};
use crate::model::key::Kind;
use crate::model::units::show_relative;
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::live::Ability;
use crate::policy::reset::{self, ResetType};
use crate::policy::rule_resets::RuleResets;
use crate::policy::schedule::{self, Delay, Timing};
use crate::policy::{Actor, Session, Settings};

const SESSIONS_AT_ONCE: usize = 5000;

pub struct Request {
    /// With or without `agent:<id>:`. None stands for every session.
    pub keys: Vec<String>,
    pub all_agents: bool,
}

#[derive(Debug)]
pub struct Explained {
    /// Why some agents' sessions are missing.
    pub problems: Vec<Error>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub key: SessionKey,
    pub agent_id: AgentId,
    pub kind: Kind,
    #[serde(skip)]
    pub last_active_at: Option<Timestamp>,
    pub reset: NextReset,
    /// `None` if no entry of `reset.rules` selects the session.
    pub reset_rule: Option<NextRuleReset>,
    pub retention: NextRetention,
    /// `None` if no entry of `retention.text` selects the session.
    pub text: Option<NextTextErasure>,
    /// Those that cover the session.
    pub budgets: Vec<SessionBudget>,
    /// Without one, nothing that is the worker's to do happens before the next `--run-once`.
    pub worker_running: bool,
    /// Why the worker can make none of these changes until the gateway runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NextReset {
    #[serde(rename = "type")]
    pub reset_type: ResetType,
    pub mode: reset::Mode,
    pub at_hour: u8,
    pub idle_minutes: Option<u32>,
    pub fresh: bool,
    pub reason: reset::Reason,
    pub due_at: Option<Timestamp>,
    pub source: Option<String>,
    pub held_by: Option<Delay>,
    pub by: Option<Actor>,
    pub detail: String,
}

/// Every session of the store if `keys` is empty.
struct WantedSessions {
    store: StorePaths,
    keys: Vec<SessionKey>,
}

/// Gives `take` one session at a time.
pub fn explain(
    runner: &Runner,
    request: &Request,
    mut take: impl FnMut(Explanation) -> Result<()>,
) -> Result<Explained> {
    runner.read("explain", |pass| {
        let wanted = wanted(pass, request)?;
        let standing = Standing::read(runner, pass)?;
        let mut all = Explained { problems: Vec::new() };
        for WantedSessions { store, keys } in &wanted {
            match explain_store(pass, store, keys, &standing, &mut take) {
                Ok(()) => {}
                Err(error) if request.all_agents && wanted.len() > 1 => all.problems.push(error),
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    })
}

fn wanted(pass: Pass, request: &Request) -> Result<Vec<WantedSessions>> {
    if request.keys.is_empty() {
        let stores = chosen_stores(pass, request.all_agents)?;
        return Ok(stores.into_iter().map(|store| WantedSessions { store, keys: Vec::new() }).collect());
    }
    let mut wanted: Vec<WantedSessions> = Vec::new();
    for typed in &request.keys {
        let Located { store, key } = locate(pass, typed)?;
        match wanted.iter_mut().find(|known| known.store == store) {
            Some(known) => known.keys.push(key),
            None => wanted.push(WantedSessions { store, keys: vec![key] }),
        }
    }
    Ok(wanted)
}

fn explain_store(
    pass: Pass,
    store: &StorePaths,
    keys: &[SessionKey],
    standing: &Standing,
    take: &mut impl FnMut(Explanation) -> Result<()>,
) -> Result<()> {
    let env = pass.env;
    let (settings, now) = (&env.directory.settings, env.now());
    let keys = Vec::from_iter(keys);
    let (basis, only) = (Basis::read(pass, store, &keys)?, Some(&keys[..]).filter(|keys| !keys.is_empty()));
    let Basis { sessions, decisions, endings } = &basis;
    let position = |key: &&SessionKey| basis.position(key).ok_or_else(|| not_there(pass, store, sessions, key));
    let positions: Vec<usize> = match only {
        Some(keys) => keys.iter().map(position).collect::<Result<_>>()?,
        None => (0..sessions.len()).collect(),
    };
    let (holds, has_plugin) =
        (jobs::holds::policy(env, &store.agent), LazyCell::new(|| env.can(Ability::Hold) && env.can(Ability::Archive)));
    let last_changes =
        if settings.reset_rules.is_empty() { HashMap::new() } else { env.journal.last_changes(&store.agent, only)? };
    let obstacle = env.obstacle_to_changes(store).filter(NoPermit::is_lasting).map(|refusal| refusal.to_string());
    let worker = Worker { is_running: lock::is_daemon_running(&env.directory.paths) };
    let (catalog, review) = (env.catalog(store), Review::new(env, store, sessions, &[])?);
    let list_transcripts = || only.map_or_else(|| catalog.transcripts(), |keys| catalog.transcripts_of(keys));
    let transcripts = (!settings.text_rules.is_empty()).then(list_transcripts).transpose()?;
    let no_erasure = transcripts.as_ref().and_then(|_| conversations::reach(env, store).err());
    let mut take_with_text = |explanation: Explanation| {
        let Some(all) = &transcripts else { return take(explanation) };
        let judged = review.judge(catalog.holding_of(all, &explanation.key)?)?;
        take(Explanation {
            text: NextTextErasure::of(&judged, no_erasure.as_ref(), worker, settings, now),
            ..explanation
        })
    };
    // A pager can hold the output for hours, so no snapshot is open while `take` runs.
    let explain_some = |positions: &[usize]| {
        with_schedule(env, store, |schedule| {
            let rules = &RuleResets { schedule, agent: &store.agent, last_changes: &last_changes };
            let explain = |position: usize| {
                let (session, decision) = (&sessions[position], &decisions[position]);
                let (reset, outlook) =
                    (schedule.forecast(session), holds.outlook(session, decision, now, &|| *has_plugin));
                let actor = schedule.actor(session, reset.timing);
                Explanation {
                    key: session.key.clone(),
                    agent_id: store.agent.clone(),
                    kind: session.kind(),
                    last_active_at: session.updated_at(),
                    reset: NextReset::of(
                        reset,
                        actor.map(|actor| if obstacle.is_some() { Actor::Gateway } else { actor }),
                        worker,
                        settings,
                        now,
                    ),
                    reset_rule: NextRuleReset::of(rules, session, &endings[position], worker),
                    retention: NextRetention::of(session, decision, &outlook, worker, settings, now),
                    text: None,
                    budgets: budgets::budgets_of((&store.agent, session), standing, worker, settings, now),
                    worker_running: worker.is_running,
                    obstacle: obstacle.clone(),
                }
            };
            positions.iter().copied().map(explain).collect::<Vec<_>>()
        })
    };
    positions
        .chunks(SESSIONS_AT_ONCE)
        .try_for_each(|some| explain_some(some)?.into_iter().try_for_each(&mut take_with_text))
}

/// A session that a rule has deleted still has something ahead of it.
fn not_there(pass: Pass, store: &StorePaths, sessions: &[Session], key: &SessionKey) -> Error {
    let (settings, now) = (&pass.env.directory.settings, pass.env.now());
    let waiting = grace::waiting(pass.env, &store.agent, sessions).unwrap_or_default();
    match waiting.iter().rev().filter(|it| it.key == *key).find_map(|it| Some((it.rule?, it.due_at))) {
        Some((rule, due_at)) => Error::failed(format!(
            "{key} is deleted, and is erased for good from {} on: {}; until then `sessionwarden restore` brings it back",
            when(due_at.max(now), settings, now),
            settings.retention_rules[rule].describe()
        )),
        None => no_such_session(key),
    }
}

fn when(at: Timestamp, settings: &Settings, now: Timestamp) -> String {
    format!("{} {} ({})", settings.zone.show(at), settings.zone.name, show_relative(at, now))
}

impl NextReset {
    fn of(
        decision: schedule::Decision,
        by: Option<Actor>,
        worker: Worker,
        settings: &Settings,
        now: Timestamp,
    ) -> Self {
        let schedule::Decision { verdict, timing } = decision;
        let why = verdict.describe(verdict.reason, settings);
        let who = match by {
            Some(Actor::Gateway) => "The gateway does it, when the next message comes.",
            _ if worker.is_running => "The worker does it.",
            _ => "No worker is running, so the gateway does it when the next message comes.",
        };
        let detail = match timing {
            Timing::Fresh(Some(due)) => format!("Next at {}: {why}. {who}", when(due, settings, now)),
            Timing::Fresh(None) => format!("Never: {why}."),
            Timing::Due(reason) => format!("Due now: {}. {who}", verdict.describe(reason, settings)),
            Timing::Delayed(delay, Some(until)) => {
                let until = when(until, settings, now);
                format!("Due, since {why}; but it waits until {until}, because {}. {who}", delay.describe(settings))
            }
            Timing::Delayed(delay, None) if delay.is_passing() => {
                format!("Due, since {why}; but it waits, because {}. {who}", delay.describe(settings))
            }
            Timing::Delayed(delay, None) => format!("None scheduled: {}.", delay.describe(settings)),
        };
        Self {
            reset_type: verdict.reset_type,
            mode: verdict.policy.mode,
            at_hour: verdict.policy.at_hour,
            idle_minutes: verdict.policy.idle_minutes,
            fresh: verdict.is_fresh(),
            reason: verdict.reason,
            due_at: verdict.due_at(settings),
            source: verdict.policy.source.map(str::to_owned),
            held_by: if let Timing::Delayed(delay, _) = timing { Some(delay) } else { None },
            by,
            detail,
        }
    }
}
