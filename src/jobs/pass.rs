//! What all jobs share: passing over stores with nothing due.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{Count, Report};
use crate::apply::Env;
use crate::apply::erase::aging::AgeCache;
use crate::base::Result;
use crate::catalog::EndingCache;
use crate::config::StorePaths;
use crate::model::{AgentId, Timestamp};
use crate::store::Stamp;

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub env: Env<'a>,
    /// Only this agent's store.
    pub agent: Option<&'a AgentId>,
    /// False if retention is switched off.
    pub may_retain: bool,
    pub memory: &'a Memory,
    /// The daemon runs this, and will run it again.
    pub is_scheduled: bool,
}

/// What one process remembers from job to job.
#[derive(Default)]
pub struct Memory {
    /// By job and agent: a store that had nothing due, and need not be opened again until it or the time changes.
    settled: Mutex<HashMap<String, HashMap<AgentId, Settled>>>,
    pub endings: EndingCache,
    pub ages: AgeCache,
}

struct Settled {
    stamp: Stamp,
    during: std::ops::Range<Timestamp>,
    counts: Box<[(Count, usize)]>,
}

impl Memory {
    /// Call this when the settings change.
    pub fn forget(&self) {
        self.settled.lock().clear();
    }
}

impl Pass<'_> {
    /// What the job reported when it last looked at the store, if nothing has changed or come due since.
    pub fn recall(&self, store: &StorePaths) -> Option<Report> {
        let (stamp, now) = (Stamp::of(store)?, self.env.now());
        let by_job = self.memory.settled.lock();
        let settled = by_job.get(self.env.job)?.get(&store.agent)?;
        if settled.stamp != stamp || !settled.during.contains(&now) {
            return None;
        }
        Some(Report {
            counts: settled.counts.iter().copied().collect(),
            next_due: Some(settled.during.end).filter(|due| *due != Timestamp::MAX),
            any_success: true,
            ..Report::default()
        })
    }

    /// Runs `work` on the store. A fault goes into the report, so that it stops no other store.
    pub fn visit(&self, store: &StorePaths, work: impl FnOnce(&mut Report) -> Result<()>) -> Report {
        let mut report = Report::default();
        if self.env.must_stop() {
            report.out_of_time();
            return report;
        }
        let (stamp, now) = (Stamp::of(store), self.env.now());
        match work(&mut report) {
            Ok(()) => report.any_success = true,
            Err(error) => report.error(&error),
        }
        let is_quiet = !report.changed
            && report.planned.is_empty()
            && report.problems.is_empty()
            && report.waiting.is_empty()
            && report.notes.is_empty();
        let mut by_job = self.memory.settled.lock();
        let settled = by_job.entry(self.env.job.to_owned()).or_default();
        settled.remove(&store.agent);
        if let Some(stamp) = stamp
            && is_quiet
            && self.env.control.settings_version() == self.env.settings_version
        {
            let during = now..report.next_due.unwrap_or(Timestamp::MAX);
            let counts = report.counts.clone().into_iter().collect();
            settled.insert(store.agent.clone(), Settled { stamp, during, counts });
        }
        report
    }
}
