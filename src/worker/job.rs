//! One run of one job: each store's part goes to its agent's task, and the reports are added up.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use tracing::Instrument;

use super::agent_tasks::{AgentTasks, Priority};
use super::blocking;
use super::messages::Messages;
use super::wakeups::{Starting, Wakeups};
use crate::apply::{self, DryRun};
use crate::base::Result;
use crate::config::jobs::{JobConfig, JobName};
use crate::jobs::{self, Report, StoreJob, legacy_import, reclaim, spool_ingest};
use crate::journal::EndedRun;
use crate::model::{AgentId, Timestamp, Worded};
use crate::ops::{Run, Runner, Terms};

/// How many stores one run hands to their tasks at a time. It is more than can have a thread, and bounds what waits in memory.
const STORES_IN_HAND: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    DryRun,
    Once,
    Scheduled,
}

/// Whether a job that an agent has in hand was asked for again meanwhile.
#[derive(PartialEq)]
enum Repeat {
    No,
    Yes,
}

#[derive(Clone)]
pub struct Jobs {
    pub runner: Runner,
    pub wakeups: Arc<Wakeups>,
    mode: Mode,
    /// What the jobs so far would have changed, if this is a dry run.
    dry_run: Arc<DryRun>,
    tasks: Arc<AgentTasks>,
    in_hand: Arc<Mutex<HashMap<(JobName, AgentId), Repeat>>>,
}

/// Adds up the stores' reports in the order of the stores, whichever ends first.
struct OrderedSum {
    report: Report,
    next: usize,
    early: BTreeMap<usize, Result<Report>>,
}

impl OrderedSum {
    fn add(&mut self, position: usize, part: Result<Report>) {
        self.early.insert(position, part);
        while let Some(part) = self.early.remove(&self.next) {
            self.next += 1;
            match part {
                Ok(part) => self.report.absorb(part),
                Err(error) => self.report.error(&error),
            }
        }
    }
}

fn priority(job: JobName) -> Priority {
    match job {
        JobName::SpoolIngest => Priority::Message,
        JobName::Holds | JobName::RuleReset | JobName::DailyReset | JobName::IdleSweep => Priority::Reset,
        JobName::LegacyImport | JobName::ProbePrune | JobName::Retention | JobName::Reclaim => Priority::Upkeep,
    }
}

impl Jobs {
    /// Call this inside the runtime.
    pub fn new(runner: Runner, wakeups: Arc<Wakeups>, mode: Mode) -> Self {
        let tasks = AgentTasks::new(Arc::clone(&runner.control));
        Self { runner, wakeups, mode, dry_run: Arc::default(), tasks, in_hand: Arc::default() }
    }

    /// An error means that the job could not start. `all` are the configs of every job.
    pub async fn run(&self, job: &JobConfig, all: &[JobConfig], starting: Starting) -> Result<Report> {
        let may_retain = all.iter().any(|job| job.name == JobName::Retention && job.enabled);
        let (name, budget, jobs) = (job.name, job.budget, self.clone());
        let run = async {
            let run = Arc::new(
                blocking(move || jobs.begin(name, Terms { budget: Some(budget), may_retain, ..Terms::default() }))
                    .await?,
            );
            let started = run.pass().env.now();
            let report = match jobs::store_job(name) {
                Some(work) => self.visit_stores(name, &run, work, starting).await,
                None => self.read_files(name, &run).await,
            };
            let runner = self.runner.clone();
            blocking(move || Ok(finish(name, &runner, &run, started, report))).await
        };
        run.instrument(tracing::debug_span!("job", job = %name)).await
    }

    fn begin(&self, job: JobName, terms: Terms) -> Result<Run> {
        let terms = Terms { jobs: &[job], is_scheduled: self.mode == Mode::Scheduled, ..terms };
        let run = match self.mode {
            Mode::DryRun => self.runner.begin_reading(job.word(), terms, Arc::clone(&self.dry_run))?,
            Mode::Once | Mode::Scheduled => self.runner.begin_changing(job.word(), terms)?,
        };
        let pass = run.pass();
        // A single ingest may be what creates the agent.
        if (job != JobName::SpoolIngest || self.mode == Mode::Scheduled) && pass.agent.is_some() {
            pass.env.directory.stores(pass.agent)?;
        }
        if priority(job) == Priority::Upkeep && self.mode != Mode::DryRun {
            apply::resume_purges(pass.env)?;
        }
        Ok(run)
    }

