//! Whether the thread that runs the jobs is getting on, as other threads see it.
//!
//! Before each step that thread says how long the step may take: a job's time budget, or a sleep. So a
//! long job is healthy for as long as its budget lasts, and a thread that hangs anywhere is found out.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::config::jobs::JobName;

pub struct Health {
    /// How far a step may overrun. A job finishes the transaction or gateway call in hand.
    patience: Duration,
    state: Mutex<State>,
}

struct State {
    job: Option<JobName>,
    /// Monotonic, so that neither a step of the wall clock nor a suspend looks like a hang.
    since: Instant,
    allowed: Duration,
    refusing: bool,
}

impl Health {
    pub fn new(patience: Duration) -> Self {
        let state = State { job: None, since: Instant::now(), allowed: Duration::ZERO, refusing: false };
        Self { patience, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `job` is `None` between jobs.
    pub fn begin(&self, job: Option<JobName>, allowed: Duration) {
        let mut state = self.state();
        (state.job, state.since, state.allowed) = (job, Instant::now(), allowed);
    }

    /// What is stuck, if anything is.
    pub fn stuck(&self) -> Option<String> {
        let state = self.state();
        (state.since.elapsed() > state.allowed.saturating_add(self.patience)).then(|| match state.job {
            Some(job) => format!("{job} is stuck: it has overrun its time budget by more than --stuck-after"),
            None => "the worker is stuck between two jobs".to_owned(),
        })
    }

    pub fn set_refusing(&self, refusing: bool) {
        self.state().refusing = refusing;
    }

    /// Jobs cannot start until the operator mends something, such as a config.
    pub fn is_refusing(&self) -> bool {
        self.state().refusing
    }
}
