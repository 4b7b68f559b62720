//! The tool rules in `openclaw.json` that depend on who wrote a message.
//!
//! Each channel nests `toolsBySender` in its own way, so this looks for the name at any depth.

use std::collections::HashMap;

use serde_json::Value;

use crate::model::ids::{self, canonical_channel, fold};
use crate::policy::channels::TELEGRAM;
use crate::policy::sender_limits::{Chats, DmTools, Scope, SenderLimits, SenderRule, Who};

const BY_SENDER: &str = "toolsBySender";

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn read(root: &Value) -> SenderLimits {
    let mut rules = Vec::new();
    let everywhere = Scope { agent: None, channel: None, chats: Chats::All };
    collect(&root["tools"], "tools", &everywhere, &mut rules);
    for (name, agent) in fields(&root["agents"]["entries"]) {
        let scope = Scope { agent: Some(ids::agent_id(name)), ..everywhere.clone() };
        collect(&agent["tools"], &format!("agents.entries.{name}.tools"), &scope, &mut rules);
    }
    for (position, agent) in root["agents"]["list"].as_array().into_iter().flatten().enumerate() {
        let scope = Scope { agent: agent["id"].as_str().map(ids::agent_id), ..everywhere.clone() };
        collect(&agent["tools"], &format!("agents.list[{position}].tools"), &scope, &mut rules);
    }
    for (name, channel) in fields(&root["channels"]) {
        let scope = Scope { agent: None, channel: Some(canonical_channel(name)), chats: Chats::Rooms };
        collect(channel, &format!("channels.{name}"), &scope, &mut rules);
    }

    let telegram = &root["channels"][TELEGRAM];
    let mut telegram_dms = HashMap::from([(None, dm_tools(&telegram["direct"], "channels.telegram"))]);
    for (name, account) in fields(&telegram["accounts"]).filter(|(_, account)| account["direct"].is_object()) {
        let dms = dm_tools(&account["direct"], &format!("channels.telegram.accounts.{name}"));
        telegram_dms.insert(Some(ids::account_id(name)), dms);
    }

    let owners = root["commands"]["ownerAllowFrom"].as_array().into_iter().flatten();
    let owners = owners.map(|owner| owner.as_str().map_or_else(|| owner.to_string(), fold)).collect();
    SenderLimits { rules, telegram_dms, owners }
}

fn collect(block: &Value, place: &str, scope: &Scope, rules: &mut Vec<SenderRule>) {
    for (name, value) in fields(block).filter(|(_, value)| value.is_object()) {
        let place = format!("{place}.{name}");
        match name.as_str() {
            BY_SENDER => rules.extend(fields(value).map(|(key, _)| SenderRule {
                source: format!("{place}[{key:?}]"),
                scope: scope.clone(),
                who: Who::parse(key),
            })),
            "direct" | "dms" => collect(value, &place, &Scope { chats: Chats::Dms, ..scope.clone() }, rules),
            _ => collect(value, &place, scope, rules),
        }
    }
}

fn dm_tools(direct: &Value, place: &str) -> HashMap<String, DmTools> {
    let read = |(chat, entry): (&String, &Value)| {
        let tools = DmTools {
            source: format!("{place}.direct[{chat:?}]"),
            tools: entry.get("tools").filter(|tools| tools.is_object()).cloned(),
            by_sender: fields(&entry[BY_SENDER]).map(|(key, policy)| (Who::parse(key), policy.clone())).collect(),
        };
        (chat.clone(), tools)
    };
    fields(direct).map(read).collect()
}
