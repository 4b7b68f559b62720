//! Which jobs the daemon is asked to run, now or at a deadline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use strum::VariantArray;
use tokio::sync::Notify;

use crate::config::jobs::JobName;
use crate::model::Timestamp;

#[derive(Default)]
pub struct Wakeups {
    /// A set, so that a job woken many times while it runs follows itself once.
    woken: Mutex<BTreeSet<JobName>>,
    deadlines: Mutex<BTreeMap<JobName, Timestamp>>,
    starting: Mutex<BTreeSet<JobName>>,
    changed: Notify,
}

/// Held by a run until it has handed each store to its agent's task. No second run of the job begins meanwhile. Two
/// would find each other at work in store after store, and each such meeting asks for one more run.
pub struct Starting {
    wakeups: Arc<Wakeups>,
    job: JobName,
}

impl Drop for Starting {
    fn drop(&mut self) {
        self.wakeups.starting.lock().remove(&self.job);
        self.wakeups.changed.notify_one();
    }
}

impl Wakeups {
    pub fn start(self: &Arc<Self>, job: JobName) -> Starting {
        self.starting.lock().insert(job);
        Starting { wakeups: Arc::clone(self), job }
    }

    pub fn is_starting(&self, job: JobName) -> bool {
        self.starting.lock().contains(&job)
    }

    pub fn wake(&self, job: JobName) {
        self.woken.lock().insert(job);
        self.changed.notify_one();
    }

    pub fn wake_all(&self) {
        JobName::VARIANTS.iter().for_each(|&job| self.wake(job));
    }

    /// The earliest of a job's deadlines holds.
    pub fn wake_at(&self, job: JobName, at: Timestamp) {
        self.deadlines.lock().entry(job).and_modify(|due| *due = at.min(*due)).or_insert(at);
        self.changed.notify_one();
    }

    pub fn is_woken(&self, job: JobName) -> bool {
        self.woken.lock().contains(&job)
    }

    /// Whether the job was woken; afterwards it is not. The run that follows finds its deadlines anew.
    pub fn take(&self, job: JobName) -> bool {
        let was_woken = self.woken.lock().remove(&job);
        if was_woken {
            self.deadlines.lock().remove(&job);
        }
        was_woken
    }

    /// Wakes the jobs that are due, and gives the next deadline.
    pub fn wake_due(&self, now: Timestamp) -> Option<Timestamp> {
        let mut deadlines = self.deadlines.lock();
        let due: Vec<_> = deadlines.extract_if(.., |_, due| *due <= now).map(|(job, _)| job).collect();
        let next = deadlines.values().min().copied();
        drop(deadlines);
        self.woken.lock().extend(due);
        next
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
