//! `daily-reset` and `idle-sweep`. They differ only in which stale sessions are theirs.

use std::slice;

use super::{Count, Pass, Report};
use crate::apply::{Applied, Env};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::model::SessionKey;
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::plan::{self, Trigger, Waiting};
use crate::policy::schedule::Schedule;

/// So many due sessions are in memory at a time, which takes under 2 MiB.
const DUE_AT_ONCE: usize = 2000;

pub fn daily_reset(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    run(pass.env, store, Trigger::Daily, report)
}

pub fn idle_sweep(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    run(pass.env, store, Trigger::Idle, report)
}

/// Lends `decide` the store's schedule. The snapshot behind it ends before anything is changed.
pub fn with_schedule<'a, T>(
    env: Env<'a>,
    store: &StorePaths,
    decide: impl FnOnce(&Schedule<'a, '_>) -> T,
) -> Result<T> {
    let catalog = env.catalog(store);
    let tails = catalog.tails()?;
    let tail = |session: &Session| tails.of(session);
    Ok(decide(&Schedule {
        settings: &env.directory.settings,
        capabilities: env.capabilities(),
        now: env.now(),
        tail: &tail,
        method: &|| env.method(Ability::Reset),
    }))
}

/// The sessions whose reset is due, or waits for something that passes.
#[derive(Default)]
struct Due {
    first: Vec<Session>,
    /// Beyond [`DUE_AT_ONCE`].
    later: Vec<SessionKey>,
}

fn run(env: Env, store: &StorePaths, trigger: Trigger, report: &mut Report) -> Result<()> {
    let mut left_to_gateway = 0;
    let Due { first, later } = find_due(env, store, trigger, &mut left_to_gateway, report)?;
    let mut goes_on = reset(env, store, trigger, &first, &mut left_to_gateway, report)?;
    drop(first);
    for keys in later.chunks(DUE_AT_ONCE) {
        if !goes_on {
            break;
        }
        // Whatever befalls these, the job has done a part.
        report.any_success = true;
        let sessions = env.catalog(store).sessions_of(&Vec::from_iter(keys))?;
        goes_on = reset(env, store, trigger, &sessions, &mut left_to_gateway, report)?;
    }
    if left_to_gateway > 0 && env.directory.settings.live.resets {
        let due = format!("agent {}: {}", store.agent, count(left_to_gateway, "due reset"));
        env.report_left_undone(Ability::Reset, left_to_gateway, &due, report);
    }
    Ok(())
}

/// In key order. What there is to say of the other sessions goes into `left_to_gateway` and `report`.
fn find_due(
    env: Env,
    store: &StorePaths,
    trigger: Trigger,
    left_to_gateway: &mut usize,
    report: &mut Report,
) -> Result<Due> {
    let (catalog, mut due, mut with_wrong_time) = (env.catalog(store), Due::default(), Vec::new());
    with_schedule(env, store, |schedule| {
        catalog.each_session(|session| {
            with_wrong_time.extend(session.wrong_time.map(|_| session.clone()));
            let plan = plan::scheduled_resets(slice::from_ref(&session), trigger, schedule);
            if plan.steps.is_empty() && plan.waiting.is_empty() {
                report.due(plan.next_due);
                *left_to_gateway += plan.left_to_gateway;
            } else if due.first.len() < DUE_AT_ONCE {
                due.first.push(session);
            } else {
                due.later.push(session.key);
            }
            Ok(())
        })
    })??;
    env.remember(|_| catalog.note_wrong_times(&with_wrong_time))?;
    due.first.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    due.later.sort_unstable();
    Ok(due)
}

/// False if an error or the time budget has cut it short.
fn reset(
    env: Env,
    store: &StorePaths,
    trigger: Trigger,
    sessions: &[Session],
    left_to_gateway: &mut usize,
    report: &mut Report,
) -> Result<bool> {
    if sessions.is_empty() {
        return Ok(true);
    }
    let (agent, settings) = (&store.agent, &env.directory.settings);
    let mut plan = with_schedule(env, store, |schedule| plan::scheduled_resets(sessions, trigger, schedule))?;
    *left_to_gateway += plan.left_to_gateway;
    report.due(plan.next_due);
    for Waiting { key, delay } in plan.waiting {
        report.count(Count::Waiting, 1);
        env.list(report, agent, key, "wait", || delay.describe(settings).to_owned());
    }
    if plan.steps.is_empty() {
        return Ok(true);
    }
    let results = env.carry_out(store, &mut plan.steps, report)?;
    report.count(Count::Reset, results.iter().filter(|applied| **applied == Applied::Done).count());
    Ok(results.len() == plan.steps.len())
}
