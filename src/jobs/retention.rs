//! `retention`: the operator's rules, then age, then the cap, then the text rules. `cleanup` and `probe-prune` run the same plan.

use std::collections::HashSet;

use serde::Serialize;

use super::{Count, Pass, Report};
use crate::apply::erase::aging::{self, AgeCache, Review};
use crate::apply::progress::Share;
use crate::apply::{Applied, Env, erase};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::journal::Effects;
use crate::model::time::HOUR;
use crate::model::{AgentId, SessionKey, Span, Worded};
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::plan::{self, Plan};
use crate::policy::retention::{self, Action, Decision, Options, Protection, Reason};
use crate::policy::step::TranscriptUsers;

/// How long the cap is left to the scheduled passes, after a plan that could not meet it.
const CAP_PAUSE: Span = HOUR;

#[derive(Default)]
pub struct Request {
    pub options: Options,
    pub fix_missing: bool,
}

impl Request {
    fn options_for(&self, env: Env, store: &StorePaths, sessions: &[Session]) -> Result<Options> {
        let mut options = self.options.clone();
        if self.fix_missing {
            options.missing = env.catalog(store).without_messages(sessions)?;
        }
        Ok(options)
    }
}

/// A store's sessions as they were, with two actions for each.
pub struct Sweep {
    pub sessions: Vec<Session>,
    /// As under `mode: "enforce"`.
    pub planned: Vec<Action>,
    pub done: Vec<Action>,
}

impl Sweep {
    pub fn totals(&self) -> Totals {
        Totals::after(&self.sessions, &self.done)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Totals {
    pub active: usize,
    pub archived: usize,
    pub deleted: usize,
}

impl Totals {
    pub fn after(sessions: &[Session], actions: &[Action]) -> Self {
        let mut totals = Self::default();
        for (session, action) in sessions.iter().zip(actions) {
            if action.deletes() {
                totals.deleted += 1;
            } else if session.facts.is_archived() || *action != Action::Keep {
                totals.archived += 1;
            } else {
                totals.active += 1;
            }
        }
        totals
    }

    /// Archived rows stay in the table, so a summary always gives all three.
    pub fn count_into(self, report: &mut Report) {
        report.count(Count::Active, self.active);
        report.count(Count::Archived, self.archived);
        report.count(Count::Deleted, self.deleted);
    }
}

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let env = pass.env;
    env.remember(|journal| {
        let effects = Effects { records: env.catalog(store).removals_by_gateway(None)?, ..Effects::default() };
        if effects.is_empty() { Ok(()) } else { journal.record(&store.agent, &effects) }
    })?;
    let ages = pass.is_scheduled.then_some(&pass.memory.ages);
    let totals = sweep_with(env, store, &Request::default(), ages, report)?.totals();
    totals.count_into(report);
    if totals.active <= env.directory.settings.maintenance.max_entries {
        env.remember(|journal| journal.note_cap_met(&store.agent))?;
    }
    Ok(())
}

/// What the next scheduled pass decides for each session.
pub fn decisions(env: Env, store: &StorePaths, sessions: &[Session]) -> Vec<Decision> {
    decide(env, store, sessions, &Options::default())
}

fn decide(env: Env, store: &StorePaths, sessions: &[Session], options: &Options) -> Vec<Decision> {
    let settings = &env.directory.settings;
    retention::plan(&store.agent, sessions, settings, options, env.capabilities(), env.now(), || {
        env.can(Ability::Archive)
    })
}

/// The start of [`sweep`] alone, so that this agent's sessions need not stay listed while another's are deleted. Its
/// deletions count in the progress until the result is dropped.
pub fn archive_ahead<'a>(env: Env<'a>, store: &StorePaths, request: &Request) -> Result<Share<'a>> {
    let sessions = env.catalog(store).sessions()?.sessions;
    let (options, users) = (request.options_for(env, store, &sessions)?, TranscriptUsers::of(&[]));
    let (decisions, mode) = (decide(env, store, &sessions, &options), options.mode(&env.directory.settings));
    let steps = plan::retention(&sessions, &decisions, &users, mode).steps;
    let deletions = env.expect_deletions(&steps);
    env.archive_ahead(store, &steps).map(|_| deletions)
}

pub fn sweep(env: Env, store: &StorePaths, request: &Request, report: &mut Report) -> Result<Sweep> {
    sweep_with(env, store, request, None, report)
}

