//! `rule-reset`: resets the sessions that have passed a limit in `reset.rules`.

use std::collections::HashMap;

use super::resets::with_schedule;
use super::{Count, Pass, Report};
use crate::apply::{Applied, Env};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::policy::ending::Ending;
use crate::policy::live::Ability;
use crate::policy::rule_resets::{Cause, Outlook, RuleResets, Wait};
use crate::policy::schedule::Delay;
use crate::policy::step::{Change, Reason, Step};
use crate::policy::{Session, Settings};

fn counts_failed_turns(settings: &Settings) -> bool {
    settings.reset_rules.iter().any(|rule| rule.cause() == Cause::FailedTurns)
}

/// One for each of `sessions`. Unless some rule counts failed turns, they matter only to the quiet period, and only the
/// transcripts of sessions within it are read.
pub fn endings(pass: Pass, store: &StorePaths, sessions: &[Session]) -> Result<Vec<Ending>> {
    let (settings, catalog) = (&pass.env.directory.settings, pass.env.catalog(store));
    if counts_failed_turns(settings) {
        return catalog.endings(sessions);
    }
    let (mut endings, quiet_since) = (vec![Ending::default(); sessions.len()], pass.env.now() - settings.quiet);
    let is_recent = |session: &Session| session.facts.last_interaction_at > Some(quiet_since);
    if !settings.reset_rules.is_empty() && sessions.iter().any(is_recent) {
        let (places, recent): (Vec<_>, Vec<_>) = endings
            .iter_mut()
            .zip(sessions)
            .filter(|(_, session)| is_recent(session))
            .map(|(place, session)| (place, session.clone()))
            .unzip();
        places.into_iter().zip(catalog.endings(&recent)?).for_each(|(place, ending)| *place = ending);
    }
    Ok(endings)
}

/// Lends `decide` the store's rules.
pub fn with_rules<'a, T>(env: Env<'a>, store: &StorePaths, decide: impl FnOnce(&RuleResets<'a, '_>) -> T) -> Result<T> {
    let (agent, has_rules) = (&store.agent, !env.directory.settings.reset_rules.is_empty());
    let last_changes = if has_rules { env.journal.last_changes(agent, None)? } else { HashMap::new() };
    with_schedule(env, store, |schedule| decide(&RuleResets { schedule, agent, last_changes: &last_changes }))
}

/// The sessions that may have passed a limit or have a wrong time, with their endings. Of the others, `report` gets when
/// the first will be too old.
fn candidates(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<(Vec<Session>, Vec<Ending>)> {
    let catalog = pass.env.catalog(store);
    with_rules(pass.env, store, |rules| {
        let mut is_candidate = |session: &Session, ending: &Ending| match rules.decide(session, ending) {
            Outlook::Within(next) if session.wrong_time.is_none() && ending.failures.is_empty() => {
                report.due(next.map(|(_, at)| at.just_after()));
                false
            }
            _ => true,
        };
        if counts_failed_turns(&pass.env.directory.settings) {
            return catalog.endings_where(pass.is_scheduled.then_some(&pass.memory.endings), is_candidate);
        }
        let sessions = catalog.sessions_where(|session| is_candidate(session, &Ending::default()))?.sessions;
        endings(pass, store, &sessions).map(|endings| (sessions, endings))
    })?
}

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let (env, agent, settings) = (pass.env, &store.agent, &pass.env.directory.settings);
    let (sessions, endings) = candidates(pass, store, report)?;
    env.remember(|_| env.catalog(store).note_wrong_times(&sessions))?;
    let (mut steps, mut without_plugin) = (Vec::new(), 0);
    with_rules(env, store, |rules| {
        for (session, ending) in sessions.iter().zip(&endings) {
            let (breach, wait) = match rules.decide(session, ending) {
                Outlook::Due(breach) => {
                    steps.push(Step::on(session, Change::Reset, Reason::Rule(breach)));
                    continue;
                }
                Outlook::Within(next) => {
                    report.due(next.map(|(_, at)| at.just_after()));
                    continue;
                }
                Outlook::Waiting(breach, wait) => (breach, wait),
            };
            let reason = || format!("{}, but {}", breach.describe(), wait.describe(settings));
            match wait {
                Wait::Relapse => report.note(format!("{}: {}", session.key, reason())),
                Wait::Delayed(Delay::LeftToGateway, _) => without_plugin += 1,
                Wait::Delayed(_, until) => report.due(until.or(session.next_mark_expiry(env.now()))),
                Wait::Restored => {}
            }
            report.count(if wait == Wait::Relapse { Count::WentBadAgain } else { Count::Waiting }, 1);
            env.list(report, agent, &session.key, "wait", reason);
        }
    })?;
    if without_plugin > 0 && settings.live.resets {
        let resets = count(without_plugin, "reset");
        let why = env.why_lacking(Ability::Reset)?.unwrap_or("see `sessionwarden status`".into());
        report
            .leave_undone(without_plugin, format!("agent {agent}: {resets} by a rule must wait for the plugin; {why}"));
    }
    if !steps.is_empty() {
        let results = env.carry_out(store, &mut steps, report)?;
        report.count(Count::Reset, results.iter().filter(|applied| **applied == Applied::Done).count());
    }
    Ok(())
}
