//! What all jobs share: passing over stores with nothing due, and applying a plan in short batches.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use parking_lot::Mutex;

use super::Report;
use crate::apply::{Env, Outcome};
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::policy::Millis;
use crate::store::Stamp;

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub env: Env<'a>,
    pub dry_run: bool,
    /// Only this agent's store.
    pub agent: Option<&'a str>,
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
    settled: Mutex<HashMap<(String, String), Settled>>,
    /// By agent and key: what an earlier job of this dry run would have taken.
    pub(super) would_take: Mutex<HashSet<(String, String)>>,
}

struct Settled {
    stamp: Stamp,
    during: std::ops::Range<Millis>,
    counts: Vec<(&'static str, usize)>,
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
        let (slot, stamp, now) = ((self.env.job.to_owned(), store.agent.clone()), Stamp::of(store), self.env.now());
        let settled = self.memory.settled.lock();
        let settled =
            settled.get(&slot).filter(|settled| Some(settled.stamp) == stamp && settled.during.contains(&now))?;
        Some(Report {
            counts: settled.counts.iter().copied().collect(),
            next_due: Some(settled.during.end).filter(|due| *due != Millis::MAX),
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
        let (slot, stamp, now) = ((self.env.job.to_owned(), store.agent.clone()), Stamp::of(store), self.env.now());
        match work(&mut report) {
            Ok(()) => report.any_success = true,
            Err(error) => report.error(&error),
        }
        let is_quiet = !report.changed
            && report.planned.is_empty()
            && report.problems.is_empty()
            && report.waiting.is_empty()
            && report.notes.is_empty();
        let mut settled = self.memory.settled.lock();
        settled.remove(&slot);
        if let Some(stamp) = stamp
            && is_quiet
            && self.env.control.settings_version() == self.env.settings_version
        {
            let during = now..report.next_due.unwrap_or(Millis::MAX);
            settled.insert(slot, Settled { stamp, during, counts: report.counts.clone().into_iter().collect() });
        }
        report
    }

    /// Says why `what`, which is due, is left to the gateway. If the gateway cannot be asked, the work is waiting.
    pub fn report_missing_plugin(&self, what: &str, report: &mut Report) {
        let site = self.env.site;
        if !site.gateway.running {
            return;
        }
        match self.env.link.plugin(site) {
            Ok(plugin) => report.note(format!(
                "{what} left to the gateway, as the plugin is {}; `sessionwarden status` says what to do",
                plugin.state()
            )),
            Err(error) => report.error(&error),
        }
    }

    /// Calls `batch` until every row has an outcome or time is up. An error ends it too, and goes into the report.
    /// So the result may be shorter than `rows`.
    pub fn in_batches<R>(
        &self,
        rows: &[R],
        report: &mut Report,
        key_of: impl Fn(&R) -> &str,
        mut batch: impl FnMut(&[R]) -> Result<Vec<Outcome>>,
    ) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::with_capacity(rows.len());
        while outcomes.len() < rows.len() {
            if self.env.must_stop() {
                report.out_of_time();
                break;
            }
            let started = Instant::now();
            match batch(&rows[outcomes.len()..]) {
                Ok(more) => outcomes.extend(more),
                Err(error) if outcomes.is_empty() => return Err(error),
                Err(error) => {
                    report.error(&error);
                    break;
                }
            }
            if outcomes.len() < rows.len() {
                self.env.control.rest_after(started.elapsed());
            }
        }
        for (row, outcome) in rows.iter().zip(&outcomes) {
            match outcome {
                Outcome::Done => report.changed = true,
                Outcome::Already => {}
                Outcome::Moved => {
                    report.count("moved", 1);
                    report.plan_is_stale = true;
                }
                // A busy session is no reason to try the whole pass again.
                Outcome::Wait(reason) | Outcome::Refused(reason) => {
                    report.count("waiting", 1);
                    report.note(format!("{}: {reason}", key_of(row)));
                }
                Outcome::Failed(error) => {
                    report.count("failed", 1);
                    report.error(&Error::failed(format!("{} stays as it is: {error}", key_of(row))));
                }
            }
        }
        Ok(outcomes)
    }
}
