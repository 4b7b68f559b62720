//! `daily-reset` and `idle-sweep`. They differ only in which stale sessions are theirs.

use super::{Count, Pass, Report};
use crate::apply::{Applied, Env};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::plan::{self, Trigger, Waiting};
use crate::policy::schedule::Schedule;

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

fn run(env: Env, store: &StorePaths, trigger: Trigger, report: &mut Report) -> Result<()> {
    let (agent, settings, catalog) = (&store.agent, &env.directory.settings, env.catalog(store));
    let sessions = catalog.sessions()?.sessions;
    env.remember(|_| catalog.note_wrong_times(&sessions))?;
    let mut plan = with_schedule(env, store, |schedule| plan::scheduled_resets(&sessions, trigger, schedule))?;
    report.due(plan.next_due);
    for Waiting { key, delay } in plan.waiting {
        report.count(Count::Waiting, 1);
        env.list(report, agent, key, "wait", || delay.describe(settings).to_owned());
    }
    if plan.left_to_gateway > 0 && settings.live.resets {
        let due = format!("agent {agent}: {}", count(plan.left_to_gateway, "due reset"));
        env.report_left_undone(Ability::Reset, plan.left_to_gateway, &due, report);
    }
    if !plan.steps.is_empty() {
        let results = env.carry_out(store, &mut plan.steps, report)?;
        report.count(Count::Reset, results.iter().filter(|applied| **applied == Applied::Done).count());
    }
    Ok(())
}
