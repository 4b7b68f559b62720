//! Who may write and give commands: the `channels`, `commands` and model parts of `openclaw.json`.

mod access_rules;
mod accounts;
mod senders;
mod threads;
mod unknown;

pub use accounts::default_for_telegram;

use super::ConfigValue;
use crate::base::Result;
use crate::model::ids::{canonical_channel, fold};
use crate::policy::admission::AccessRules;
use crate::policy::channels::TELEGRAM;
use crate::policy::commands::{Commands, DEFAULT_TRIGGERS, Model};

/// Keys under `channels` that are not channels.
const SHARED_BLOCKS: [&str; 2] = ["defaults", "modelByChannel"];

pub fn access_rules(root: &ConfigValue) -> Result<AccessRules> {
    let mut access_rules = AccessRules::new();
    for (name, node) in root.get("channels")?.entries()? {
        if !SHARED_BLOCKS.contains(&name) && node.raw().is_object() {
            let channel = canonical_channel(name);
            access_rules.insert(channel.clone(), access_rules::read(root, &channel, &node)?);
        }
    }
    Ok(access_rules)
}

pub fn commands(root: &ConfigValue) -> Result<Commands> {
    let mut commands = Commands { triggers: root.get("session.resetTriggers")?.ids()?, ..Commands::default() };
    if commands.triggers.is_empty() {
        commands.triggers = DEFAULT_TRIGGERS.map(str::to_owned).into();
    }
    for (name, list) in root.get("commands.allowFrom")?.entries()? {
        let channel = canonical_channel(name);
        let senders = senders::read(root, &channel, &list)?;
        commands.allow_from.insert(channel, senders);
    }
    commands.owners = senders::read(root, TELEGRAM, &root.get("commands.ownerAllowFrom")?)?;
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
    if commands.only_listed_models {
        return Ok(commands);
    }
    for (provider, block) in raw("models.providers").as_object().into_iter().flatten() {
        let names = block["models"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
        commands.models.extend(names.filter_map(|name| model(&format!("{provider}/{name}"), None)));
    }
    Ok(commands)
}
