//! A list of senders, with the members of its access groups.

use crate::base::Result;
use crate::config::ConfigValue;
use crate::policy::admission::{SenderList, Unknown};
use crate::policy::channels::{self, SenderNames};

const ACCESS_GROUP: &str = "accessGroup:";

pub fn read(root: &ConfigValue, channel: &str, node: &ConfigValue) -> Result<SenderList> {
    let mut list = SenderList { source: node.place(), is_set: node.is_set(), ..SenderList::default() };
    for item in node.items()? {
        let Some(entry) = add_entry(&mut list, channel, &item)? else { continue };
        let Some(name) = entry.strip_prefix(ACCESS_GROUP) else { continue };
        for (_, group) in root.get("accessGroups")?.entries()?.iter().filter(|(id, _)| *id == name.trim()) {
            if group.raw()["type"].as_str().is_some_and(|kind| kind != "message.senders") {
                let advice = "whose members only the channel's service knows; list the sender's id as well";
                list.unknown.get_or_insert(Unknown { source: group.place(), advice });
                continue;
            }
            for (_, members) in group.get("members")?.entries()?.iter().filter(|(id, _)| ["*", channel].contains(id)) {
                for member in members.items()? {
                    add_entry(&mut list, channel, &member)?;
                }
            }
        }
    }
    Ok(list)
}

/// An entry that cannot be evaluated stays in the list, which must not pass for an empty one.
fn add_entry(list: &mut SenderList, channel: &str, item: &ConfigValue) -> Result<Option<String>> {
    let (entry, doubt) = match (item.id(), item.raw().as_str()) {
        (Ok(None), _) => return Ok(None),
        (Ok(Some(entry)), _) => {
            let doubt = is_name(channel, &entry).then_some("which is a name; list the sender's id as well");
            (entry, doubt)
        }
        // The gateway only warns of an unset variable.
        (Err(_), Some(text)) => (
            text.to_owned(),
            Some("which has a variable that is not set; set it for this process, or in the state directory's .env"),
        ),
        (Err(error), None) => return Err(error),
    };
    if let Some(advice) = doubt {
        list.unknown.get_or_insert(Unknown { source: item.place(), advice });
    }
    list.entries.push(entry.clone());
    Ok(Some(entry))
}

/// Whether the adapter may look this entry up as a user name or an address, which a spooled message does not carry.
fn is_name(channel: &str, entry: &str) -> bool {
    let has_digit = entry.contains(|c: char| c.is_ascii_digit());
    match channels::named(channel).sender_names {
        _ if entry == "*" || entry.starts_with(ACCESS_GROUP) => false,
        SenderNames::WordsAndAddresses => {
            !has_digit || (entry.contains(['@', '#', ' ']) && !entry.starts_with("<@") && !entry.starts_with("19:"))
        }
        SenderNames::WithoutServer => !entry.contains(':'),
        SenderNames::None => false,
    }
}
