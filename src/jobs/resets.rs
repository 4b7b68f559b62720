//! What the two reset jobs share. They differ only in which stale sessions are theirs.

use super::{Pass, Report, facts};
use crate::apply::{Outcome, Reset, Target};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::policy::Worded;
use crate::policy::reset::{Mode, Verdict};
use crate::policy::schedule::{self, Hold, Step};

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report, is_ours: impl Fn(&Verdict) -> bool) -> Result<()> {
    let (env, agent) = (pass.env, &store.agent);
    let (settings, means, now) = (&env.site.settings, facts::means(env), env.now());
    let sessions = env.catalog(store).sessions()?.sessions;
    if !pass.dry_run {
        env.catalog(store).note_wrong_times(&sessions)?;
    }
    let mut rows = Vec::new();
    let mut left_to_gateway = 0;
    let reader = env.catalog(store).database()?;
    for session in &sessions {
        let tail = || crate::catalog::tail(reader.as_ref(), session);
        let (verdict, step) = schedule::decide(session, settings, means, now, tail, || facts::has_plugin(env));
        match step {
            Step::Fresh(due_at) => report.due(due_at.map(|due_at| due_at.max(now + 1))),
            Step::Reset(reason) if is_ours(&verdict) => {
                if !pass.dry_run || pass.memory.would_take.lock().insert((agent.clone(), session.key.clone())) {
                    rows.push(Reset { session, cause: reason.word(), reason: verdict.describe(reason, settings) });
                }
            }
            // The other job takes it. Should that one be switched off, our own rule is yet to come due.
            Step::Reset(_) => {
                let next_day = (verdict.policy.mode == Mode::Daily)
                    .then(|| settings.zone.next_boundary(verdict.policy.at_hour, now));
                report.due(next_day);
                report.due(verdict.idle_expires_at.map(|expiry| expiry + 1).filter(|due| *due > now));
            }
            Step::Held(hold, until) => {
                report.due(until.or(session.next_mark_expiry(now)));
                left_to_gateway += usize::from(hold == Hold::LeftToGateway && is_ours(&verdict));
                if hold.is_passing() && is_ours(&verdict) {
                    report.count("waiting", 1);
                    if pass.dry_run {
                        report.plan(agent, &session.key, "wait", hold.describe(settings));
                    }
                }
            }
        }
    }
    drop(reader);
    if left_to_gateway > 0 && settings.live.resets {
        pass.report_missing_plugin(&format!("agent {agent}: {}", count(left_to_gateway, "due reset")), report);
    }
    if rows.is_empty() {
        return Ok(());
    }
    if pass.dry_run {
        rows.iter().for_each(|row| report.plan(agent, &row.session.key, "reset", &row.reason));
        report.count("reset", rows.len());
        return Ok(());
    }
    let target = Target::open(env, store)?;
    let outcomes = pass.in_batches(&rows, report, |row| &row.session.key, |rows| target.reset(rows))?;
    report.count("reset", outcomes.iter().filter(|outcome| **outcome == Outcome::Done).count());
    Ok(())
}
