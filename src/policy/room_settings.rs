//! The prompt and the skills that the config gives a chat. A channel's adapter adds them to each turn, so a turn that
//! passes the adapter has to bring them along.

use super::admission::telegram::ChatEntries;
use super::admission::{self, AccessRules, ChannelAccess, Room, Rooms, Unknown, comparable, is_name};
use super::channels::{self, Naming, RoomEntries, workspaces};
use super::message::{Chat, PeerKind};
use crate::model::ids::{canonical_channel, non_blank};

#[derive(Debug, Default, PartialEq)]
pub struct RoomSettings {
    pub prompt: Option<String>,
    /// `None` leaves the agent all of its skills.
    pub skills: Option<Vec<String>>,
}

impl RoomSettings {
    /// The error is the reason for setting the message aside.
    pub fn of(access_rules: &AccessRules, chat: &Chat) -> Result<Self, String> {
        let Some(access) = admission::access(access_rules, chat) else { return Ok(Self::default()) };
        let entries = entries_for(access, chat)?;
        let prompts: Vec<_> = entries.iter().filter_map(|entry| non_blank(entry.prompt.as_deref()?)).collect();
        Ok(Self {
            prompt: (!prompts.is_empty()).then(|| prompts.join("\n\n")),
            skills: entries.into_iter().rev().find_map(|entry| entry.skills),
        })
    }
}

/// Outermost first. There are two where a topic's adds to its chat's.
fn entries_for(access: &ChannelAccess, chat: &Chat) -> Result<Vec<Room>, String> {
    let channel = canonical_channel(&chat.channel);
    let row = channels::named(&channel);
    let ids = entry_keys(row.naming, chat);
    let entry = match row.room_entries {
        RoomEntries::WithTopics => {
            let mut entries: Vec<_> = ChatEntries::of(access, chat).innermost_first().cloned().collect();
            entries.reverse();
            return Ok(entries);
        }
        _ if chat.is_direct() => find_filled(&channel, &access.direct, &ids)?,
        RoomEntries::Nested => {
            let space = Vec::from_iter(chat.guild_id.clone().or(chat.team_id.clone()));
            let is_group_dm = space.is_empty() && chat.kind() == PeerKind::Group;
            let outer = if is_group_dm { None } else { find(&channel, &access.rooms, &space)? };
            outer.map(|outer| find(&channel, &outer.inner, &ids)).transpose()?.flatten().cloned()
        }
        RoomEntries::FilledFromWildcard => find_filled(&channel, &access.rooms, &ids)?,
        RoomEntries::Whole => find(&channel, &access.rooms, &ids)?.cloned(),
    };
    Ok(Vec::from_iter(entry))
}

/// The ids that the chat's entry may have, best first: its own, then those of the room that it is a thread of.
fn entry_keys(naming: Naming, chat: &Chat) -> Vec<String> {
    let before = |id: &str, mark: char| id.split(mark).next().unwrap_or(id).to_owned();
    let spellings = |id: &str| match naming {
        Naming::Workspaces => {
            let bare = workspaces::split(id).map_or(id, |(_, bare)| bare);
            let in_team = chat.team_id.iter().map(|team| workspaces::qualified(team, PeerKind::Channel, bare));
            in_team.chain([bare.to_owned()]).collect()
        }
        Naming::RoomScopes => vec![before(id, ':')],
        Naming::ThreadInId => vec![before(id, ';')],
        _ => vec![id.to_owned()],
    };
    chat.peer.iter().chain(&chat.parent_peer).flat_map(|peer| spellings(&peer.id)).collect()
}

/// For the channels on which an entry takes what it leaves out from `*`.
fn find_filled(channel: &str, rooms: &Rooms, ids: &[String]) -> Result<Option<Room>, String> {
    Ok(find(channel, rooms, ids)?.map(|room| room.filled_from(rooms.wildcard())))
}

/// The entry for the first of `ids` that has one, else `*`. An entry that goes by a name might be the right one, so
/// if such an entry limits a turn, there is no telling.
fn find<'r>(channel: &str, rooms: &'r Rooms, ids: &[String]) -> Result<Option<&'r Room>, String> {
    let entry_for =
        |id: &String| rooms.entries.iter().find(|(key, _)| comparable(channel, key) == comparable(channel, id));
    if let Some((_, room)) = ids.iter().find_map(entry_for) {
        return Ok(Some(room));
    }
    let own_id = ids.first().map_or("", String::as_str);
    match rooms.entries.iter().find(|(key, room)| is_name(channel, key, own_id) && limits_a_turn(room)) {
        Some((_, room)) => {
            let advice = "which is a name, and has a prompt, skills or tool rules; key that entry by its id";
            Err(Unknown { source: room.source.clone(), advice }.refusal())
        }
        None => Ok(rooms.wildcard()),
    }
}

fn limits_a_turn(room: &Room) -> bool {
    room.prompt.is_some()
        || room.skills.is_some()
        || room.has_tool_rules
        || room.inner.entries.values().any(limits_a_turn)
}
