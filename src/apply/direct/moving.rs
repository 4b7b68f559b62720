//! How the old key lets go of a session that is moved while no gateway runs.

use super::{Direct, unchanged};
use crate::apply::Applied;
use crate::apply::moving::Moving;
use crate::base::{Result, crash};
use crate::policy::Session;
use crate::store::Reader;

impl Direct<'_> {
    /// Call it on the old key's store. Another database has its copy by now.
    pub(in crate::apply) fn leave(&self, moving: &Moving, session: Option<&Session>) -> Result<Applied> {
        let left = self.batch(|writer, _| {
            // A batch that was planned before the claim may still have got in, and so may a gateway.
            if !self.is_as_planned(writer, moving, session)? {
                Ok(Applied::Changed)
            } else if moving.changes_database() {
                moving.remove_rows(writer, moving.from).map(|()| Applied::Done)
            } else {
                moving.hand_over_with_entry(writer).map(|()| Applied::Done)
            }
        })?;
        crash::point("after-store-commit");
        Ok(left)
    }

    fn is_as_planned(&self, store: &Reader, moving: &Moving, session: Option<&Session>) -> Result<bool> {
        let is_unchanged =
            session.map_or(Ok(true), |session| unchanged(store, session).map(|entry| entry.is_some()))?;
        if !is_unchanged || !moving.has_planned_transcripts(store)? {
            return Ok(false);
        } else if !moving.changes_database() {
            return Ok(true);
        }
        let Some(copy) = self.env.read(&moving.target)? else { return Ok(false) };
        moving.cargo.windows.iter().try_fold(true, |all, id| Ok(all && copy.events_held(id)? == store.events_held(id)?))
    }
}
