//! Who may write in a room, on channels other than Telegram. Each adapter has rules of its own.

use super::senders::is_number;
use super::{
    Admittance, ChannelAccess, Room, Rooms, SenderList, SenderRights, Unknown, comparable, open_to_guests,
    require_listed, require_member, rooms_disabled,
};
use crate::policy::channels::{self, Admission, GroupPolicy, RoomNames, workspaces};
use crate::policy::delivery::bare_id;
use crate::policy::message::{Chat, PeerKind};

pub(super) fn admit(channel: &str, access: &ChannelAccess, chat: &Chat) -> Admittance {
    let message = RoomMessage { channel, access, chat, id: chat.peer.as_ref().map_or("", |peer| &peer.id) };
    let is_group = chat.kind() == PeerKind::Group;
    match channels::named(channel).admission {
        Admission::Discord if is_group && chat.guild_id.is_none() => message.group_dm(),
        Admission::Slack if is_group => message.group_dm().and_then(|_| require_listed(&access.allow_from, chat)),
        _ if access.group_policy == GroupPolicy::Disabled => Err(rooms_disabled(&access.source)),
        Admission::Discord => message.discord(),
        Admission::Slack => message.slack(),
        Admission::Teams => message.teams(),
        Admission::SendersOnly => message.by_policy(message.senders_or_dm_list()),
        Admission::Signal => message.signal(),
        Admission::WhatsApp => message.judge_room(|room| {
            message.require_listed_if_any_are(room)?;
            message.by_policy(message.senders_or_dm_list())
        }),
        Admission::IMessage => message.judge_room(|room| message.imessage(room)),
        Admission::Line => message.judge_room(|room| message.line(room)),
        Admission::Feishu => message.feishu(),
        Admission::Matrix => message.judge_room(|room| message.matrix(room)),
        Admission::GoogleChat => message.judge_room(|room| message.google_chat(room)),
        Admission::Irc => message.judge_room(|room| message.irc(room)),
        Admission::Nextcloud => message.judge_room(|room| message.nextcloud(room)),
        Admission::ZaloPersonal => message.judge_room(|room| message.zalo_personal(room)),
        Admission::Strictest | Admission::Telegram => message.judge_room(|room| message.strictest(room)),
    }
}

/// Whether a key of a room list is a name, which only the channel's service can turn into an id.
pub fn is_name(channel: &str, key: &str, room_id: &str) -> bool {
    let has_digit = key.contains(|c: char| c.is_ascii_digit());
    match channels::named(channel).room_names {
        _ if key == "*" => false,
        RoomNames::None => false,
        RoomNames::AllButNumbers if is_number(room_id) => !is_number(&comparable(channel, key)),
        RoomNames::AllButNumbers => !has_digit,
        RoomNames::AllButCodes(first) => {
            let id = key.rsplit(':').next().unwrap_or(key);
            let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric());
            !(has_digit && is_plain && id.starts_with(first))
        }
        RoomNames::Words => !has_digit || key.contains(' '),
        RoomNames::AllWithout(start) => !bare_id(channel, key).starts_with(start),
    }
}

/// One message, with the access rules of its account.
struct RoomMessage<'a> {
    channel: &'a str,
    access: &'a ChannelAccess,
    chat: &'a Chat,
    /// The room's.
    id: &'a str,
}