    /// The import and the spool each read their files in order.
    async fn read_files(&self, job: JobName, run: &Arc<Run>) -> Result<Report> {
        let messages =
            Messages { run: Arc::clone(run), tasks: Arc::clone(&self.tasks), wakeups: Arc::clone(&self.wakeups) };
        blocking(move || {
            let (pass, mut report) = (messages.run.pass(), Report::default());
            let result = match job {
                JobName::SpoolIngest => spool_ingest::run(pass, &messages, &mut report),
                _ => legacy_import::run(pass, &mut report),
            };
            if let Err(error) = result {
                report.any_success = report.changed;
                report.error(&error);
            }
            Ok(report)
        })
        .await
    }

    async fn visit_stores(&self, job: JobName, run: &Arc<Run>, work: StoreJob, starting: Starting) -> Result<Report> {
        let its_run = Arc::clone(run);
        let (report, agents) = blocking(move || {
            let (pass, mut report, mut to_visit) = (its_run.pass(), Report::default(), Vec::new());
            if jobs::may_have_work(job, &pass.env.directory.settings) {
                pass.env.each_store(pass.agent, |store| match pass.recall(&store) {
                    Some(part) => report.absorb(part),
                    None => to_visit.push(store.agent),
                })?;
            }
            Ok((report, to_visit))
        })
        .await?;
        self.note_deadline(job, &report);
        let (mut in_hand, mut sum) = (FuturesUnordered::new(), OrderedSum { report, next: 0, early: BTreeMap::new() });
        let mut position = 0;
        for agent in agents {
            if in_hand.len() == STORES_IN_HAND
                && let Some((position, part)) = in_hand.next().await
            {
                sum.add(position, part);
            }
            if self.claim(job, &agent) {
                let visit = self.clone().visit(job, Arc::clone(run), agent.clone(), work);
                let part = self.tasks.submit(&agent, priority(job), visit);
                in_hand.push(async move { (position, part.await) });
                position += 1;
            }
        }
        drop(starting);
        while let Some((position, part)) = in_hand.next().await {
            sum.add(position, part);
        }
        Ok(sum.report)
    }

    /// False if an earlier run is still at work there. It then wakes the job when it is through.
    fn claim(&self, job: JobName, agent: &AgentId) -> bool {
        let mut in_hand = self.in_hand.lock();
        let repeat = in_hand.entry((job, agent.clone())).and_modify(|repeat| *repeat = Repeat::Yes);
        *repeat.or_insert(Repeat::No) == Repeat::No
    }

    async fn visit(self, job: JobName, run: Arc<Run>, agent: AgentId, work: StoreJob) -> Result<Report> {
        let slot = (job, agent.clone());
        let visit = move || {
            let pass = run.pass();
            let store = pass.env.directory.layout.store(&agent);
            Ok(pass.visit(&store, |report| work(pass, &store, report)))
        };
        let report = self.tasks.on_thread(priority(job), visit).await;
        // At once, so that another agent's backlog delays neither.
        if self.in_hand.lock().remove(&slot) == Some(Repeat::Yes) {
            self.wakeups.wake(job);
        }
        report.inspect(|report| self.note_deadline(job, report))
    }

    /// Retention and reclaim keep to their schedules, so that they work in batches.
    pub fn note_deadline(&self, job: JobName, report: &Report) {
        if let Some(due) = report.next_due
            && priority(job) != Priority::Upkeep
        {
            self.wakeups.wake_at(job, due);
        }
    }
}

fn finish(job: JobName, runner: &Runner, run: &Run, started: Timestamp, report: Result<Report>) -> Report {
    let pass = run.pass();
    let mut report = report.unwrap_or_else(|error| {
        let mut report = Report::default();
        report.error(&error);
        report
    });
    if job == JobName::Reclaim
        && let Err(error) = reclaim::finish(pass, &mut report)
    {
        report.error(&error);
    }
    let run = EndedRun {
        span: started..pass.env.now(),
        outcome: report.outcome(),
        is_healthy: report.problems.is_empty(),
        summary: &report.summary(),
    };
    if let Err(error) = pass.env.remember(|journal| journal.record_run(job, run)) {
        report.error(&error);
    }
    if !report.problems.is_empty() {
        runner.release_files();
    }
    report
}