fn sweep_with(
    env: Env,
    store: &StorePaths,
    request: &Request,
    ages: Option<&AgeCache>,
    report: &mut Report,
) -> Result<Sweep> {
    let (settings, catalog) = (&env.directory.settings, env.catalog(store));
    let listing = catalog.sessions()?;
    if let Some(key) = listing.unreadable.first() {
        report.note(format!(
            "{} such as {key} cannot be read and stay as they are; run `openclaw doctor --fix`",
            count(listing.unreadable.len(), "session")
        ));
    }
    let sessions = listing.sessions;
    env.remember(|_| catalog.note_wrong_times(&sessions))?;
    let options = request.options_for(env, store, &sessions)?;
    // From before the decisions, so that no deadline falls between the two.
    let now = env.now();
    let decisions = decide(env, store, &sessions, &options);
    report.due(plan::next_retention(&sessions, &decisions, settings, now));
    report_left_to_gateway(env, store, &decisions, report);

    let planned: Vec<Action> = decisions.iter().map(|decision| decision.action).collect();
    let users = TranscriptUsers::of(if planned.iter().any(|action| action.deletes()) { &sessions } else { &[] });
    let mut plan = plan::retention(&sessions, &decisions, &users, options.mode(settings));
    if !plan.withheld.is_empty() {
        report.note(format!(
            "agent {}: session.maintenance.mode is \"warn\", so nothing changes; {} would go under \"enforce\"",
            store.agent,
            count(plan.withheld.len(), "session")
        ));
    }
    list_withheld(env, store, &plan, report);
    let results = env.carry_out(store, &mut plan.steps, report)?;
    // A pass after a write holds the spool's lock, under which no operation may be taken up.
    if !options.only_probes && !options.after_write {
        erase::grace::erase_due(env, store, &sessions, options.mode(settings), report)
            .unwrap_or_else(|error| report.error(&error));
        Review::new(env, store, &sessions, &listing.unreadable)
            .and_then(|review| aging::run(&review, &options, ages, report))
            .unwrap_or_else(|error| report.error(&error));
    }
    let not_done = plan.steps.iter().enumerate().filter(|(position, _)| results.get(*position) != Some(&Applied::Done));
    let kept: HashSet<&SessionKey> =
        not_done.map(|(_, step)| step).chain(&plan.withheld).map(|step| step.key).collect();
    let done = |(session, action): (&Session, &Action)| {
        if kept.contains(&session.key) { Action::Keep } else { *action }
    };
    let done = sessions.iter().zip(&planned).map(done).collect();
    Ok(Sweep { sessions, planned, done })
}

pub(super) fn list_withheld(env: Env, store: &StorePaths, plan: &Plan, report: &mut Report) {
    for step in &plan.withheld {
        report.plan(&store.agent, step.key, step.action(), &step.reason.describe(&env.directory.settings));
    }
}

fn report_left_to_gateway(env: Env, store: &StorePaths, decisions: &[Decision], report: &mut Report) {
    let settings = &env.directory.settings;
    let left = decisions.iter().filter(|decision| decision.reason == Reason::Protected(Protection::LeftToGateway));
    let number = left.count();
    if number == 0 {
        return;
    }
    let due = format!("agent {}: {}", store.agent, count(number, "due session"));
    if settings.live.archives {
        env.report_left_undone(Ability::Archive, number, &due, report);
    } else {
        report.note(format!("{due} kept: {}", Protection::LeftToGateway.describe(settings)));
    }
}

/// Call this after an ingest. Between scheduled passes the cap has slack, so that a busy spool evicts in batches.
/// In the daemon, `start_job` starts the retention job, and messages do not wait for it.
pub fn keep_cap(
    pass: Pass,
    agent: &AgentId,
    written_key: SessionKey,
    start_job: impl FnOnce(),
    report: &mut Report,
) -> Result<()> {
    let env = Env { job: JobName::Retention.word(), ..pass.env };
    let (store, limits) = (env.directory.layout.store(agent), &env.directory.settings.maintenance);
    let note_cap_unmet = || env.remember(|journal| journal.note_cap_unmet(agent, env.now()));
    let is_paused = env.journal.cap_unmet_at(agent)?.is_some_and(|at| (at..at + CAP_PAUSE).contains(&env.now()));
    if is_paused || !pass.may_retain || env.must_stop() || env.catalog(&store).active_count()? < limits.high_water() {
        return Ok(());
    }
    if pass.is_scheduled {
        // The job lifts the mark once it has met the cap.
        note_cap_unmet()?;
        start_job();
        return Ok(());
    }
    let options = Options { after_write: true, active_keys: HashSet::from([written_key]), ..Options::default() };
    let mut part = Report::default();
    let totals = sweep(env, &store, &Request { options, fix_missing: false }, &mut part)?.totals();
    if part.changed {
        totals.count_into(&mut part);
    } else {
        // What `warn` withholds is the retention job's to list.
        part.planned.clear();
    }
    // A plan that was cut short says nothing about the cap.
    if !part.unfinished && env.catalog(&store).active_count()? > limits.max_entries {
        note_cap_unmet()?;
    }
    report.absorb(Report { next_due: None, ..part });
    Ok(())
}
