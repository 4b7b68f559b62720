//! Cron ticks and signals. A tick only wakes a job: what is due comes from the store and the clock.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::signal::unix::{SignalKind, signal};
use tokio_cron_scheduler::{Job, JobScheduler};

use super::wakeups::Wakeups;
use crate::apply::Control;
use crate::base::{Error, Result};
use crate::config::jobs::JobConfig;

/// A step of the wall clock, or a suspend, longer than this restarts the schedule.
const CLOCK_STEP: Duration = Duration::from_secs(30);

/// How long a thread with no work stays. Well under the ticks' spacing, or they would keep a busy moment's threads alive.
const IDLE_THREAD: Duration = Duration::from_secs(2);

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(IDLE_THREAD).build()?)
}

/// Installs the handlers at once; the future then asks the jobs to stop on SIGTERM or SIGINT, and to
/// look at everything again on SIGHUP. Each finishes the transaction in hand.
pub fn signals(control: Arc<Control>, wakeups: Arc<Wakeups>) -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    Ok(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => control.stop(),
                _ = interrupt.recv() => control.stop(),
                _ = hangup.recv() => {}
            }
            wakeups.wake_all();
        }
    })
}

/// For a command that changes things: a signal ends it between two transactions.
pub fn stop_on_signal(control: Arc<Control>) -> Result<()> {
    let runtime = runtime()?;
    let signals = {
        let _inside = runtime.enter();
        signals(control, Arc::default())?
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(signals))?;
    Ok(())
}

/// One UTC cron job for each enabled job. Zoned cron jobs would keep the UTC offset that they started with.
pub struct Ticks {
    scheduler: JobScheduler,
    wakeups: Arc<Wakeups>,
    jobs: Vec<JobConfig>,
    registered: Vec<uuid::Uuid>,
    checked: (Instant, SystemTime),
}

impl Ticks {
    pub async fn start(wakeups: Arc<Wakeups>) -> Result<Self> {
        let scheduler = JobScheduler::new().await.map_err(Error::failed)?;
        scheduler.start().await.map_err(Error::failed)?;
        Ok(Self {
            scheduler,
            wakeups,
            jobs: Vec::new(),
            registered: Vec::new(),
            checked: (Instant::now(), SystemTime::now()),
        })
    }

    /// Registers the jobs again if they have changed, or if the clock has: after a step back, the
    /// scheduler would be silent until it reached its old time again.
    pub async fn follow(&mut self, jobs: Option<Vec<JobConfig>>) -> Result<()> {
        let (then, wall_then) = std::mem::replace(&mut self.checked, (Instant::now(), SystemTime::now()));
        let drift =
            self.checked.1.duration_since(wall_then + then.elapsed()).unwrap_or_else(|behind| behind.duration());
        if drift > CLOCK_STEP {
            tracing::warn!(seconds = drift.as_secs(), "the clock has jumped; looking at everything again");
        } else if jobs.as_ref().is_none_or(|jobs| *jobs == self.jobs) {
            return Ok(());
        }
        self.jobs = jobs.unwrap_or_else(|| self.jobs.clone());
        for id in std::mem::take(&mut self.registered) {
            self.scheduler.remove(&id).await.map_err(Error::failed)?;
        }
        for job in self.jobs.iter().filter(|job| job.enabled) {
            let (name, wakeups) = (job.name, Arc::clone(&self.wakeups));
            let tick = Job::new(job.schedule.as_str(), move |_, _| wakeups.wake(name)).map_err(Error::failed)?;
            self.registered.push(self.scheduler.add(tick).await.map_err(Error::failed)?);
        }
        // Whatever came due while the worker was down is found by looking, not by replaying ticks.
        self.wakeups.wake_all();
        Ok(())
    }
}
