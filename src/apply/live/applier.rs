//! Takes each step to the gateway's call for it, one at a time.

use super::Live;
use crate::apply::{Applied, Applier, Parcel, Restored};
use crate::base::Result;
use crate::policy::step::{Change, Step};

impl Applier for Live<'_> {
    fn apply(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let Some(step) = steps.first() else { return Ok(Vec::new()) };
        Ok(vec![match (step.change, step.expect) {
            (Change::Restore(_), _) => Live::restore(self, step.key).map(|_| Applied::Done)?,
            (Change::Destroy(..), _) => Applied::Refused("text is destroyed only while the gateway is stopped".into()),
            (_, None) => Applied::Changed,
            (Change::Reset, Some(session)) => self.reset(step, session)?,
            (Change::Archive { .. } | Change::Delete(_), Some(session)) => self.retire(step, session)?,
        }])
    }

    fn deliver(&self, parcels: &[Parcel]) -> Result<Vec<Applied>> {
        Live::deliver(self, parcels)
    }

    fn restore(&self, step: &Step) -> Result<Restored> {
        Live::restore(self, step.key).map(Restored::whole)
    }
}
