//! A spooled message, after parsing.

use super::{Millis, worded_enum};

worded_enum! {
    pub enum PeerKind {
        Direct = "direct",
        Group = "group",
        Channel = "channel",
    }
}

impl PeerKind {
    /// Also reads `dm`, the older word for `direct`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("dm") { Ok(Self::Direct) } else { super::Worded::from_word(text) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub kind: PeerKind,
    pub id: String,
}

/// Where on a chat channel a message was written, and by whom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    /// Folded.
    pub channel: String,
    /// Normalised.
    pub account: String,
    pub peer: Option<Peer>,
    pub parent_peer: Option<Peer>,
    pub thread_id: Option<String>,
    pub guild_id: Option<String>,
    pub team_id: Option<String>,
    pub role_ids: Vec<String>,
    pub sender_id: Option<String>,
    pub sender_name: Option<String>,
    /// The reply address, where the channel's usual one will not do.
    pub to: Option<String>,
}

impl Chat {
    pub fn kind(&self) -> PeerKind {
        self.peer.as_ref().map_or(PeerKind::Direct, |peer| peer.kind)
    }

    pub fn is_direct(&self) -> bool {
        self.kind() == PeerKind::Direct
    }

    /// Who wrote it. In a DM that is the peer, whatever `sender` says: the replies go to the peer.
    pub fn writer(&self) -> Option<&str> {
        self.peer.as_ref().filter(|_| self.is_direct()).map(|peer| peer.id.as_str()).or(self.sender_id.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Chat(Box<Chat>),
    Cron { job: String },
    Hook { hook: String },
    System { event: SystemEvent },
}

worded_enum! {
    pub enum SystemEvent {
        Heartbeat = "heartbeat",
        Cron = "cron",
        Exec = "exec",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: Option<String>,
    pub source: Source,
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    pub text: String,
    pub timestamp: Option<Millis>,
}

impl Message {
    pub fn chat(&self) -> Option<&Chat> {
        match &self.source {
            Source::Chat(chat) => Some(chat),
            _ => None,
        }
    }
}
