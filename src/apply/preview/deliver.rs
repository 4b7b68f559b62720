//! What spooled messages would do.

use super::Preview;
use crate::apply::{Applied, Parcel};
use crate::base::Result;

/// What the dry run has taken from the spool so far.
#[derive(Default)]
pub struct Delivered;

impl Preview<'_> {
    pub(super) fn deliver_messages(&self, parcels: &[Parcel]) -> Result<Vec<Applied>> {
        Ok(vec![Applied::Done; parcels.len()])
    }
}
