//! The gateway's own verdict on a session's last run, as the entry records it.

use serde_json::value::RawValue;

use crate::model::Timestamp;
use crate::model::entry::time_of;
use crate::model::ids::non_blank;
use crate::model::json::text_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum RunStatus {
    Running,
    Done,
    Failed,
    Timeout,
    /// Someone stopped it. 2026.9.6 also writes this when it gives up on a channel's turn after empty answers.
    Killed,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct LastRun {
    pub status: Option<RunStatus>,
    /// In the words that the gateway showed to the person, which say what it took the cause to be.
    pub error: Option<Box<str>>,
    pub ended_at: Option<Timestamp>,
}

impl LastRun {
    /// Takes in an entry's field, if it is one of these.
    pub(super) fn absorb(&mut self, name: &str, value: &RawValue) {
        match name {
            "status" => self.status = value.get().trim_matches('"').parse().ok(),
            "lastRunError" => self.error = text_of(value).as_deref().and_then(non_blank).map(Box::from),
            "endedAt" => self.ended_at = time_of(value),
            _ => {}
        }
    }

    /// A release that stores no status still stores the error.
    pub fn outcome(&self) -> Option<RunStatus> {
        self.status.or(self.error.as_ref().map(|_| RunStatus::Failed))
    }
}
