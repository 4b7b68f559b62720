//! A spooled message, after parsing.

use crate::model::Timestamp;
use crate::model::time::{FURTHEST_AHEAD, is_far_ahead, iso};

/// The start of 2010. The usual epochs (1601, 1900, 1970, 1980, 2001) lie before it, and nearly every chat after it.
const EARLIEST: Timestamp = Timestamp::from_millis(1_262_304_000_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, serde::Deserialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum PeerKind {
    Direct,
    Group,
    Channel,
}

impl PeerKind {
    /// Also reads `dm`, the older word for `direct`.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("dm") { Ok(Self::Direct) } else { crate::model::Worded::from_word(text) }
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
    /// A thread that gets the reply, but has no session of its own. Routing moves it here from `thread_id`.
    pub reply_thread: Option<String>,
    /// What a DM belongs to, where a binding can name that too: its room, or its caller. Routing fills it in.
    pub dm_parent: Option<Peer>,
    pub guild_id: Option<String>,
    pub team_id: Option<String>,
    pub role_ids: Vec<String>,
    pub sender_id: Option<String>,
    pub sender_name: Option<String>,
    pub sender_username: Option<String>,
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

    /// The peer that a binding may name in place of the chat's own.
    pub fn parent(&self) -> Option<&Peer> {
        self.parent_peer.as_ref().or(self.dm_parent.as_ref())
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum SystemEvent {
    Heartbeat,
    Cron,
    Exec,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: Option<String>,
    pub source: Source,
    /// As written, like `session_key`. Routing normalises both.
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    pub text: String,
    pub timestamp: Option<Timestamp>,
    /// Where a hook or cron message is to be answered.
    pub reply_to: Option<Box<Chat>>,
    pub failed_turn: Option<FailedTurn>,
}

/// What the worker adds to a message that it sets aside after its session has stored it. It is a stored format.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedTurn {
    /// Finds the text in the transcript.
    pub marker: String,
    pub sent_at: Timestamp,
}

impl Message {
    /// The id that tells it from other messages. A failed turn has used its id up, so each retry is known by its place.
    pub fn identifying_id(&self) -> Option<&str> {
        self.id.as_deref().filter(|_| self.failed_turn.is_none())
    }

    pub fn chat(&self) -> Option<&Chat> {
        match &self.source {
            Source::Chat(chat) => Some(chat),
            _ => None,
        }
    }

    /// Never after `now`. The error says why the timestamp is not believed.
    pub fn written_at(&self, now: Timestamp) -> Result<Timestamp, String> {
        let Some(at) = self.timestamp else { return Ok(now) };
        let as_seconds = Timestamp::from_millis(at.millis().saturating_mul(1000));
        let problem = if is_far_ahead(at, now) {
            format!("is more than a day ahead of this host's clock, {}; check both clocks", iso(now))
        } else if at >= EARLIEST {
            return Ok(at.min(now));
        } else if (EARLIEST..=now + FURTHEST_AHEAD).contains(&as_seconds) {
            format!("looks like seconds that were taken for milliseconds; {} may be meant", iso(as_seconds))
        } else {
            "is before 2010, as from a clock or a variable that was not set".to_owned()
        };
        Err(format!("timestamp {} {problem}; correct it, or leave it out", iso(at)))
    }
}
