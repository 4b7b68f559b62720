//! What all jobs share: going through the stores, and applying a plan in short batches.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Instant;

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
    /// False while retention must not start: it is switched off, or this runs between its batches.
    pub may_retain: bool,
    pub memory: &'a Memory,
    /// Runs between two batches. The daemon delivers waiting messages here, so that a long job holds none up.
    pub between_batches: &'a dyn Fn(),
}

/// What one process remembers from job to job.
#[derive(Default)]
pub struct Memory {
    /// By job and agent: a store that had nothing due, and need not be opened again until it or the time changes.
    settled: RefCell<HashMap<(String, String), Settled>>,
    /// By agent and key: what an earlier job of this dry run would have taken.
    pub(super) would_take: RefCell<HashSet<(String, String)>>,
}

struct Settled {
    stamp: Stamp,
    during: std::ops::Range<Millis>,
    counts: Vec<(&'static str, usize)>,
}

impl Memory {
    /// Call this when the settings change.
    pub fn forget(&self) {
        self.settled.borrow_mut().clear();
    }
}

impl Pass<'_> {
    /// Runs `work` on each store. A fault in one stops no other.
    pub fn each_store(
        &self,
        report: &mut Report,
        mut work: impl FnMut(&StorePaths, &mut Report) -> Result<()>,
    ) -> Result<()> {
        for store in self.env.site.stores(self.agent)? {
            if self.env.must_stop() {
                report.out_of_time();
                break;
            }
            let (slot, stamp, now) =
                ((self.env.job.to_owned(), store.agent.clone()), Stamp::of(&store), self.env.now());
            let mut part = Report::default();
            let remembered = self.memory.settled.borrow_mut().remove(&slot);
            if let Some(settled) =
                remembered.filter(|settled| Some(settled.stamp) == stamp && settled.during.contains(&now))
            {
                part.counts.extend(settled.counts);
                part.next_due = Some(settled.during.end).filter(|due| *due != Millis::MAX);
                part.any_success = true;
            } else {
                match work(&store, &mut part) {
                    Ok(()) => part.any_success = true,
                    Err(error) => part.error(&error),
                }
                (self.between_batches)();
            }
            let is_quiet = !part.changed
                && part.planned.is_empty()
                && part.problems.is_empty()
                && part.waiting.is_empty()
                && part.notes.is_empty();
            if let Some(stamp) = stamp.filter(|_| is_quiet) {
                let (during, counts) =
                    (now..part.next_due.unwrap_or(Millis::MAX), part.counts.clone().into_iter().collect());
                self.memory.settled.borrow_mut().insert(slot, Settled { stamp, during, counts });
            }
            report.absorb(part);
        }
        Ok(())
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
                (self.between_batches)();
            }
        }
        for (row, outcome) in rows.iter().zip(&outcomes) {
            match outcome {
                Outcome::Done => report.changed = true,
                Outcome::Already => {}
                Outcome::Moved => report.count("moved", 1),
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
