//! Spooled messages that were set aside. Their names and reasons can hold people's text, so they are only counted.

use super::{Alert, Edit, Observed, Plan};
use crate::model::{Span, Timestamp};

/// The time of the newest file that has been told.
const TOLD: &str = "set-aside";
/// A failed turn may be the first of an outage, whose alert then takes it along.
const OUTAGE_SHOWS_WITHIN: Span = Span::minutes(1);

pub struct SetAsideFile {
    pub at: Timestamp,
    pub has_failed_turn: bool,
}

pub(super) fn add(plan: &mut Plan, observed: &Observed) {
    let told_up_to = plan.marks.get(TOLD);
    let new: Vec<_> = observed.set_aside.iter().filter(|file| Some(file.at) > told_up_to).collect();
    let Some(newest) = new.iter().map(|file| file.at).max() else { return };
    let has_outage = observed.stores.iter().any(|store| !store.outages.is_empty());
    let can_wait =
        new.iter().all(|file| file.has_failed_turn && (has_outage || (plan.now - file.at).abs() < OUTAGE_SHOWS_WITHIN));
    let files = if new.len() == 1 { "1 file".to_owned() } else { format!("{} files", new.len()) };
    let text = format!(
        "Spooled messages were set aside and got no reply ({files}). `sessionwarden spool list` gives the reasons; \
         once those are mended, run `sessionwarden spool retry --all`."
    );
    let edits = vec![Edit::set(TOLD, newest)];
    plan.alerts.push(Alert { topic: "files set aside", listed_by: "spool list", text, can_wait, edits });
}