impl RoomMessage<'_> {
    fn is_open(&self) -> bool {
        self.access.group_policy == GroupPolicy::Open
    }

    fn find<'r>(&self, rooms: &'r Rooms, id: &str) -> Option<&'r Room> {
        let id = comparable(self.channel, id);
        rooms.entries.iter().find(|(key, _)| comparable(self.channel, key) == id).map(|(_, room)| room)
    }

    /// The verdict under the entry for the first of `ids` that has one, else under `*` or no entry. An entry that goes
    /// by a name might be this room's, so the sender has to be let in under each of those too.
    fn judge(&self, rooms: &Rooms, ids: &[&str], verdict: impl Fn(Option<&Room>) -> Admittance) -> Admittance {
        let verdict = |room: Option<&Room>| room.map_or(Ok(()), Room::require_usable).and_then(|()| verdict(room));
        if let Some(room) = ids.iter().find_map(|id| self.find(rooms, id)) {
            return verdict(Some(room));
        }
        let unlisted = verdict(rooms.wildcard());
        let mut named = rooms.entries.iter().filter(|(key, _)| is_name(self.channel, key, self.id));
        let Some((_, room)) = named.find(|(_, room)| verdict(Some(room)).is_ok() != unlisted.is_ok()) else {
            return unlisted;
        };
        let unknown = Unknown { source: room.source.clone(), advice: "which is a name; key that entry by its id" };
        Err(match unlisted {
            Ok(_) => unknown.refusal(),
            Err(refusal) => format!("{refusal}. Also: {}", unknown.refusal()),
        })
    }

    /// The room, then the room that it is a thread of.
    fn ids(&self) -> Vec<&str> {
        [self.id].into_iter().chain(self.chat.parent_peer.as_ref().map(|parent| parent.id.as_str())).collect()
    }

    fn judge_room(&self, verdict: impl Fn(Option<&Room>) -> Admittance) -> Admittance {
        self.judge(&self.access.rooms, &self.ids(), verdict)
    }

    fn require_listed_if_any_are(&self, room: Option<&Room>) -> Result<(), String> {
        if room.is_none() && !self.access.rooms.is_empty() { Err(self.access.rooms.not_listed()) } else { Ok(()) }
    }

    fn require_listed_unless_open(&self, room: Option<&Room>) -> Result<(), String> {
        if room.is_none() && !self.is_open() { Err(self.access.rooms.not_listed()) } else { Ok(()) }
    }

    /// `groupAllowFrom`, or the list for DMs where that has no entries.
    fn senders_or_dm_list(&self) -> &SenderList {
        let access = self.access;
        if access.group_allow_from.is_empty() && !access.allow_from.is_empty() {
            &access.allow_from
        } else {
            &access.group_allow_from
        }
    }

    fn by_policy(&self, senders: &SenderList) -> Admittance {
        if self.is_open() { open_to_guests(senders, self.chat) } else { require_listed(senders, self.chat) }
    }

    /// A list with entries binds even where the policy is open, and one without lets anyone in.
    fn by_list_if_any(&self, senders: &SenderList) -> Admittance {
        if senders.is_empty() {
            open_to_guests(&self.access.allow_from, self.chat)
        } else {
            require_listed(senders, self.chat)
        }
    }

    fn group_dm(&self) -> Admittance {
        match &self.access.group_dms {
            None => Err(format!(
                "group DMs are off; set {}.dm.groupEnabled, or, if this is a channel, give peer.kind \"channel\"",
                self.access.source
            )),
            Some(list) if list.is_empty() || list.has_wildcard() || list.names(self.channel, self.id) => {
                open_to_guests(&self.access.allow_from, self.chat)
            }
            Some(list) => Err(format!("the group DM is not in {}; add its id there", list.source)),
        }
    }

    /// The id of the guild or team. Without it, an entry that would refuse the sender might be passed over.
    fn outer_id<'i>(&self, id: Option<&'i str>, field: &str) -> Result<Vec<&'i str>, String> {
        let rooms = &self.access.rooms;
        if id.is_none() && rooms.entries.keys().any(|key| key != "*") {
            return Err(format!("cannot evaluate {} without {field}; give it", rooms.source));
        }
        Ok(id.into_iter().collect())
    }

    fn discord(&self) -> Admittance {
        let chat = self.chat;
        self.judge(&self.access.rooms, &self.outer_id(chat.guild_id.as_deref(), "guildId")?, |guild| {
            self.require_listed_if_any_are(guild)?;
            self.require_listed_unless_open(guild)?;
            let Some(guild) = guild else { return Ok(self.discord_owner_or_guest()) };
            self.judge(&guild.inner, &self.ids(), |room| {
                if room.is_none() && !guild.inner.is_empty() {
                    return Err(guild.inner.not_listed());
                }
                let nobody = SenderList { source: format!("{}.users", guild.source), ..SenderList::default() };
                let users = room.and_then(|room| room.senders.as_ref()).or(guild.senders.as_ref()).unwrap_or(&nobody);
                let roles = room.and_then(|room| room.roles.as_deref()).or(guild.roles.as_deref()).unwrap_or_default();
                if users.is_empty() && roles.is_empty() {
                    Ok(self.discord_owner_or_guest())
                } else if roles.iter().any(|role| chat.role_ids.iter().any(|held| held == bare_id("role", role))) {
                    Ok(SenderRights::Listed)
                } else {
                    require_member(users, chat)
                }
            })
        })
    }

    /// `*` in `allowFrom` opens DMs, but gives nobody commands in a guild.
    fn discord_owner_or_guest(&self) -> SenderRights {
        let is_owner = self.chat.writer().is_some_and(|id| self.access.allow_from.names(self.channel, id));
        if is_owner { SenderRights::Listed } else { SenderRights::Guest }
    }

    fn slack(&self) -> Admittance {
        let rooms = &self.access.rooms;
        let id = workspaces::split(self.id).map_or(self.id, |(_, id)| id);
        let in_workspace = self.chat.team_id.as_ref().map(|team| workspaces::qualified(team, PeerKind::Channel, id));
        let suffix = format!(":channel:{}", id.to_lowercase());
        let by_workspace = rooms.entries.iter().find(|(key, _)| key.to_lowercase().ends_with(&suffix));
        if let Some((_, room)) = by_workspace.filter(|_| in_workspace.is_none()) {
            return Err(format!("cannot evaluate {} without teamId; give it", room.source));
        }
        let ids: Vec<_> = in_workspace.as_deref().into_iter().chain(self.ids()).collect();
        self.judge(rooms, &ids, |room| {
            self.require_listed_unless_open(room)?;
            let room = room.map(|room| room.filled_from(rooms.wildcard())).unwrap_or_default();
            room.require_usable()?;
            match room.members() {
                Some(members) => require_member(members, self.chat),
                None => open_to_guests(&self.access.allow_from, self.chat),
            }
        })
    }

    fn teams(&self) -> Admittance {
        // A group chat has no team.
        let team = match self.chat.kind() {
            PeerKind::Channel => self.outer_id(self.chat.team_id.as_deref(), "teamId")?,
            _ => self.chat.team_id.as_deref().into_iter().collect(),
        };
        self.judge(&self.access.rooms, &team, |team| {
            self.require_listed_if_any_are(team)?;
            if let Some(team) = team.filter(|team| !team.inner.is_empty()) {
                let is_listed =
                    |room: Option<&Room>| room.map(|_| SenderRights::Guest).ok_or_else(|| team.inner.not_listed());
                self.judge(&team.inner, &[self.id], is_listed)?;
            }
            let senders = self.senders_or_dm_list();
            if senders.entries.iter().any(|entry| bare_id(self.channel, entry) == self.id) {
                return Ok(SenderRights::Listed);
            }
            self.by_policy(senders)
        })
    }

    fn signal(&self) -> Admittance {
        let senders = self.senders_or_dm_list();
        // Case matters in a group's id.
        if senders.entries.iter().any(|entry| bare_id(self.channel, entry) == bare_id(self.channel, self.id)) {
            return Ok(SenderRights::Listed);
        }
        self.by_policy(senders)
    }

    fn imessage(&self, room: Option<&Room>) -> Admittance {
        self.require_listed_if_any_are(room)?;
        let access = self.access;
        let senders = if access.group_allow_from.is_set { &access.group_allow_from } else { self.senders_or_dm_list() };
        let kinds = ["chat_id", "chatid", "chat", "chat_guid", "chatguid", "guid", "chat_identifier"];
        let names_chat = |entry: &String| {
            let target = bare_id(self.channel, entry).split_once(':');
            target.is_some_and(|(kind, id)| kinds.contains(&kind.to_lowercase().as_str()) && id.trim() == self.id)
        };
        if senders.entries.iter().any(names_chat) { Ok(SenderRights::Listed) } else { self.by_policy(senders) }
    }

    fn line(&self, room: Option<&Room>) -> Admittance {
        let room = room.map(|room| room.filled_from(self.access.rooms.wildcard())).unwrap_or_default();
        room.require_usable()?;
        match &room.senders {
            Some(members) => require_member(members, self.chat),
            None => self.by_policy(&self.access.group_allow_from),
        }
    }

    fn feishu(&self) -> Admittance {
        let (access, chat_id) = (self.access, self.id.split(':').next().unwrap_or(self.id));
        let chats = &access.group_allow_from;
        let is_listed =
            self.find(&access.rooms, chat_id).is_some() || chats.has_wildcard() || chats.names(self.channel, chat_id);
        if !is_listed && !self.is_open() {
            let refusal =
                format!("the room is not listed in {} or under {}; add it", chats.source, access.rooms.source);
            return Err(chats.with_doubt(refusal));
        }
        self.judge(&access.rooms, &[chat_id], |room| match room.and_then(Room::members) {
            Some(members) => require_member(members, self.chat),
            None if access.group_sender_allow_from.is_empty() => open_to_guests(&access.allow_from, self.chat),
            None => require_listed(&access.group_sender_allow_from, self.chat)
                .and_then(|_| open_to_guests(&access.allow_from, self.chat)),
        })
    }

    fn matrix(&self, room: Option<&Room>) -> Admittance {
        self.require_listed_unless_open(room)?;
        let senders = &self.access.group_allow_from;
        match room.and_then(Room::members) {
            Some(members) => require_member(members, self.chat),
            None if senders.is_empty() => Ok(SenderRights::Guest),
            None => self.by_policy(senders),
        }
    }

    fn google_chat(&self, room: Option<&Room>) -> Admittance {
        self.require_listed_unless_open(room)?;
        let senders = room.and_then(|room| room.senders.as_ref()).unwrap_or(&self.access.group_allow_from);
        if senders.is_empty() && self.is_open() { Ok(SenderRights::Guest) } else { require_listed(senders, self.chat) }
    }

    fn irc(&self, room: Option<&Room>) -> Admittance {
        self.require_listed_unless_open(room)?;
        let wildcard = self.access.rooms.wildcard();
        wildcard.map_or(Ok(()), Room::require_usable)?;
        let senders = &self.access.group_allow_from;
        match room.into_iter().chain(wildcard).find_map(Room::members) {
            Some(members) => require_member(members, self.chat),
            None if self.is_open() => self.by_list_if_any(senders),
            None => require_listed(senders, self.chat),
        }
    }

    fn nextcloud(&self, room: Option<&Room>) -> Admittance {
        self.require_listed_if_any_are(room)?;
        let senders = self.senders_or_dm_list();
        if let Some(members) = room.and_then(Room::members).filter(|_| !self.is_open()) {
            let sender_rights = require_member(members, self.chat)?;
            if senders.is_empty() {
                return Ok(sender_rights);
            }
        }
        self.by_policy(senders)
    }

    fn zalo_personal(&self, room: Option<&Room>) -> Admittance {
        self.require_listed_unless_open(room)?;
        let senders = &self.access.group_allow_from;
        if self.is_open() { self.by_list_if_any(senders) } else { require_listed(senders, self.chat) }
    }

    /// For an adapter that we do not know: every list that is there binds, and the list for DMs admits nobody.
    fn strictest(&self, room: Option<&Room>) -> Admittance {
        self.require_listed_if_any_are(room)?;
        if let Some(room) = room.filter(|room| room.policy == Some(GroupPolicy::Disabled)) {
            return Err(rooms_disabled(&room.source));
        }
        let senders = &self.access.group_allow_from;
        let is_open = self.is_open() && room.is_none_or(|room| room.policy != Some(GroupPolicy::Allowlist));
        match room.and_then(|room| room.senders.as_ref()) {
            Some(members) if senders.is_empty() => require_member(members, self.chat),
            Some(members) => require_member(members, self.chat).and_then(|_| require_listed(senders, self.chat)),
            None if is_open => self.by_list_if_any(senders),
            None => require_listed(senders, self.chat),
        }
    }
}
