//! A channel's access settings, with what each account inherits filled in as that channel's adapter does it.

use super::unknown::{self, AppliesTo};
use super::{accounts, senders};
use crate::base::Result;
use crate::config::ConfigValue;
use crate::model::Worded;
use crate::model::ids::{self, DEFAULT_ACCOUNT};
use crate::policy::admission::{
    ChannelAccess, ChannelAccounts, DmPolicy, GroupPolicy, Room, RoomSessions, Rooms, SenderList, Unknown,
};

/// The gateway fills in `groupPolicy: "allowlist"` for these, so `channels.defaults.groupPolicy` never reaches them.
const OWN_GROUP_DEFAULT: [&str; 14] = [
    "buzz",
    "discord",
    "googlechat",
    "imessage",
    "irc",
    "line",
    "mattermost",
    "msteams",
    "nextcloud-talk",
    "signal",
    "slack",
    "telegram",
    "whatsapp",
    "zalouser",
];

/// The gateway fills it in for each account of these too, so an account does not inherit `open`.
const OWN_ACCOUNT_DEFAULT: [&str; 5] = ["irc", "line", "mattermost", "nextcloud-talk", "zalouser"];

pub fn read(root: &ConfigValue, channel: &str, block: &ConfigValue) -> Result<ChannelAccounts> {
    read_accounts(root, channel, block, &block.get("accounts")?.entries()?)
}

fn read_accounts<'a>(
    root: &'a ConfigValue<'a>,
    channel: &'a str,
    block: &'a ConfigValue<'a>,
    listed: &'a [(&'a str, ConfigValue<'a>)],
) -> Result<ChannelAccounts> {
    let shared = listed.iter().find(|(id, _)| ids::account_id(id) == DEFAULT_ACCOUNT).map(|(_, node)| node);
    let reader = |id: String, account: Option<&'a ConfigValue<'a>>| {
        let layers: Vec<&ConfigValue> = match channel {
            "whatsapp" => account.into_iter().chain(shared).chain([block]).collect(),
            "googlechat" => account.into_iter().chain([block]).chain(shared).collect(),
            _ => account.into_iter().chain([block]).collect(),
        };
        AccessReader { root, channel, block, account, id, layers, has_several_accounts: listed.len() > 1 }.access()
    };
    let mut found = ChannelAccounts {
        base: reader(DEFAULT_ACCOUNT.to_owned(), None)?,
        accounts: Default::default(),
        unnamed_account: accounts::unnamed(root, channel, block)?,
    };
    for (id, account) in listed {
        found.accounts.insert(ids::account_id(id), reader(ids::account_id(id), Some(account))?);
    }
    Ok(found)
}

struct AccessReader<'a> {
    root: &'a ConfigValue<'a>,
    channel: &'a str,
    /// The channel's own.
    block: &'a ConfigValue<'a>,
    account: Option<&'a ConfigValue<'a>>,
    /// The account's.
    id: String,
    /// The blocks that a setting is looked for in, in order.
    layers: Vec<&'a ConfigValue<'a>>,
    has_several_accounts: bool,
}

/// The first of several spellings that is set, in the first block that has one. Else the first spelling in the first.
fn first_set<'a>(layers: &[&ConfigValue<'a>], spellings: &[&str]) -> Result<ConfigValue<'a>> {
    for layer in layers {
        for spelling in spellings {
            if let Some(node) = layer.get(spelling)?.if_set() {
                return Ok(node);
            }
        }
    }
    layers[0].get(spellings[0])
}

/// A word that we do not know, or an unset variable, is noted in `unknown`.
fn policy<T: Worded>(node: &ConfigValue, unknown: &mut Option<Unknown>) -> Option<T> {
    // Feishu's older word.
    let word = node.parsed(|word| T::from_word(if word == "allowall" { "open" } else { word }));
    word.unwrap_or_else(|_| {
        let advice = "whose value sessionwarden does not know; set it to one of the usual policies";
        unknown.get_or_insert(Unknown { source: node.place(), advice });
        None
    })
}

fn room_sessions(layers: &[&ConfigValue], unknown: &mut Option<Unknown>) -> Result<Option<RoomSessions>> {
    let by_topic = first_set(layers, &["topicSessionMode"])?.raw() == "enabled";
    Ok(policy(&first_set(layers, &["groupSessionScope"])?, unknown).or(by_topic.then_some(RoomSessions::ByTopic)))
}

