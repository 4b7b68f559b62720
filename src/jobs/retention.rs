//! `retention`: the operator's rules, then age, then the cap, then the text rules. `cleanup` and `probe-prune` run the same plan.

use std::collections::HashSet;
use std::slice;

use serde::Serialize;

use super::{Count, Pass, Report};
use crate::apply::erase::aging::{self, AgeCache, Review};
use crate::apply::erase::grace::Waiting;
use crate::apply::progress::Share;
use crate::apply::{Applied, Env, erase};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::journal::Effects;
use crate::model::time::HOUR;
use crate::model::{AgentId, SessionKey, Span, Worded, key};
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::plan::{self, Plan};
use crate::policy::retention::{self, Action, Decision, Mode, Options, Protection, Reason, Sifter};
use crate::policy::rules::Disposal;
use crate::policy::step::TranscriptUsers;
use crate::store::Listing;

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
        sessions.iter().zip(actions).for_each(|(session, action)| totals.add(session, *action));
        totals
    }

    fn add(&mut self, session: &Session, action: Action) {
        if action.deletes() {
            self.deleted += 1;
        } else if session.facts.is_archived() || action != Action::Keep {
            self.archived += 1;
        } else {
            self.active += 1;
        }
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
    let totals = match may_erase(env, store)? {
        true => sweep_with(env, store, &Request::default(), ages, report)?.totals(),
        false => sweep_for_totals(env, store, Options::default(), report)?,
    };
    totals.count_into(report);
    if totals.active <= env.directory.settings.maintenance.max_entries {
        env.remember(|journal| journal.note_cap_met(&store.agent))?;
    }
    Ok(())
}

/// False if no rule erases anything, and none has left work behind.
fn may_erase(env: Env, store: &StorePaths) -> Result<bool> {
    let settings = &env.directory.settings;
    Ok(settings.retention_rules.iter().any(|rule| rule.disposal == Some(Disposal::Erase))
        || !settings.text_rules.is_empty()
        || env.journal.count_waiting_operations()? > 0
        || !env.journal.text_marks(&store.agent)?.0.is_empty())
}

/// The sessions that a rule has deleted, and whose erasure is still to come.
pub fn waiting_erasures(env: Env, store: &StorePaths) -> Result<Vec<Waiting>> {
    if env.journal.count_waiting_operations()? == 0 {
        return Ok(Vec::new());
    }
    // Whether a rule still erases one depends on no other sessions.
    let cron_runs = env.catalog(store).sessions_where(|session| key::cron_run_job(&session.key).is_some())?;
    erase::grace::waiting(env, &store.agent, &cron_runs.sessions)
}

/// For the decisions on the store's sessions, as they come one at a time.
pub fn sifter<'a>(env: Env<'a>, store: &'a StorePaths, options: &'a Options) -> Result<Sifter<'a>> {
    let settings = &env.directory.settings;
    let may_be_over_cap = env.catalog(store).may_have_more_active_than(settings.maintenance.max_entries)?;
    Ok(Sifter::new(&store.agent, settings, options, env.capabilities(), env.now(), may_be_over_cap))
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
    note_faults(env, store, &listing, report)?;
    let sessions = listing.sessions;
    let options = request.options_for(env, store, &sessions)?;
    // From before the decisions, so that no deadline falls between the two.
    let now = env.now();
    let decisions = decide(env, store, &sessions, &options);
    report.due(plan::next_retention(&sessions, &decisions, settings, now));

    let planned: Vec<Action> = decisions.iter().map(|decision| decision.action).collect();
    let users = TranscriptUsers::of(if planned.iter().any(|action| action.deletes()) { &sessions } else { &[] });
    let done = carry_out(env, store, (&sessions, &decisions), &users, options.mode(settings), report)?;
    drop(users);
    erase::grace::erase_due(env, store, &sessions, options.mode(settings), report)
        .unwrap_or_else(|error| report.error(&error));
    Review::new(env, store, &sessions, &listing.unreadable)
        .and_then(|review| aging::run(&review, &options, ages, report))
        .unwrap_or_else(|error| report.error(&error));
    Ok(Sweep { sessions, planned, done })
}

