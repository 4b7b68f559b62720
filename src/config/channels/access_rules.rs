//! A channel's access settings, with what each account inherits filled in as that channel's adapter does it.

use super::unknown::{self, AppliesTo};
use super::{accounts, senders, threads};
use crate::base::Result;
use crate::config::ConfigValue;
use crate::model::Worded;
use crate::model::ids::{self, DEFAULT_ACCOUNT};
use crate::policy::admission::{
    ChannelAccess, ChannelAccounts, DmPolicy, Room, RoomSessions, Rooms, SenderList, Unknown,
};
use crate::policy::channels::{
    self, Channel, DefaultAccount, GroupDefault, GroupPolicy, Naming, RoomInheritance, workspaces,
};
use crate::policy::message::PeerKind;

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
    let row = channels::named(channel);
    let reader = |id: String, account: Option<&'a ConfigValue<'a>>| {
        let layers: Vec<&ConfigValue> = match row.default_account {
            DefaultAccount::BeforeChannel => account.into_iter().chain(shared).chain([block]).collect(),
            DefaultAccount::AfterChannel => account.into_iter().chain([block]).chain(shared).collect(),
            DefaultAccount::Nothing => account.into_iter().chain([block]).collect(),
        };
        AccessReader { root, channel, row, block, account, id, layers, has_several_accounts: listed.len() > 1 }.access()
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
    row: &'static Channel,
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
pub(super) fn first_set<'a>(layers: &[&ConfigValue<'a>], spellings: &[&str]) -> Result<ConfigValue<'a>> {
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
        let direct = if self.row.has_dm_entries { self.rooms(&self.get(&["direct"])?)? } else { Rooms::default() };
        let (rooms, threads) = (self.room_list()?, |kind| threads::read(self.row.threads, &self.layers, kind));
        Ok(ChannelAccess {
            source: self.layers[0].place(),
            switched_off_by: self.switched_off_by()?,
            dm_policy: self.dm_policy(&mut unknown_for_dms)?,
            allow_from: self.allow_from()?,
            direct,
            group_policy: self.group_policy(&mut unknown_for_rooms)?,
            group_allow_from: self.senders(&self.get(&["groupAllowFrom"])?)?,
            group_sender_allow_from: self.senders(&self.get(&["groupSenderAllowFrom"])?)?,
            threads: [threads(PeerKind::Direct)?, threads(PeerKind::Group)?, threads(PeerKind::Channel)?],
            has_session_per_dm_room: self.row.naming == Naming::DmsInRooms
                && self.get(&["dm.sessionScope"])?.raw() == "per-room",
            spans_workspaces: self.row.naming == Naming::Workspaces && self.spans_workspaces(&rooms)?,
            rooms,
            group_dms: if takes_group_dms { Some(self.senders(&dm.get("groupChannels")?)?) } else { None },
            room_sessions: room_sessions(&self.layers, &mut unknown_for_rooms)?,
            unknown_for_dms,
            unknown_for_rooms,
        })
    }

    /// Such an install must list each room with its workspace. Before 2026.8 it had a setting of its own.
    fn spans_workspaces(&self, rooms: &Rooms) -> Result<bool> {
        let mut listed = rooms.entries.keys().filter(|key| *key != "*").peekable();
        let names_workspaces = listed.peek().is_some() && listed.all(|key| workspaces::split(key).is_some());
        Ok(names_workspaces || self.get(&["enterpriseOrgInstall"])?.raw() == true)
    }

    fn unknown_settings(&self) -> Result<Vec<(AppliesTo, Unknown)>> {
        let evaluated = [
            &["dmPolicy", "allowFrom", "groupPolicy", "groupAllowFrom"],
            self.row.room_lists,
            self.row.own_account_keys,
        ];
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
        let has_own_default = self.row.group_default == GroupDefault::AllowlistInEachAccount
            && self.account.is_some_and(|account| account.raw()["groupPolicy"].is_null());
        Ok(has_own_default || self.get(&["allowlistOnly"])?.raw() == true)
    }

    fn dm_policy(&self, unknown: &mut Option<Unknown>) -> Result<DmPolicy> {
        let switch =
            if self.row.merges_dm_block { self.get(&["dm.enabled"])? } else { self.get(&["dm"])?.get("enabled")? };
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
        // `accounts.default` ranks below the channel's own default.
        let layers = if self.row.default_account == DefaultAccount::AfterChannel {
            &self.layers[..=usize::from(self.account.is_some())]
        } else {
            &self.layers
        };
        let mut found = policy(&first_set(layers, &["groupPolicy"])?, unknown);
        if found.is_none()
            && let GroupDefault::Shared(usual) = self.row.group_default
        {
            found = policy(&self.root.get("channels.defaults.groupPolicy")?, unknown).or(Some(usual));
        }
        Ok(match found {
            Some(GroupPolicy::Open) if self.overrules_open()? => GroupPolicy::Allowlist,
            found => found.unwrap_or(GroupPolicy::Allowlist),
        })
    }

    fn allow_from(&self) -> Result<SenderList> {
        let spellings = ["allowFrom", "dm.allowFrom"];
        let mut list = self.senders(&self.get(&spellings)?)?;
        if self.row.channel_list_binds_accounts
            && self.account.is_some_and(|account| !account.raw()["allowFrom"].is_null())
        {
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
        let rooms = self.rooms(&self.get(self.row.room_lists)?)?;
        let channels = first_set(&[self.block], self.row.room_lists)?;
        match self.row.room_inheritance {
            RoomInheritance::IfEmptyAndAlone if rooms.is_empty() && channels.is_set() && !self.has_several_accounts => {
                self.rooms(&channels)
            }
            RoomInheritance::Merged if !rooms.is_empty() => self.merged_rooms(rooms, &channels),
            _ => Ok(rooms),
        }
    }

    /// An account's rooms add to the channel's, and one of the channel's may be meant for one account.
    fn merged_rooms(&self, own: Rooms, channels: &ConfigValue) -> Result<Rooms> {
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
        let evaluated = [&lists[..], &["allow", "groupPolicy"], self.row.own_room_keys].concat();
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
