//! Starts the daemon's jobs as they are woken, side by side, and logs how they end.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use strum::VariantArray;
use tokio::task::JoinSet;

use super::blocking;
use super::health::Health;
use super::job::Jobs;
use super::wakeups::Starting;
use crate::base::text::printable;
use crate::base::{Error, ErrorKind, Result};
use crate::config::jobs::JobName;
use crate::jobs::Report;
use crate::model::Span;
use crate::model::time::SECOND;
use crate::ops::Runner;

/// The longest sleep before the wall clock is read again. After one with nothing to do, the stores are closed.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// A plan that went stale is made again after a second, and then after twice as long each time, up to this.
const LONGEST_REPLAN_DELAY: Span = Span::minutes(10);

/// `None` for a job that is switched off.
type Ended = Result<Option<Report>>;

pub struct Dispatcher {
    jobs: Jobs,
    health: Arc<Health>,
    runs: JoinSet<Ended>,
    running: HashMap<tokio::task::Id, JobName>,
    /// At the start these run alone and in order, so that the others plan on what they bring.
    first: VecDeque<JobName>,
    /// What each job last had to complain of, so that the log says it once.
    last_trouble: HashMap<JobName, Vec<String>>,
    last_refusal: Option<Error>,
    /// For each job whose last plan went stale, how long it then waited.
    replan_delays: HashMap<JobName, Span>,
    /// The settings for which the holds were last looked at.
    settings_version: u64,
}

impl Dispatcher {
    pub fn new(jobs: Jobs, health: Arc<Health>, first: impl Into<VecDeque<JobName>>) -> Self {
        Self {
            jobs,
            health,
            runs: JoinSet::new(),
            running: HashMap::new(),
            first: first.into(),
            last_trouble: HashMap::new(),
            last_refusal: None,
            replan_delays: HashMap::new(),
            settings_version: 0,
        }
    }

    /// Returns at shutdown, once the work in hand has ended.
    pub async fn run(mut self) -> Result<()> {
        let (runner, wakeups) = (self.jobs.runner.clone(), Arc::clone(&self.jobs.wakeups));
        let mut has_open_stores = false;
        let mut is_stopping = false;
        loop {
            let now = runner.options.clock.now();
            let until_due = wakeups.wake_due(now).map(|due| (due - now).to_duration());
            if !runner.control.is_stopping() {
                self.start_woken();
            } else if self.runs.is_empty() {
                return Ok(());
            } else if !std::mem::replace(&mut is_stopping, true) {
                tracing::info!("stopping, once the transactions and calls in hand have ended");
            }
            tokio::select! {
                () = wakeups.changed() => {}
                Some(ended) = self.runs.join_next_with_id() => {
                    let (id, ended) = ended.map_err(Error::failed)?;
                    self.end(id, ended);
                    has_open_stores = true;
                }
                () = tokio::time::sleep(until_due.map_or(LONGEST_SLEEP, |wait| wait.min(LONGEST_SLEEP))) => {
                    if self.runs.is_empty() && std::mem::take(&mut has_open_stores) {
                        runner.close_stores();
                    }
                }
            }
        }
    }

    fn start_woken(&mut self) {
        for &job in JobName::VARIANTS {
            if !self.must_wait(job) && self.jobs.wakeups.take(job) {
                let starting = self.jobs.wakeups.start(job);
                let run = self.runs.spawn(run_if_enabled(self.jobs.clone(), Arc::clone(&self.health), job, starting));
                self.running.insert(run.id(), job);
            }
        }
    }

    fn must_wait(&self, job: JobName) -> bool {
        let is_running = |job: JobName| self.running.values().any(|running| *running == job);
        // In an agent's queue behind a backlog of deletes, it would spend its budget, and keep its lock from `cleanup`.
        let follows_deletes =
            job == JobName::Reclaim && (is_running(JobName::Retention) || is_running(JobName::ProbePrune));
        self.first.front().is_some_and(|first| *first != job)
            || self.jobs.wakeups.is_starting(job)
            || (Runner::runs_alone(job) && is_running(job))
            || follows_deletes
    }

    fn end(&mut self, id: tokio::task::Id, ended: Ended) {
        let Some(job) = self.running.remove(&id) else { return };
        self.first.pop_front_if(|first| *first == job);
        match ended {
            Ok(None) => {}
            Ok(Some(report)) => {
                if self.last_refusal.take().is_some() {
                    self.health.set_refusing(false);
                    tracing::info!("working again");
                    self.jobs.wakeups.wake_all();
                }
                self.log(job, &report);
                self.follow_up(job, &report);
            }
            // A command holds the job's lock, which is part of working.
            Err(error) if error.kind == ErrorKind::TryLater => {
                let mut report = Report::default();
                report.wait(error);
                self.log(job, &report);
            }
            Err(error) if self.last_refusal.as_ref() == Some(&error) => {}
            Err(error) => {
                tracing::error!("changing nothing until this is mended: {}", printable(&error.to_string()));
                self.health.set_refusing(true);
                self.last_refusal = Some(error);
            }
        }
    }

    fn follow_up(&mut self, job: JobName, report: &Report) {
        let wakeups = &self.jobs.wakeups;
        let goes_on = match job {
            // Turns may be in flight.
            JobName::SpoolIngest => report.unfinished,
            JobName::ProbePrune | JobName::Retention => false,
            _ => report.unfinished && report.changed,
        };
        // A new rule races the gateway's own clean-up, so it does not wait for a tick.
        let settings_version = self.jobs.runner.control.settings_version();
        if std::mem::replace(&mut self.settings_version, settings_version) != settings_version {
            wakeups.wake(JobName::Holds);
        }
        let last_delay = self.replan_delays.remove(&job);
        if goes_on {
            wakeups.wake(job);
        } else if report.plan_is_stale {
            let delay = last_delay.map_or(SECOND, |last| LONGEST_REPLAN_DELAY.min(last * 2));
            self.replan_delays.insert(job, delay);
            wakeups.wake_at(job, self.jobs.runner.options.clock.now() + delay);
        }
        if job == JobName::LegacyImport && report.changed {
            JobName::VARIANTS.iter().filter(|other| **other != job).for_each(|&other| wakeups.wake(other));
        } else if job == JobName::SpoolIngest {
            self.jobs.note_deadline(job, report);
        }
    }

    fn log(&mut self, job: JobName, report: &Report) {
        if report.changed {
            tracing::info!(%job, "{}", report.tally());
        }
        let before = self.last_trouble.remove(&job).unwrap_or_default();
        let is_new = |text: &&String| !before.contains(text);
        report.problems.iter().filter(is_new).for_each(|problem| tracing::error!(%job, "{}", printable(problem)));
        report.waiting.iter().filter(is_new).for_each(|reason| tracing::warn!(%job, "waiting: {}", printable(reason)));
        for note in report.notes.iter().filter(is_new) {
            if report.warned.contains(note) {
                tracing::warn!(%job, "{}", printable(note));
            } else {
                tracing::info!(%job, "{}", printable(note));
            }
        }
        self.last_trouble
            .insert(job, report.problems.iter().chain(&report.waiting).chain(&report.notes).cloned().collect());
    }
}

async fn run_if_enabled(jobs: Jobs, health: Arc<Health>, name: JobName, starting: Starting) -> Ended {
    let mut watch = health.watch(name);
    let runner = jobs.runner.clone();
    let all = blocking(move || runner.load_jobs()).await?;
    let Some(job) = all.iter().find(|job| job.name == name && job.enabled) else { return Ok(None) };
    watch.allow(job.budget);
    jobs.run(job, &all, starting).await.map(Some)
}
