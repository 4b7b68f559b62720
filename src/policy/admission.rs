//! Whether the gateway's channel would let a sender in. The spool is no way around that door.

use std::collections::HashMap;

use super::delivery::bare_id;
use super::ids::{DEFAULT_ACCOUNT, canonical_channel, fold};
use super::message::Chat;
use super::worded_enum;

worded_enum! {
    pub enum DmPolicy {
        Pairing = "pairing",
        Allowlist = "allowlist",
        Open = "open",
        Disabled = "disabled",
    }
}

worded_enum! {
    pub enum GroupPolicy {
        Allowlist = "allowlist",
        Open = "open",
        Disabled = "disabled",
    }
}

/// The configured channels, by canonical name.
pub type Doors = HashMap<String, ChannelDoors>;

#[derive(Clone, Debug)]
pub struct ChannelDoors {
    pub base: Door,
    /// Each with the channel's own settings filled in.
    pub accounts: HashMap<String, Door>,
}

#[derive(Clone, Debug)]
pub struct Door {
    /// Its place in the config, such as `channels.telegram`.
    pub source: String,
    pub enabled: bool,
    pub dm_policy: DmPolicy,
    pub allow_from: SenderList,
    pub group_policy: GroupPolicy,
    pub group_allow_from: SenderList,
    /// `groups`, Slack's `channels` or Discord's `guilds`, by id or `*`.
    pub rooms: HashMap<String, Room>,
}

#[derive(Clone, Debug, Default)]
pub struct Room {
    pub disabled: bool,
    pub policy: Option<GroupPolicy>,
    pub senders: SenderList,
    pub roles: Vec<String>,
    /// A guild's channels, or a group's topics.
    pub inner: HashMap<String, Room>,
}

#[derive(Clone, Debug, Default)]
pub struct SenderList(pub Vec<String>);

impl SenderList {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|entry| entry == "*")
    }

    fn names(&self, channel: &str, id: &str) -> bool {
        let id = comparable(channel, id);
        self.0.iter().any(|entry| comparable(channel, entry) == id)
    }

    pub fn admits(&self, chat: &Chat) -> bool {
        self.has_wildcard() || chat.writer().is_some_and(|id| self.names(&chat.channel, id))
    }
}

/// One spelling for the ways in which lists and channels write a sender.
pub fn comparable(channel: &str, id: &str) -> String {
    let id = bare_id(channel, id.trim());
    match channel {
        // Two Matrix ids that differ by case can be two people.
        "matrix" => id.to_owned(),
        "telegram" => fold(bare_id("tg", id)),
        "whatsapp" | "signal" => {
            let number = id.strip_suffix("@s.whatsapp.net").unwrap_or(id);
            let is_phone = number.chars().all(|c| c.is_ascii_digit() || "+ -().".contains(c));
            if is_phone { number.chars().filter(char::is_ascii_digit).collect() } else { fold(id) }
        }
        _ => fold(id),
    }
}

/// On what footing a sender came in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The channel is not in the gateway's config, so the producer answers for the sender.
    Vouched,
    Listed,
    /// In an open room, without being on its list: may talk, but not give commands.
    Guest,
}

pub fn door<'a>(doors: &'a Doors, chat: &Chat) -> Option<&'a Door> {
    let channel = doors.get(&canonical_channel(&chat.channel))?;
    Some(channel.accounts.get(&chat.account).unwrap_or(&channel.base))
}

impl Door {
    /// What a channel admits before its own block says anything: paired senders only.
    pub fn closed(group_policy: GroupPolicy) -> Self {
        Self {
            source: String::new(),
            enabled: true,
            dm_policy: DmPolicy::Pairing,
            allow_from: SenderList::default(),
            group_policy,
            group_allow_from: SenderList::default(),
            rooms: HashMap::new(),
        }
    }

    pub fn is_open_to_everyone(&self) -> bool {
        self.enabled && self.dm_policy != DmPolicy::Disabled && self.allow_from.has_wildcard()
    }

    /// `paired` holds the senders whom the operator approved on this account.
    fn admit_dm(&self, chat: &Chat, paired: &SenderList) -> Result<Standing, String> {
        let source = &self.source;
        match self.dm_policy {
            DmPolicy::Disabled => Err(format!("{source}.dmPolicy is disabled; change it to accept DMs")),
            _ if self.allow_from.admits(chat) => Ok(Standing::Listed),
            DmPolicy::Pairing if paired.admits(chat) => Ok(Standing::Listed),
            DmPolicy::Pairing => Err(format!(
                "the sender is not paired (dmPolicy is pairing); approve the pairing, or add the sender to {source}.allowFrom"
            )),
            DmPolicy::Allowlist => {
                Err(format!("the sender is not in {source}.allowFrom (dmPolicy is allowlist); add the sender there"))
            }
            DmPolicy::Open => Err(format!(
                "dmPolicy is open, but {source}.allowFrom has neither the sender nor \"*\"; add one of them"
            )),
        }
    }

