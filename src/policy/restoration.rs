//! What a restore brings back, and at what age.

use super::keeper::LastReply;
use super::session::RealActivity;
use crate::model::{ConversationId, SessionId, Timestamp};

#[derive(Clone, Debug, PartialEq)]
pub struct PastConversation {
    pub id: ConversationId,
    pub session_id: SessionId,
    /// It was a deleted session's, or a file-backed gateway set it aside.
    pub is_in_archive: bool,
    /// It ends a transcript in the database, so the session can go on in that. Any other has to be copied.
    pub can_be_continued: bool,
    pub has_persons_message: bool,
    /// The time of its first event.
    pub began_at: Option<Timestamp>,
    /// When a person last wrote in it.
    pub written_at: Option<Timestamp>,
    pub last_reply: Option<LastReply>,
}

/// How old a session is once it is back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ages {
    /// The restore counts as use, so that whatever took the session does not do so again at once.
    Renewed,
    /// As if it had never been taken.
    Own(OwnAges),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnAges {
    pub real: RealActivity,
    /// At that age only a pin keeps it from the gateway.
    pub needs_hold: bool,
}

impl Ages {
    /// `None` if the session counts as used just now.
    pub fn own(self) -> Option<RealActivity> {
        match self {
            Self::Renewed => None,
            Self::Own(own) => Some(own.real),
        }
    }
}