/// As [`sweep`], but it erases nothing, and holds only the sessions that something may happen to.
pub(super) fn sweep_for_totals(env: Env, store: &StorePaths, options: Options, report: &mut Report) -> Result<Totals> {
    let (settings, catalog, now) = (&env.directory.settings, env.catalog(store), env.now());
    let (mut sifter, mut totals) = (sifter(env, store, &options)?, Totals::default());
    let unreadable = catalog.each_session(|session| {
        if let Some(decision) = sifter.add(&session) {
            report.due(plan::next_retention(slice::from_ref(&session), &[decision], settings, now));
            totals.add(&session, decision.action);
        }
        Ok(())
    })?;
    let (sessions, decisions) = sifter.finish(|| env.can(Ability::Archive));
    let listing = Listing { sessions, unreadable };
    note_faults(env, store, &listing, report)?;
    let (sessions, mode) = (listing.sessions, options.mode(settings));
    report.due(plan::next_retention(&sessions, &decisions, settings, now));

    let to_delete = sessions.iter().zip(&decisions).filter(|(_, it)| mode == Mode::Enforce && it.action.deletes());
    let keys = Vec::from_iter(to_delete.map(|(session, _)| &session.key));
    let users = if keys.is_empty() { Vec::new() } else { catalog.sessions_naming_transcripts_of(&keys)? };
    let done = carry_out(env, store, (&sessions, &decisions), &TranscriptUsers::of(&users), mode, report)?;
    sessions.iter().zip(done).for_each(|(session, action)| totals.add(session, action));
    Ok(totals)
}

/// `listing` has at least every session with a wrong time.
fn note_faults(env: Env, store: &StorePaths, listing: &Listing, report: &mut Report) -> Result<()> {
    if let Some(key) = listing.unreadable.first() {
        report.note(format!(
            "{} such as {key} cannot be read and stay as they are; run `openclaw doctor --fix`",
            count(listing.unreadable.len(), "session")
        ));
    }
    env.remember(|_| env.catalog(store).note_wrong_times(&listing.sessions))
}

/// Returns what became of each session.
fn carry_out(
    env: Env,
    store: &StorePaths,
    (sessions, decisions): (&[Session], &[Decision]),
    users: &TranscriptUsers,
    mode: Mode,
    report: &mut Report,
) -> Result<Vec<Action>> {
    report_left_to_gateway(env, store, decisions, report);
    let mut plan = plan::retention(sessions, decisions, users, mode);
    if !plan.withheld.is_empty() {
        report.note(format!(
            "agent {}: session.maintenance.mode is \"warn\", so nothing changes; {} would go under \"enforce\"",
            store.agent,
            count(plan.withheld.len(), "session")
        ));
    }
    list_withheld(env, store, &plan, report);
    let results = env.carry_out(store, &mut plan.steps, report)?;
    let not_done = plan.steps.iter().enumerate().filter(|(position, _)| results.get(*position) != Some(&Applied::Done));
    let kept: HashSet<&SessionKey> =
        not_done.map(|(_, step)| step).chain(&plan.withheld).map(|step| step.key).collect();
    let done = |(session, decision): (&Session, &Decision)| {
        if kept.contains(&session.key) { Action::Keep } else { decision.action }
    };
    Ok(sessions.iter().zip(decisions).map(done).collect())
}

pub(super) fn list_withheld(env: Env, store: &StorePaths, plan: &Plan, report: &mut Report) {
    for step in &plan.withheld {
        report.plan(&store.agent, step.key, &step.action(), &step.reason.describe(&env.directory.settings));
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
    // This holds the spool's lock, under which no erasure may be taken up.
    let totals = sweep_for_totals(env, &store, options, &mut part)?;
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
