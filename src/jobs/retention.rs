//! `retention`: the operator's rules, then age, then the cap. `cleanup` and `probe-prune` run the same plan.

use super::{Pass, Report, facts};
use crate::apply::{Namers, Outcome, Retirement, Target};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::policy::retention::{self, Action, Mode, Options, Protection, Reason};
use crate::policy::{Session, Worded, key};

#[derive(Default)]
pub struct Request {
    pub options: Options,
    pub fix_missing: bool,
    /// Apply the plan even under `mode: "warn"`.
    pub enforce: bool,
    pub only_probes: bool,
}

pub struct Swept {
    pub sessions: Vec<Session>,
    /// For each session: what was done to it or, if not `applied`, what would be.
    pub actions: Vec<Action>,
    pub applied: bool,
}

impl Swept {
    /// The active, archived and deleted sessions afterwards.
    pub fn totals(&self) -> [usize; 3] {
        let mut totals = [0; 3];
        for (session, action) in self.sessions.iter().zip(&self.actions) {
            let archived = session.facts.is_archived() || *action != Action::Keep;
            totals[if action.deletes() { 2 } else { usize::from(archived) }] += 1;
        }
        totals
    }

    /// Archived rows stay in the table, so a summary always gives all three.
    pub fn count_into(&self, report: &mut Report) {
        ["active", "archived", "deleted"]
            .into_iter()
            .zip(self.totals())
            .for_each(|(name, number)| report.count(name, number));
    }
}

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let request = Request { options: facts::retention_options(pass.env), ..Request::default() };
    let mut swept = sweep(pass, store, &request, report)?;
    if pass.env.site.settings.maintenance.mode == Mode::Warn {
        swept.actions.fill(Action::Keep);
    }
    swept.count_into(report);
    if swept.applied && swept.totals()[0] <= pass.env.site.settings.maintenance.max_entries {
        pass.env.journal.note_cap_met(&store.agent)?;
    }
    Ok(())
}

pub fn sweep(pass: Pass, store: &StorePaths, request: &Request, report: &mut Report) -> Result<Swept> {
    let (env, agent) = (pass.env, &store.agent);
    let (settings, now) = (&env.site.settings, env.now());
    let listing = env.catalog(store).sessions()?;
    if let Some(key) = listing.unreadable.first() {
        report.note(format!(
            "{} such as {key} cannot be read and stay as they are; run `openclaw doctor --fix`",
            count(listing.unreadable.len(), "session")
        ));
    }
    let mut sessions = listing.sessions;
    if pass.dry_run {
        // The probes that an earlier job would have deleted by now.
        let would_take = pass.memory.would_take.lock();
        sessions.retain(|session| would_take.is_empty() || !would_take.contains(&(agent.clone(), session.key.clone())));
    } else {
        env.catalog(store).note_wrong_times(&sessions)?;
    }
    let mut options = request.options.clone();
    if request.fix_missing {
        options.missing = env.catalog(store).without_messages(&sessions)?;
    }
    let mut decisions = retention::plan(agent, &sessions, settings, &options, now, || facts::has_plugin(env));
    let held =
        decisions.iter().filter(|decision| decision.reason == Reason::Protected(Protection::LeftToGateway)).count();
    if held > 0 && !request.only_probes {
        let due = format!("agent {agent}: {}", count(held, "due session"));
        if settings.live.archives {
            pass.report_missing_plugin(&due, report);
        } else {
            report.note(format!("{due} kept: {}", Protection::LeftToGateway.describe(settings)));
        }
    }
    for (session, decision) in sessions.iter().zip(&mut decisions) {
        if request.only_probes && decision.action != Action::PruneModelRun {
            decision.action = Action::Keep;
        }
        // What the clock alone can change: an age runs out, a probe grows old, or `preserveRecent` ends.
        let probe_age =
            session.updated_at().filter(|_| key::is_probe(&session.key)).map(|at| at + retention::PROBE_AGE);
        let recent = settings.maintenance.preserve_recent.map(|span| session.active_at() + span);
        report.due(
            [decision.due_at, probe_age, recent].into_iter().flatten().filter(|at| *at >= now).min().map(|at| at + 1),
        );
        report.due(session.next_mark_expiry(now));
    }
    let enforced = request.enforce || settings.maintenance.mode == Mode::Enforce;
    let applied = enforced && !pass.dry_run;
    let mut victims: Vec<usize> =
        (0..sessions.len()).filter(|&position| decisions[position].action != Action::Keep).collect();
    if applied {
        // The order of the transcripts' indexes, so that a batch rewrites few of their pages.
        victims.sort_by_key(|&position| (decisions[position].action.deletes(), &sessions[position].facts.session_id));
    }
    let row = |&position: &usize| {
        let decision = decisions[position];
        Retirement { session: &sessions[position], action: decision.action, reason: decision.reason.describe(settings) }
    };
    let rows: Vec<Retirement> = victims.iter().map(row).collect();
    let mut actions: Vec<Action> = decisions.iter().map(|decision| decision.action).collect();

    if !enforced && !rows.is_empty() {
        let overdue = count(rows.len(), "session");
        report.note(format!("agent {agent}: session.maintenance.mode is \"warn\", so nothing changes; {overdue} would go under \"enforce\""));
    }
    if !applied {
        rows.iter().for_each(|row| report.plan(agent, &row.session.key, row.action.word(), &row.reason));
        let taken = rows.iter().filter(|_| enforced).map(|row| (agent.clone(), row.session.key.clone()));
        pass.memory.would_take.lock().extend(taken);
    } else if !rows.is_empty() {
        let (target, namers) = (Target::open(env, store)?, Namers::of(&sessions));
        let outcomes = pass.in_batches(&rows, report, |row| &row.session.key, |rows| target.retire(rows, &namers))?;
        for (index, &position) in victims.iter().enumerate() {
            if outcomes.get(index) != Some(&Outcome::Done) {
                actions[position] = Action::Keep;
            }
        }
    }
    Ok(Swept { sessions, actions, applied })
}
