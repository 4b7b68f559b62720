//! Pinning and unpinning. Neither moves any of the session's times.

use super::{Direct, unchanged};
use crate::apply::Applied;
use crate::base::Result;
use crate::policy::step::{Change, Step};

impl Direct<'_> {
    pub(super) fn set_holds(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        self.batch(|writer, effects| {
            self.first_rows(steps, |step| {
                let (Change::Pin | Change::Unpin) = step.change else { return Ok(None) };
                let Some(session) = step.expect else { return Ok(Some(Applied::Changed)) };
                let Some(mut entry) = unchanged(writer, session)? else { return Ok(Some(Applied::Changed)) };
                entry.set_held(matches!(step.change, Change::Pin));
                writer.put_node(step.key, &entry)?;
                effects.records.push(self.env.record_of(step));
                Ok(Some(Applied::Done))
            })
        })
    }
}
