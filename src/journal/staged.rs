//! What a restore writes before the entry, and uses up after it. The JSON is part of the journal's format.

use serde::{Deserialize, Serialize};

use crate::model::SessionId;
use crate::policy::session::RealActivity;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Staged {
    pub transcripts: Vec<NewTranscript>,
    /// The session whose undo is used up.
    pub used_undo: Option<SessionId>,
    /// To put back once the entry is written. Only the store can read these.
    pub rows: Vec<Vec<u8>>,
    /// Set if the session comes back as old as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_ages: Option<RealActivity>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTranscript {
    pub session_id: SessionId,
    /// How many it has when it is whole.
    pub events: i64,
    /// The name of the archive that it takes the place of.
    pub archive: Option<String>,
}
