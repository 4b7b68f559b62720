//! The one path of a step: choosing the applier, applying in short batches, and reporting what became of each.

use std::time::{Duration, Instant};

use super::ahead::is_deletion;
use super::claims::Sparing;
use super::preview::Preview;
use super::progress::Share;
use super::{Applied, Count, Direct, Env, Live, Report, Restored, RoutedMessage};
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::model::SessionId;
use crate::policy::Session;
use crate::policy::step::{Change, Step};

/// The way to change one store at this moment. An error of kind `TryLater` means that the gateway has started or stopped.
pub trait Applier {
    /// One short batch, with a result for each of the first steps. Call it again with the rest.
    fn apply(&self, steps: &[Step]) -> Result<Vec<Applied>>;

    fn apply_one(&self, step: Step) -> Result<Applied> {
        Ok(self.apply(&[step])?.pop().unwrap_or(Applied::Changed))
    }

    /// Archives the session of a deletion that has to wait, and returns it as it then is. Only a gateway deletes so slowly.
    fn archive_ahead(&self, _deletion: &Step) -> Result<Option<Session>> {
        Ok(None)
    }

    /// A result for every message. Once one waits, so do those behind it in its session.
    fn deliver(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>>;

    /// Applies a [`Change::Restore`], and says what came back.
    fn restore(&self, step: &Step) -> Result<Restored>;

    /// Called between two batches, with how long the first took.
    fn rest_after(&self, _batch_took: Duration) {}
}

impl<'a> Env<'a> {
    pub fn applier(&self, store: &StorePaths) -> Result<Box<dyn Applier + 'a>> {
        Ok(Box::new(Sparing { env: *self, agent: store.agent.clone(), inner: self.way_to_change(store)? }))
    }

    fn way_to_change(&self, store: &StorePaths) -> Result<Box<dyn Applier + 'a>> {
        if let Some(dry_run) = self.dry_run {
            return Ok(Box::new(Preview { env: *self, store: store.clone(), dry_run }));
        }
        if self.directory.gateway.running {
            Ok(Box::new(Live::open(*self, store)?))
        } else {
            Ok(Box::new(Direct::open(*self, store)?))
        }
    }

    /// Applies steps until each has a result, time is up, or an error ends it. So the result may be shorter than
    /// `steps`. They are left in the order in which they were tried.
    pub fn carry_out(&self, store: &StorePaths, steps: &mut [Step], report: &mut Report) -> Result<Vec<Applied>> {
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        match self.dry_run {
            Some(_) => self.note_obstacle(store, report),
            None => steps.sort_by_key(place_in_batches),
        }
        let deletions = self.expect_deletions(steps);
        let (ahead, mut fresh_steps) = (self.archive_ahead(store, steps)?, Vec::new());
        if !ahead.is_empty() {
            report.changed = true;
            // What the gateway still lists goes first.
            steps.sort_by_key(|step| ahead.has(step.key));
            fresh_steps.extend(steps.iter().map(|step| ahead.step(*step)));
        }
        let to_apply = if ahead.is_empty() { &*steps } else { &fresh_steps[..] };
        let results = self.in_batches(&*self.applier(store)?, to_apply, deletions, report)?;
        for (step, applied) in steps.iter().zip(&results) {
            self.report_step(store, step, applied, report);
        }
        Ok(results)
    }

    fn in_batches(
        &self,
        applier: &dyn Applier,
        steps: &[Step],
        mut deletions: Share,
        report: &mut Report,
    ) -> Result<Vec<Applied>> {
        let mut results = Vec::with_capacity(steps.len());
        while results.len() < steps.len() {
            if self.must_stop() {
                report.out_of_time();
                break;
            }
            let started = Instant::now();
            match applier.apply(&steps[results.len()..]) {
                Ok(more) => {
                    let dealt_with = steps[results.len()..].iter().zip(&more).filter(|(step, _)| is_deletion(step));
                    dealt_with.for_each(|(_, applied)| deletions.advance(*applied == Applied::Done));
                    results.extend(more);
                }
                Err(error) if results.is_empty() => return Err(error),
                Err(error) => {
                    report.error(&error);
                    break;
                }
            }
            if results.len() < steps.len() {
                applier.rest_after(started.elapsed());
            }
        }
        Ok(results)
    }

    fn report_step(&self, store: &StorePaths, step: &Step, applied: &Applied, report: &mut Report) {
        match applied {
            Applied::Done => {
                report.changed = true;
                self.list(report, &store.agent, step.key, &step.action(), || {
                    step.reason.describe(&self.directory.settings)
                });
            }
            Applied::Already => {}
            Applied::Changed => {
                report.count(Count::LeftAlone, 1);
                report.plan_is_stale = true;
            }
            Applied::UnderWay => report.count(Count::Waiting, 1),
            // A busy session is no reason to try the whole pass again.
            Applied::Busy(reason) | Applied::Refused(reason) | Applied::Unanswered { reason, .. } => {
                report.count(Count::Waiting, 1);
                report.note(format!("{}: {reason}", step.key));
            }
            Applied::Failed(error) => {
                report.count(Count::Failed, 1);
                report.error(&Error::failed(format!("{} stays as it is: {error}", step.key)));
            }
        }
    }
}

/// Archivings come before deletions, which are slow. Both go in the order of the transcripts' indexes, so that a batch
/// rewrites few of their pages. Other steps keep their order.
fn place_in_batches<'a>(step: &Step<'a>) -> Option<(bool, Option<&'a SessionId>)> {
    match step.change {
        Change::Archive { .. } => Some((false, step.session_id())),
        Change::Delete(_) => Some((true, step.session_id())),
        Change::Reset | Change::Pin | Change::Unpin | Change::Destroy(..) | Change::Restore(_) => None,
    }
}
