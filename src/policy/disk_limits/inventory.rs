//! What a store holds, as far as the limits need to know.

use crate::model::{AgentId, SessionId, SessionKey, Timestamp};
use crate::policy::Session;

pub struct Inventory<'a> {
    pub agent: &'a AgentId,
    pub sessions: &'a [Session],
    /// Keys whose entry is damaged.
    pub unreadable: &'a [SessionKey],
    pub transcripts: &'a [Transcript],
    pub archives: &'a [StoredArchive],
    /// Without the free pages and the WAL, which go back without destroying anything.
    pub database_bytes: u64,
    /// Transcript files that a legacy index names.
    pub legacy_bytes: u64,
    /// Other agents keep their archives in the same folder, or could.
    pub shares_folder: bool,
}

/// A transcript in the database.
#[derive(Clone, Debug)]
pub struct Transcript {
    pub session_id: SessionId,
    pub key: SessionKey,
    pub updated_at: Timestamp,
    /// Its share of the database, with its indexes and search rows.
    pub bytes: u64,
}

/// The gateway takes rows before files that stand alone, and the latter by when they were last written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ArchiveForm {
    Row,
    /// A row whose file the gateway has yet to write.
    UnpublishedRow,
    File {
        modified_ns: i128,
    },
}

#[derive(Clone, Debug)]
pub struct StoredArchive {
    pub name: String,
    /// For a file that stands alone, its transcript's name without `.jsonl`.
    pub session_id: SessionId,
    /// From its row, or from the journal.
    pub key: Option<SessionKey>,
    pub form: ArchiveForm,
    pub created_at: Timestamp,
    pub row_bytes: u64,
    pub file_bytes: u64,
}

impl StoredArchive {
    pub(super) fn is_of_reset(&self) -> bool {
        !self.name.contains(".jsonl.deleted.")
    }

    /// Whether the name ends as the gateway's do: `.<time>[.<generation>][.zst]`. Someone's copy of one does not.
    pub(super) fn has_gateways_name(&self) -> bool {
        let name = self.name.strip_suffix(".zst").unwrap_or(&self.name);
        let parts = name.rsplit_once(".jsonl.deleted.").or_else(|| name.rsplit_once(".jsonl.reset."));
        let Some((time, rest)) = parts.and_then(|(_, tail)| tail.split_once('Z')) else { return false };
        let shape = time.replace(|c: char| c.is_ascii_digit(), "0");
        let is_generation = |text: &str| text.len() == 32 && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        matches!(shape.as_str(), "0000-00-00T00-00-00" | "0000-00-00T00-00-00.000")
            && (rest.is_empty() || rest.strip_prefix('.').is_some_and(is_generation))
            && !name.contains('/')
    }
}