impl<'a> AccessReader<'a> {
    fn get(&self, spellings: &[&str]) -> Result<ConfigValue<'a>> {
        first_set(&self.layers, spellings)
    }

    fn senders(&self, node: &ConfigValue) -> Result<SenderList> {
        senders::read(self.root, self.channel, node)
    }

    fn room_list_keys(&self) -> &'static [&'static str] {
        match self.channel {
            "discord" => &["guilds"],
            "slack" => &["channels"],
            "msteams" => &["teams"],
            "nextcloud-talk" => &["rooms"],
            _ => &["groups", "rooms"],
        }
    }

    fn access(&self) -> Result<ChannelAccess> {
        let (mut unknown_for_dms, mut unknown_for_rooms) = (None, None);
        for (applies_to, unknown) in self.unknown_settings()? {
            if applies_to != AppliesTo::Rooms {
                unknown_for_dms.get_or_insert(unknown.clone());
            }
            if applies_to != AppliesTo::Dms {
                unknown_for_rooms.get_or_insert(unknown);
            }
        }
        let dm = self.get(&["dm"])?;
        let takes_group_dms = dm.get("groupEnabled")?.flag()? == Some(true);
        let has_direct = ["telegram", "whatsapp"].contains(&self.channel);
        let direct = if has_direct { self.rooms(&self.get(&["direct"])?)? } else { Rooms::default() };
        Ok(ChannelAccess {
            source: self.layers[0].place(),
            switched_off_by: self.switched_off_by()?,
            dm_policy: self.dm_policy(&mut unknown_for_dms)?,
            allow_from: self.allow_from()?,
            direct,
            group_policy: self.group_policy(&mut unknown_for_rooms)?,
            group_allow_from: self.senders(&self.get(&["groupAllowFrom"])?)?,
            group_sender_allow_from: self.senders(&self.get(&["groupSenderAllowFrom"])?)?,
            rooms: self.room_list()?,
            group_dms: if takes_group_dms { Some(self.senders(&dm.get("groupChannels")?)?) } else { None },
            room_sessions: room_sessions(&self.layers, &mut unknown_for_rooms)?,
            unknown_for_dms,
            unknown_for_rooms,
        })
    }

    fn unknown_settings(&self) -> Result<Vec<(AppliesTo, Unknown)>> {
        let particular: &[&str] = match self.channel {
            "feishu" => &["groupSenderAllowFrom"],
            "matrix" => &["allowlistOnly"],
            // The rooms to join, not those to listen to.
            "irc" => &["channels"],
            _ => &[],
        };
        let evaluated =
            [&["dmPolicy", "allowFrom", "groupPolicy", "groupAllowFrom"], self.room_list_keys(), particular];
        let mut found = Vec::new();
        for layer in &self.layers {
            found.extend(unknown::settings(&layer.place(), layer.raw(), &evaluated.concat()));
            let dm = layer.get("dm")?;
            let in_dm = unknown::settings(&dm.place(), dm.raw(), &["policy", "allowFrom", "groupChannels"]);
            found.extend(in_dm.into_iter().map(|(applies_to, key)| {
                (if applies_to == AppliesTo::Both { AppliesTo::Dms } else { applies_to }, key)
            }));
        }
        Ok(found)
    }

    fn switched_off_by(&self) -> Result<Option<String>> {
        for layer in self.account.into_iter().chain([self.block]) {
            let switch = layer.get("enabled")?;
            if switch.flag()? == Some(false) {
                return Ok(Some(switch.place()));
            }
        }
        let plugins = self.root.get("plugins")?.raw();
        Ok(if plugins["enabled"] == false {
            Some("plugins.enabled".to_owned())
        } else if plugins["deny"].as_array().is_some_and(|denied| denied.iter().any(|id| id == self.channel)) {
            Some("plugins.deny".to_owned())
        } else if plugins["entries"][self.channel]["enabled"] == false {
            Some(format!("plugins.entries.{}.enabled", self.channel))
        } else {
            None
        })
    }

    /// Whether a `groupPolicy` of `open` does not hold here, though it was found.
    fn overrules_open(&self) -> Result<bool> {
        let has_own_default = OWN_ACCOUNT_DEFAULT.contains(&self.channel)
            && self.account.is_some_and(|account| account.raw()["groupPolicy"].is_null());
        Ok(has_own_default || self.get(&["allowlistOnly"])?.raw() == true)
    }

    fn dm_policy(&self, unknown: &mut Option<Unknown>) -> Result<DmPolicy> {
        // Only on Matrix does an account's `dm` add to the channel's.
        let switch =
            if self.channel == "matrix" { self.get(&["dm.enabled"])? } else { self.get(&["dm"])?.get("enabled")? };
        let policy = policy(&self.get(&["dmPolicy", "dm.policy"])?, unknown).unwrap_or(DmPolicy::Pairing);
        Ok(if switch.flag()? == Some(false) || policy == DmPolicy::Disabled {
            DmPolicy::Disabled
        } else if self.get(&["allowlistOnly"])?.raw() == true {
            DmPolicy::Allowlist
        } else {
            policy
        })
    }

    fn group_policy(&self, unknown: &mut Option<Unknown>) -> Result<GroupPolicy> {
        // Google Chat's `accounts.default` ranks below the channel's own default.
        let layers = if self.channel == "googlechat" {
            &self.layers[..=usize::from(self.account.is_some())]
        } else {
            &self.layers
        };
        let mut found = policy(&first_set(layers, &["groupPolicy"])?, unknown);
        if found.is_none() && !OWN_GROUP_DEFAULT.contains(&self.channel) {
            found = policy(&self.root.get("channels.defaults.groupPolicy")?, unknown);
        }
        Ok(match found {
            None if self.channel == "zalo" => GroupPolicy::Open,
            Some(GroupPolicy::Open) if self.overrules_open()? => GroupPolicy::Allowlist,
            found => found.unwrap_or(GroupPolicy::Allowlist),
        })
    }

    fn allow_from(&self) -> Result<SenderList> {
        let spellings = ["allowFrom", "dm.allowFrom"];
        let mut list = self.senders(&self.get(&spellings)?)?;
        // On Telegram an account's `*` does not widen a channel's list of senders.
        if self.channel == "telegram" && self.account.is_some_and(|account| !account.raw()["allowFrom"].is_null()) {
            let channels = self.senders(&self.block.get("allowFrom")?)?;
            if list.has_wildcard() && channels.entries.iter().any(|entry| entry != "*") {
                list.entries.retain(|entry| entry != "*");
                list.lookup = Default::default();
                return Ok(if list.is_empty() { channels } else { list });
            }
        }
        Ok(list)
    }

    fn room_list(&self) -> Result<Rooms> {
        let rooms = self.rooms(&self.get(self.room_list_keys())?)?;
        let channels = first_set(&[self.block], self.room_list_keys())?;
        match self.channel {
            // An only account inherits the channel's groups even if it has an empty list of its own.
            "telegram" | "imessage" if rooms.is_empty() && channels.is_set() && !self.has_several_accounts => {
                self.rooms(&channels)
            }
            "matrix" if !rooms.is_empty() => self.matrix_rooms(rooms, &channels),
            _ => Ok(rooms),
        }
    }

    /// An account's rooms add to the channel's, and one of the channel's may be meant for one account.
    fn matrix_rooms(&self, own: Rooms, channels: &ConfigValue) -> Result<Rooms> {
        let mut rooms = self.rooms(channels)?;
        let is_inherited_whole = rooms.source == own.source;
        rooms
            .entries
            .retain(|id, _| channels.raw()[id]["account"].as_str().is_none_or(|only| ids::account_id(only) == self.id));
        if is_inherited_whole {
            return Ok(rooms);
        }
        for (id, room) in own.entries {
            let merged = room.filled_from(rooms.entries.get(&id));
            rooms.entries.insert(id, merged);
        }
        Ok(rooms)
    }

    fn rooms(&self, block: &ConfigValue) -> Result<Rooms> {
        let entries = if block.raw().is_array() {
            block.ids()?.into_iter().map(|id| (id, Room::default())).collect()
        } else {
            block.entries()?.iter().map(|(id, node)| Ok(((*id).to_owned(), self.room(node)?))).collect::<Result<_>>()?
        };
        Ok(Rooms { source: block.place(), entries })
    }

    fn room(&self, node: &ConfigValue) -> Result<Room> {
        let source = node.place();
        if !node.raw().is_object() {
            return Ok(Room { source, enabled: node.raw().as_bool(), ..Room::default() });
        }
        let get = |spellings: &[&str]| first_set(&[node], spellings);
        let (lists, inner) = (["allowFrom", "users", "groupAllowFrom"], ["channels", "topics"]);
        let particular: &[&str] = match self.channel {
            "telegram" => &["dmPolicy", "topics"],
            "discord" => &["roles", "channels"],
            "msteams" => &["channels"],
            _ => &[],
        };
        let evaluated = [&lists[..], &["allow", "groupPolicy"], particular].concat();
        let mut unknown = unknown::settings(&source, node.raw(), &evaluated).into_iter().map(|(_, key)| key).next();
        let agent = get(&["agentId"])?.text()?;
        Ok(Room {
            source,
            enabled: get(&["enabled", "allow"])?.raw().as_bool(),
            policy: policy(&get(&["groupPolicy"])?, &mut unknown),
            dm_policy: policy(&get(&["dmPolicy"])?, &mut unknown),
            senders: get(&lists)?.if_set().map(|list| self.senders(&list)).transpose()?,
            roles: get(&["roles"])?.if_set().map(|list| self.senders(&list)).transpose()?.map(|list| list.entries),
            // A blank one names no agent, and still hides the one under `*`.
            agent: agent.map(|agent| ids::non_blank(&agent).map(ids::agent_id).unwrap_or_default()),
            requires_topic: get(&["requireTopic"])?.raw() == true,
            sessions: room_sessions(&[node], &mut unknown)?,
            prompt: node.raw()["systemPrompt"].as_str().map(str::to_owned),
            skills: serde_json::from_value(node.raw()["skills"].clone()).ok(),
            has_tool_rules: get(&["tools", "toolsBySender"])?.is_set(),
            inner: self.rooms(&get(&inner)?)?,
            unknown,
        })
    }
}
