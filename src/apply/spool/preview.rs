//! The spool in a dry run: every file stays where it is.

use std::path::Path;

use indexmap::IndexMap;

use super::{NextRun, SpoolApplier};
use crate::apply::{DryRun, Env, Report};
use crate::base::Result;
use crate::journal::{Effects, Identity};
use crate::model::{AgentId, Worded};
use crate::spool::{Position, Refused, SpoolFile};

pub(super) struct SpoolPreview<'a> {
    pub env: Env<'a>,
    pub dry_run: &'a DryRun,
}

impl SpoolApplier for SpoolPreview<'_> {
    fn begin_round(&self, _: &mut Report) -> Result<()> {
        Ok(())
    }

    fn end_round(&self, _: NextRun, _: &mut Report) -> Result<()> {
        Ok(())
    }

    fn lists_waiting_messages(&self) -> bool {
        true
    }

    fn scratch(&self) -> Option<&Path> {
        None
    }

    /// A real run would have settled them as it began.
    fn unsettled_agents(&self) -> Result<Vec<AgentId>> {
        Ok(Vec::new())
    }

    fn digests(&self, identities: &[Identity]) -> Result<Vec<Option<i64>>> {
        let stored = self.env.journal.digests(identities.iter().copied())?;
        let delivered = self.dry_run.delivered.lock();
        Ok(identities
            .iter()
            .zip(stored)
            .map(|(identity, stored)| stored.or(delivered.receipts.get(identity).copied()))
            .collect())
    }

    fn list_changes(&self, agent: &AgentId, report: &mut Report) {
        for record in self.dry_run.delivered.lock().records.remove(agent).unwrap_or_default() {
            report.plan(agent, &record.key, record.change_kind.word(), &record.reason);
        }
    }

    fn keeps_bookmarks(&self) -> bool {
        false
    }

    fn bookmark(&self, _: &SpoolFile, _: Position) -> Result<()> {
        Ok(())
    }

    fn take_out(&self, _: &SpoolFile) -> Result<()> {
        Ok(())
    }

    fn set_aside(&self, _: Vec<Refused>, _: &str) -> Result<()> {
        Ok(())
    }

    fn set_aside_file(&self, _: &Path, _: &str) -> Result<()> {
        Ok(())
    }

    fn commit_set_aside(&self, _: IndexMap<AgentId, Effects>) -> Result<()> {
        Ok(())
    }
}
