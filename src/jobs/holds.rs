//! `holds`: pins what a retention rule keeps longer than the gateway would, and takes its own pins off again.

use std::slice;

use super::{Count, Pass, Report};
use crate::apply::{Applied, Env};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::model::AgentId;
use crate::policy::Session;
use crate::policy::holds::Holds;
use crate::policy::live::Ability;
use crate::policy::step::Change;

pub fn policy<'a>(env: Env<'a>, agent: &'a AgentId) -> Holds<'a> {
    Holds { agent, settings: &env.directory.settings, capabilities: env.capabilities() }
}

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let (env, catalog) = (pass.env, pass.env.catalog(store));
    if env.directory.settings.retention_rules.is_empty() && !catalog.has_holds()? {
        return Ok(());
    }
    let (holds, now) = (policy(env, &store.agent), env.now());
    let needs_change = |session: &Session| {
        let plan = holds.plan(slice::from_ref(session), now);
        report.due(plan.next_due);
        !plan.steps.is_empty()
    };
    let sessions = catalog.sessions_where(needs_change)?.sessions;
    let mut plan = holds.plan(&sessions, now);
    report.due(plan.next_due);
    if plan.steps.is_empty() {
        return Ok(());
    }
    // The gateway's own call for a pin would make the session look as if it had just been used.
    if env.lacks(Ability::Hold) {
        let due = format!("agent {}: {} to pin or unpin", store.agent, count(plan.steps.len(), "session"));
        env.report_left_undone(Ability::Hold, plan.steps.len(), &due, report);
        return Ok(());
    }
    let results = env.carry_out(store, &mut plan.steps, report)?;
    for (step, _) in plan.steps.iter().zip(results).filter(|(_, applied)| *applied == Applied::Done) {
        report.count(if matches!(step.change, Change::Pin) { Count::Pinned } else { Count::Unpinned }, 1);
    }
    Ok(())
}
