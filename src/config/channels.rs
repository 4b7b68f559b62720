//! Who may write and give commands: the `channels`, `commands` and model parts of `openclaw.json`.

use std::collections::HashMap;

use super::Node;
use crate::base::Result;
use crate::policy::Worded;
use crate::policy::admission::{ChannelDoors, DmPolicy, Door, Doors, GroupPolicy, Room, SenderList};
use crate::policy::commands::{Commands, DEFAULT_TRIGGERS, Model};
use crate::policy::ids::{self, canonical_channel, fold};

/// Keys under `channels` that are not channels.
const SHARED_BLOCKS: [&str; 2] = ["defaults", "modelByChannel"];

pub fn doors(root: &Node) -> Result<Doors> {
    let channels = root.get("channels")?;
    let group_policy = channels.get("defaults.groupPolicy")?.word()?.unwrap_or(GroupPolicy::Allowlist);
    let mut doors = Doors::new();
    for (name, node) in channels.entries()? {
        if SHARED_BLOCKS.contains(&name) || !node.raw().is_object() {
            continue;
        }
        let channel = canonical_channel(name);
        let reader = DoorReader { root, channel: &channel };
        let base = reader.door(&node, &Door::closed(group_policy))?;
        let accounts = node.get("accounts")?.entries()?;
        let accounts = accounts
            .iter()
            .map(|(id, node)| Ok((ids::account_id(id), reader.door(node, &base)?)))
            .collect::<Result<_>>()?;
        doors.insert(channel, ChannelDoors { base, accounts });
    }
    Ok(doors)
}

struct DoorReader<'a> {
    root: &'a Node<'a>,
    channel: &'a str,
}

/// The first of several spellings that is set.
fn first_set<'a>(node: &Node<'a>, spellings: &[&str]) -> Result<Node<'a>> {
    let mut found = node.get(spellings[0])?;
    for spelling in &spellings[1..] {
        if !found.is_set() {
            found = node.get(spelling)?;
        }
    }
    Ok(found)
}

impl DoorReader<'_> {
    fn door(&self, node: &Node, inherited: &Door) -> Result<Door> {
        let senders = |node: Node, inherited: &SenderList| {
            node.if_set().map_or_else(|| Ok(inherited.clone()), |node| self.senders(&node))
        };
        let dms_off = node.get("dm.enabled")?.flag()? == Some(false);
        // Channel plugins bring policies of their own. One that we cannot judge admits only listed senders.
        let dm_policy = first_set(node, &["dmPolicy", "dm.policy"])?
            .parsed(|word| Ok(Worded::from_word(word).unwrap_or(DmPolicy::Allowlist)))?;
        let rooms = first_set(node, &["guilds", "groups", "channels", "rooms"])?;
        Ok(Door {
            source: node.place(),
            enabled: inherited.enabled && node.get("enabled")?.flag()? != Some(false),
            dm_policy: if dms_off { DmPolicy::Disabled } else { dm_policy.unwrap_or(inherited.dm_policy) },
            allow_from: senders(first_set(node, &["allowFrom", "dm.allowFrom"])?, &inherited.allow_from)?,
            group_policy: group_policy(node)?.unwrap_or(inherited.group_policy),
            group_allow_from: senders(node.get("groupAllowFrom")?, &inherited.group_allow_from)?,
            rooms: if rooms.is_set() { self.rooms(&rooms)? } else { inherited.rooms.clone() },
        })
    }

    fn rooms(&self, block: &Node) -> Result<HashMap<String, Room>> {
        if block.raw().is_array() {
            return Ok(block.ids()?.into_iter().map(|id| (id, Room::default())).collect());
        }
        let room = |node: &Node| -> Result<Room> {
            if !node.raw().is_object() {
                return Ok(Room { disabled: node.raw() == false, ..Room::default() });
            }
            Ok(Room {
                disabled: first_set(node, &["enabled", "allow"])?.raw() == false,
                policy: group_policy(node)?,
                senders: self.senders(&first_set(node, &["allowFrom", "users"])?)?,
                roles: node.get("roles")?.ids()?,
                inner: self.rooms(&first_set(node, &["channels", "topics"])?)?,
            })
        };
        block.entries()?.iter().map(|(id, node)| Ok(((*id).to_owned(), room(node)?))).collect()
    }

    /// A list, with the fixed members of each `accessGroup:<name>` in it.
    fn senders(&self, node: &Node) -> Result<SenderList> {
        let mut senders = node.ids()?;
        let groups: Vec<String> =
            senders.iter().filter_map(|id| id.strip_prefix("accessGroup:")).map(str::to_owned).collect();
        for name in groups {
            for (_, group) in self.root.get("accessGroups")?.entries()?.iter().filter(|(id, _)| *id == name) {
                for (_, members) in
                    group.get("members")?.entries()?.iter().filter(|(id, _)| ["*", self.channel].contains(id))
                {
                    senders.extend(members.ids()?);
                }
            }
        }
        Ok(SenderList(senders))
    }
}

fn group_policy(node: &Node) -> Result<Option<GroupPolicy>> {
    node.get("groupPolicy")?.parsed(|word| Ok(Worded::from_word(word).unwrap_or(GroupPolicy::Allowlist)))
}

pub fn commands(root: &Node) -> Result<Commands> {
    let mut commands = Commands { triggers: root.get("session.resetTriggers")?.ids()?, ..Commands::default() };
    if commands.triggers.is_empty() {
        commands.triggers = DEFAULT_TRIGGERS.map(str::to_owned).into();
    }
    for (name, list) in root.get("commands.allowFrom")?.entries()? {
        let channel = canonical_channel(name);
        let senders = DoorReader { root, channel: &channel }.senders(&list)?;
        commands.allow_from.insert(channel, senders);
    }
    // The model blocks only help to read `/new <model>`, so a fault in them is no reason to stop.
    let raw = |path| root.get(path).map_or(&serde_json::Value::Null, |node| node.raw());
    let model = |reference: &str, alias: Option<&str>| {
        let (provider, name) = reference.split_once('/')?;
        Some(Model { provider: fold(provider), name: name.to_owned(), alias: alias.map(str::to_owned) })
    };
    let allowed = raw("agents.defaults.models").as_object().into_iter().flatten();
    commands.models.extend(allowed.filter_map(|(reference, settings)| model(reference, settings["alias"].as_str())));
    commands.only_listed_models = !commands.models.is_empty();
    let default = raw("agents.defaults.model");
    let defaults =
        [default, &default["primary"]].into_iter().chain(default["fallbacks"].as_array().into_iter().flatten());
    commands.models.extend(defaults.filter_map(|reference| model(reference.as_str()?, None)));
    for (provider, block) in
        raw("models.providers").as_object().into_iter().flatten().filter(|_| !commands.only_listed_models)
    {
        let names = block["models"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
        commands.models.extend(names.filter_map(|name| model(&format!("{provider}/{name}"), None)));
    }
    Ok(commands)
}
