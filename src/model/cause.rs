//! The `cause` of a record in the history.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// One of a few fixed words, which are a stored format. Most are only counted and shown. Those that code goes by are
/// named here.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CauseWord(Cow<'static, str>);

impl CauseWord {
    /// The operator or the sender asked for it.
    pub const MANUAL: Self = Self::new("manual");
    /// An erasure's own records, and a deletion that is the first step of a rule's erasure.
    pub const ERASE: Self = Self::new("erase");
    /// The archiving with which a deletion begins beside a gateway.
    pub const BEFORE_DELETE: Self = Self::new("before-delete");
    /// An import that added to a transcript, under a key that kept its entry.
    pub const TRANSCRIPT_ONLY: Self = Self::new("transcript");
    /// A message was set aside though its session has it, since no reply was made or sent.
    pub const TURN_FAILED: Self = Self::new("failed");
    /// A move's last record under the old key.
    pub const MOVED_AWAY: Self = Self::new("away");
    /// Comes just before that, if the move was interrupted and another run finished it.
    pub const MOVE_FINISHED: Self = Self::new("finished");
    /// Holds, under the new key, the undo of a session that was deleted before its move.
    pub const MOVED_DELETED: Self = Self::new("deleted");
    /// Before the journal's format 5, a live move kept the entry that the gateway had dropped in such a record.
    pub const MOVE_RELEASED: Self = Self::new("released");

    pub const fn new(word: &'static str) -> Self {
        Self(Cow::Borrowed(word))
    }

    pub fn stored(word: String) -> Self {
        Self(word.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&'static str> for CauseWord {
    fn from(word: &'static str) -> Self {
        Self::new(word)
    }
}