    /// The room's own settings and those of what encloses it, innermost first. `None` if it is not listed.
    fn listed_rooms(&self, chat: &Chat) -> Option<Vec<&Room>> {
        let peer = chat.peer.as_ref().map(|peer| peer.id.as_str());
        let parent = chat.parent_peer.as_ref().map(|peer| peer.id.as_str());
        let (group, topic) = peer.and_then(|id| id.rsplit_once(":topic:")).unzip();
        if chat.channel == "discord" {
            let guild = find_room(&self.rooms, &chat.channel, [chat.guild_id.as_deref()])?;
            let channel = find_room(&guild.inner, &chat.channel, [peer, parent]);
            return (channel.is_some() || guild.inner.is_empty()).then(|| channel.into_iter().chain([guild]).collect());
        }
        let room = find_room(&self.rooms, &chat.channel, [peer, group, parent])?;
        let topic =
            topic.or(chat.thread_id.as_deref()).and_then(|id| find_room(&room.inner, &chat.channel, [Some(id)]));
        Some(topic.into_iter().chain([room]).collect())
    }

    fn admit_to_room(&self, chat: &Chat) -> Result<Standing, String> {
        let source = &self.source;
        let listed = self.listed_rooms(chat);
        let rooms = listed.as_deref().unwrap_or_default();
        let policy = rooms.iter().find_map(|room| room.policy).unwrap_or(self.group_policy);
        // Discord and Slack list rooms and let their members in; the others list senders.
        let by_room = matches!(chat.channel.as_str(), "discord" | "slack");
        let must_be_listed = if by_room { policy == GroupPolicy::Allowlist } else { !self.rooms.is_empty() };
        if policy == GroupPolicy::Disabled || rooms.iter().any(|room| room.disabled) {
            return Err(format!("{source} has this room disabled; change its groupPolicy or the room's entry"));
        } else if listed.is_none() && must_be_listed {
            return Err(format!("the room is not listed under {source} (groupPolicy is {policy}); add it there"));
        }
        if let Some(room) = rooms.iter().find(|room| !room.senders.is_empty() || !room.roles.is_empty()) {
            let allowed = room.senders.admits(chat) || room.roles.iter().any(|role| chat.role_ids.contains(role));
            return allowed.then_some(Standing::Listed).ok_or_else(|| {
                format!(
                    "the sender is not on the room's own list under {source}; add the sender there, and give sender.id"
                )
            });
        }
        let senders = if self.group_allow_from.is_empty() { &self.allow_from } else { &self.group_allow_from };
        let names_group =
            chat.channel == "signal" && chat.peer.as_ref().is_some_and(|peer| senders.names("signal", &peer.id));
        // With no list of senders, a room that is listed by its own id lets its members in on these channels.
        let room_vouches = by_room || (senders.is_empty() && listed.is_some() && chat.channel == "matrix");
        if senders.admits(chat) || names_group {
            Ok(Standing::Listed)
        } else if policy == GroupPolicy::Open || room_vouches {
            Ok(if senders.is_empty() { Standing::Listed } else { Standing::Guest })
        } else {
            Err(format!(
                "the sender is not in {source}.groupAllowFrom (groupPolicy is allowlist); add the sender there, and give sender.id"
            ))
        }
    }
}

fn find_room<'a, const N: usize>(
    rooms: &'a HashMap<String, Room>,
    channel: &str,
    ids: [Option<&str>; N],
) -> Option<&'a Room> {
    let by_id = |id: &str| {
        rooms.iter().find(|(name, _)| comparable(channel, name) == comparable(channel, id)).map(|(_, room)| room)
    };
    ids.into_iter().flatten().find_map(by_id).or_else(|| rooms.get("*"))
}

/// The error is the reason for setting the message aside, with its fix.
pub fn admit(doors: &Doors, chat: &Chat, paired: &SenderList) -> Result<Standing, String> {
    let Some(channel) = doors.get(&canonical_channel(&chat.channel)) else { return Ok(Standing::Vouched) };
    let door = match channel.accounts.get(&chat.account) {
        Some(door) => door,
        None if channel.accounts.is_empty() || chat.account == DEFAULT_ACCOUNT => &channel.base,
        None => {
            return Err(format!(
                "{}.accounts has no such account; correct accountId, or add the account",
                channel.base.source
            ));
        }
    };
    if !door.enabled {
        Err(format!("{} is not enabled; enable it", door.source))
    } else if chat.is_direct() {
        door.admit_dm(chat, paired)
    } else {
        door.admit_to_room(chat)
    }
}
