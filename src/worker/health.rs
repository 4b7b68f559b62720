//! Whether the jobs are getting on. A long one is healthy for as long as its time budget lasts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::jobs::JobName;

pub struct Health {
    /// How far a job may overrun. It finishes the transaction or gateway call in hand.
    patience: Duration,
    runs: Mutex<Vec<Weak<WatchedRun>>>,
    refusing: AtomicBool,
}

struct WatchedRun {
    job: JobName,
    /// Monotonic, so that neither a step of the wall clock nor a suspend looks like a hang.
    since: Instant,
    budget: Mutex<Duration>,
}

/// Stands for one run of a job, until it is dropped.
pub struct Watch(Arc<WatchedRun>);

impl Watch {
    pub fn allow(&mut self, budget: Duration) {
        *self.0.budget.lock() = budget;
    }
}

impl Health {
    pub fn new(patience: Duration) -> Self {
        Self { patience, runs: Mutex::default(), refusing: AtomicBool::new(false) }
    }

    pub fn watch(&self, job: JobName) -> Watch {
        let watched = Arc::new(WatchedRun { job, since: Instant::now(), budget: Mutex::default() });
        let mut runs = self.runs.lock();
        runs.retain(|run| run.strong_count() > 0);
        runs.push(Arc::downgrade(&watched));
        Watch(watched)
    }

    pub fn has_run_older_than(&self, span: Duration) -> bool {
        self.runs.lock().iter().filter_map(Weak::upgrade).any(|run| run.since.elapsed() > span)
    }

    /// What is stuck, if anything is.
    pub fn stuck(&self) -> Option<String> {
        let is_stuck = |run: &Arc<WatchedRun>| run.since.elapsed() > run.budget.lock().saturating_add(self.patience);
        let run = self.runs.lock().iter().filter_map(Weak::upgrade).find(is_stuck)?;
        Some(format!("{} is stuck: it has overrun its time budget by more than --stuck-after", run.job))
    }

    pub fn set_refusing(&self, refusing: bool) {
        self.refusing.store(refusing, Ordering::Relaxed);
    }

    /// Jobs cannot start until the operator mends something, such as a config.
    pub fn is_refusing(&self) -> bool {
        self.refusing.load(Ordering::Relaxed)
    }
}
