//! The access settings of a channel's account, as the config gives them.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{SenderList, Unknown};
use crate::model::AgentId;
use crate::policy::channels::GroupPolicy;
use crate::policy::message::PeerKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum DmPolicy {
    Pairing,
    Allowlist,
    Open,
    Disabled,
}

/// Feishu's `groupSessionScope`: how many sessions a room has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[serde(into = "&str")]
pub enum RoomSessions {
    #[strum(serialize = "group")]
    One,
    #[strum(serialize = "group_sender")]
    BySender,
    #[strum(serialize = "group_topic")]
    ByTopic,
    #[strum(serialize = "group_topic_sender")]
    ByTopicAndSender,
}

/// When a message has the session of a thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadSessions {
    Never,
    IfInThread,
    /// One that is in no thread starts one.
    Always,
}

/// The configured channels, by canonical name.
pub type AccessRules = HashMap<String, ChannelAccounts>;

#[derive(Clone, Debug)]
pub struct ChannelAccounts {
    pub base: ChannelAccess,
    /// Each with the channel's own settings filled in.
    pub accounts: HashMap<String, ChannelAccess>,
    /// The account of a message that names none.
    pub unnamed_account: String,
}

#[derive(Clone, Debug)]
pub struct ChannelAccess {
    /// Its place in the config, such as `channels.telegram`.
    pub source: String,
    /// The place of the setting that turns the account off.
    pub switched_off_by: Option<String>,
    pub dm_policy: DmPolicy,
    pub allow_from: SenderList,
    /// The settings for single DMs, on a channel that has such.
    pub direct: Rooms,
    pub group_policy: GroupPolicy,
    /// Senders, except on Feishu, where it lists rooms.
    pub group_allow_from: SenderList,
    /// Feishu's list of senders in rooms.
    pub group_sender_allow_from: SenderList,
    /// `groups`, Slack's `channels`, Discord's `guilds` or Teams' `teams`.
    pub rooms: Rooms,
    /// On Discord and Slack: `None` if group DMs are off, and an empty list if all are on.
    pub group_dms: Option<SenderList>,
    pub room_sessions: Option<RoomSessions>,
    /// In DMs, groups and channels.
    pub threads: [ThreadSessions; 3],
    /// Matrix's `dm.sessionScope: "per-room"`.
    pub has_session_per_dm_room: bool,
    /// It is Slack's install for a whole organisation.
    pub spans_workspaces: bool,
    pub unknown_for_dms: Option<Unknown>,
    pub unknown_for_rooms: Option<Unknown>,
}

impl ChannelAccess {
    pub fn threads_in(&self, kind: PeerKind) -> ThreadSessions {
        let [dms, groups, channels] = self.threads;
        match kind {
            PeerKind::Direct => dms,
            PeerKind::Group => groups,
            PeerKind::Channel => channels,
        }
    }

    pub fn takes_dms(&self) -> bool {
        self.switched_off_by.is_none() && self.dm_policy != DmPolicy::Disabled
    }

    pub fn is_open_to_everyone(&self) -> bool {
        self.takes_dms() && self.allow_from.has_wildcard()
    }
}

/// Entries by id, name or `*`.
#[derive(Clone, Debug, Default)]
pub struct Rooms {
    pub source: String,
    pub entries: IndexMap<String, Room>,
}

impl Rooms {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn wildcard(&self) -> Option<&Room> {
        self.entries.get("*")
    }

    pub(super) fn not_listed(&self) -> String {
        format!("the room is not listed under {}; add it there", self.source)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Room {
    pub source: String,
    pub enabled: Option<bool>,
    pub policy: Option<GroupPolicy>,
    pub dm_policy: Option<DmPolicy>,
    pub senders: Option<SenderList>,
    pub roles: Option<Vec<String>>,
    /// A Telegram topic's own agent.
    pub agent: Option<AgentId>,
    pub requires_topic: bool,
    pub sessions: Option<RoomSessions>,
    /// Added to the system prompt. An empty one still hides that of `*`.
    pub prompt: Option<String>,
    /// The only skills that a turn is offered.
    pub skills: Option<Vec<String>>,
    /// It has `tools` or `toolsBySender`.
    pub has_tool_rules: bool,
    /// A guild's or a team's channels, or a group's topics.
    pub inner: Rooms,
    pub unknown: Option<Unknown>,
}

impl Room {
    /// Takes what this entry leaves out from another.
    pub fn filled_from(&self, defaults: Option<&Self>) -> Self {
        let mut room = self.clone();
        if let Some(defaults) = defaults {
            if room.enabled.is_none() && defaults.enabled.is_some() {
                room.source.clone_from(&defaults.source);
            }
            room.enabled = room.enabled.or(defaults.enabled);
            room.policy = room.policy.or(defaults.policy);
            room.senders = room.senders.or_else(|| defaults.senders.clone());
            room.agent = room.agent.or_else(|| defaults.agent.clone());
            room.prompt = room.prompt.or_else(|| defaults.prompt.clone());
            room.skills = room.skills.or_else(|| defaults.skills.clone());
            room.unknown = room.unknown.or_else(|| defaults.unknown.clone());
        }
        room
    }

    /// Its list of senders, if that has entries.
    pub(super) fn members(&self) -> Option<&SenderList> {
        self.senders.as_ref().filter(|list| !list.is_empty())
    }

    pub(super) fn require_usable(&self) -> Result<(), String> {
        if self.enabled == Some(false) {
            return Err(format!("{} is disabled; enable it", self.source));
        }
        self.unknown.as_ref().map_or(Ok(()), |unknown| Err(unknown.refusal()))
    }
}
