//! How other threads reach a running job: shutdown, and which jobs are asked to run.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::config::jobs::JobName;
use crate::policy::Millis;

#[derive(Default)]
pub struct Control {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    stopping: bool,
    /// The job in hand goes by a config, or a gateway, that has changed since.
    outdated: bool,
    /// A set, so that a job woken many times while it runs follows itself once.
    woken: BTreeSet<JobName>,
    /// The earliest deadline of the daemon's jobs. `None` in a command, which has no other job to give way to.
    next_due: Option<Millis>,
}

impl Control {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stop(&self) {
        self.state().stopping = true;
        self.changed.notify_all();
    }

    pub fn is_stopping(&self) -> bool {
        self.state().stopping
    }

    pub fn set_outdated(&self, outdated: bool) {
        self.state().outdated = outdated;
    }

    pub fn is_outdated(&self) -> bool {
        self.state().outdated
    }

    pub fn wake(&self, job: JobName) {
        self.state().woken.insert(job);
        self.changed.notify_all();
    }

    pub fn is_woken(&self, job: JobName) -> bool {
        self.state().woken.contains(&job)
    }

    /// The daemon calls this before each job.
    pub fn set_next_due(&self, at: Millis) {
        self.state().next_due = Some(at);
    }

    /// Whether a job that ends early and wakes itself will be run again.
    pub fn is_daemon(&self) -> bool {
        self.state().next_due.is_some()
    }

    /// Whether the daemon has another job to run. The spool does not count: it is served between batches.
    pub fn has_work_besides(&self, job: JobName, now: Millis) -> bool {
        let state = self.state();
        let another_is_woken = state.woken.iter().any(|woken| ![job, JobName::SpoolIngest].contains(woken));
        state.next_due.is_some_and(|due| due <= now || another_is_woken)
    }

    /// Whether the job was woken; afterwards it is not.
    pub fn take(&self, job: JobName) -> bool {
        self.state().woken.remove(&job)
    }

    /// Leaves the write lock free for a while after holding it. Other writers poll for it, at times
    /// 100 ms apart, and would starve if one batch followed another at once.
    pub fn rest_after(&self, held: Duration) {
        self.wait_for(&[JobName::SpoolIngest], held / 3);
    }

    /// Sleeps until `timeout`, shutdown, or one of `jobs` is woken. False on the timeout.
    pub fn wait_for(&self, jobs: &[JobName], timeout: Duration) -> bool {
        let asleep = |state: &mut State| !state.stopping && !jobs.iter().any(|job| state.woken.contains(job));
        !self
            .changed
            .wait_timeout_while(self.state(), timeout, asleep)
            .unwrap_or_else(PoisonError::into_inner)
            .1
            .timed_out()
    }
}
