//! The spool's files and the journal, changed for real.

use std::cell::Cell;
use std::path::Path;
use std::time::Instant;

use indexmap::IndexMap;

use super::{NextRun, SpoolApplier, removal};
use crate::apply::{Env, Live, Report};
use crate::base::text::printable;
use crate::base::{Result, crash};
use crate::journal::{Effects, Identity};
use crate::model::AgentId;
use crate::spool::{Position, Queue, Refused, SpoolFile};

pub(super) struct Files<'a> {
    env: Env<'a>,
    queue: &'a Queue,
    /// When a file last left the queue.
    taken_at: Cell<Option<Instant>>,
}

impl<'a> Files<'a> {
    pub fn new(env: Env<'a>, queue: &'a Queue) -> Self {
        Self { env, queue, taken_at: Cell::default() }
    }
}

fn log_set_aside(copy: &Path, reason: &str) {
    tracing::warn!(file = %printable(&copy.to_string_lossy()), "set aside: {}", printable(reason));
}

impl SpoolApplier for Files<'_> {
    fn begin_round(&self, report: &mut Report) -> Result<()> {
        if self.env.capabilities().is_live()
            && let Err(error) = Live::hand_over_notices(self.env)
        {
            report.error(&error);
        }
        self.queue.create()?;
        removal::requeue_changed(self.queue)
    }

    fn end_round(&self, next_run: NextRun, report: &mut Report) -> Result<()> {
        removal::remove_taken(self.env, self.queue, self.taken_at.take(), next_run, report)
    }

    fn lists_waiting_messages(&self) -> bool {
        false
    }

    fn scratch(&self) -> Option<&Path> {
        Some(&self.queue.tmp)
    }

    fn unsettled_agents(&self) -> Result<Vec<AgentId>> {
        self.env.journal.agents_with_unsettled_messages()
    }

    fn digests(&self, identities: &[Identity]) -> Result<Vec<Option<i64>>> {
        self.env.journal.digests(identities.iter().copied())
    }

    /// They are in the history.
    fn list_changes(&self, _: &AgentId, _: &mut Report) {}

    fn keeps_bookmarks(&self) -> bool {
        true
    }

    fn bookmark(&self, file: &SpoolFile, position: Position) -> Result<()> {
        self.queue.bookmark(file, position)
    }

    fn take_out(&self, file: &SpoolFile) -> Result<()> {
        self.queue.take_out(file)?;
        self.taken_at.set(Some(Instant::now()));
        crash::point("after-file-removal");
        Ok(())
    }

    fn set_aside(&self, messages: Vec<Refused>, reason: &str) -> Result<()> {
        log_set_aside(&self.queue.set_aside(messages)?, reason);
        Ok(())
    }

    fn set_aside_file(&self, path: &Path, reason: &str) -> Result<()> {
        let copy = self.queue.set_aside_file(path, reason)?;
        log_set_aside(&copy, &format!("{}: {reason}", path.file_name().unwrap_or_default().display()));
        Ok(())
    }

    fn commit_set_aside(&self, effects: IndexMap<AgentId, Effects>) -> Result<()> {
        self.queue.sync_set_aside()?;
        crash::point("after-set-aside");
        effects.iter().try_for_each(|(agent, effects)| self.env.journal.record(agent, effects))
    }
}
