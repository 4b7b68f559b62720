//! A dry run: the applier that changes nothing but the overlay, and all else in which a dry run differs from a real one.

mod deliver;

use parking_lot::Mutex;

use super::{Applied, Applier, Env, Report, Restored, RoutedMessage, restore};
use crate::base::Result;
use crate::catalog::overlay::{Edit, Overlay};
use crate::config::StorePaths;
use crate::journal::Journal;
use crate::model::{AgentId, SessionKey};
use crate::policy::disk_limits::Text;
use crate::policy::session::NotedActivity;
use crate::policy::step::{Change, Step};
use crate::store::new_session_id;

/// What a dry run would have changed so far, through all of its jobs.
#[derive(Default)]
pub struct DryRun {
    pub overlay: Overlay,
    pub delivered: Mutex<deliver::Delivered>,
}

impl DryRun {
    pub(super) fn has_imported(&self, store: &StorePaths) -> bool {
        self.delivered.lock().imported.contains(&store.index)
    }
}

pub struct Preview<'a> {
    pub env: Env<'a>,
    pub store: StorePaths,
    pub dry_run: &'a DryRun,
}

impl Applier for Preview<'_> {
    fn apply(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let (now, mut edits) = (self.env.now(), Vec::with_capacity(steps.len()));
        for step in steps {
            let edit = match (step.change, step.expect) {
                (Change::Restore(_), _) => {
                    self.restore(step)?;
                    continue;
                }
                (Change::Destroy(Text::Archive { .. } | Text::Earlier { .. }, _), _) | (_, None) => continue,
                (Change::Destroy(Text::Session { .. }, _), _) => Edit::Destroyed,
                (Change::Pin, _) => Edit::Held(true),
                (Change::Unpin, _) => Edit::Held(false),
                (Change::Delete(_), _) => Edit::Deleted,
                (Change::Archive { archive_reason }, _) => Edit::Archived { at: now, archive_reason },
                (Change::Reset, Some(session)) => Edit::Reset {
                    session_id: new_session_id(),
                    noted: NotedActivity { stamp: now, real: session.real_activity() },
                },
            };
            edits.push((step.key.to_owned(), edit));
        }
        self.dry_run.overlay.edit(&self.store.agent, edits);
        Ok(vec![Applied::Done; steps.len()])
    }

    fn deliver(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
        self.deliver_messages(routed_messages)
    }

    /// No later step of a dry run looks at a restored session, so the overlay is left alone.
    fn restore(&self, step: &Step) -> Result<Restored> {
        let prepared = restore::prepare(self.env, &self.store, step)?;
        Ok(prepared.map_or_else(|| Restored::whole(restore::ARCHIVED_SESSION), |prepared| prepared.restored()))
    }
}

impl Env<'_> {
    /// Adds a row to the plan that a dry run prints. A real run's rows are in the journal.
    pub fn list(
        &self,
        report: &mut Report,
        agent: &AgentId,
        key: &SessionKey,
        action: &str,
        reason: impl FnOnce() -> String,
    ) {
        if self.dry_run.is_some() {
            report.plan(agent, key, action, &reason());
        }
    }

    /// The plan is worth seeing even while the store cannot be changed, so this is a note and no refusal.
    pub(super) fn note_obstacle(&self, store: &StorePaths, report: &mut Report) {
        if let Some(refusal) = self.obstacle_to_changes(store) {
            report.note(format!("a real run would have to wait: {refusal}"));
        }
    }

    /// Writes to the journal, unless this is a dry run.
    pub fn remember(&self, write: impl FnOnce(&Journal) -> Result<()>) -> Result<()> {
        if self.dry_run.is_some() { Ok(()) } else { write(self.journal) }
    }

    /// Work that cannot be done makes a real run exit with 75. A dry run only says so.
    pub fn cannot(&self, report: &mut Report, what_and_why: String) {
        if self.dry_run.is_some() { report.note(what_and_why) } else { report.wait(what_and_why) }
    }

    /// The stores that exist, and those that this dry run would have created: all of them, or one agent's.
    pub fn each_store(&self, only: Option<&AgentId>, mut visit: impl FnMut(StorePaths)) -> Result<()> {
        let mut to_create: Vec<_> = self.dry_run.iter().flat_map(|dry_run| dry_run.overlay.agents()).collect();
        to_create.retain(|agent| only.is_none_or(|only| only == agent));
        for store in self.directory.each_store(only)? {
            to_create.retain(|agent| *agent != store.agent);
            visit(store);
        }
        to_create.iter().for_each(|agent| visit(self.directory.layout.store(agent)));
        Ok(())
    }
}
