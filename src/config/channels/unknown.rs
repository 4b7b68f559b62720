//! Finds the keys of a channel's config that seem to decide who gets in, and that we do not evaluate.

use serde_json::Value;

use crate::policy::admission::Unknown;

/// A key with one of these words in it is taken for an access setting.
const ACCESS_WORDS: [&str; 31] = [
    "access",
    "acl",
    "admins",
    "allow",
    "allowed",
    "allowlist",
    "authorization",
    "authorized",
    "ban",
    "banned",
    "blacklist",
    "block",
    "blocked",
    "blocklist",
    "denied",
    "deny",
    "denylist",
    "exclude",
    "excluded",
    "friends",
    "ignore",
    "ignored",
    "members",
    "peers",
    "permitted",
    "policy",
    "restrict",
    "roles",
    "senders",
    "users",
    "whitelist",
];

/// With one of these words too, it is about something other than people's messages.
const OTHER_SUBJECTS: [&str; 20] = [
    "attachments",
    "audio",
    "stories",
    "bots",
    "dangerously",
    "error",
    "hosts",
    "insecure",
    "invite",
    "ips",
    "join",
    "media",
    "mentions",
    "network",
    "reaction",
    "reactions",
    "retry",
    "streaming",
    "token",
    "tools",
];

/// Lists of rooms, under the names that channels give them.
const ROOM_LISTS: [&str; 7] = ["channels", "groups", "guilds", "rooms", "teams", "topics", "groupChannels"];

/// Whose messages a setting bears on.
#[derive(Clone, Copy, PartialEq)]
pub enum AppliesTo {
    Dms,
    Rooms,
    Both,
}

/// `groupAllowFrom` is `group`, `allow`, `from`.
fn words(key: &str) -> Vec<String> {
    let spaced: String = key.chars().flat_map(|c| c.is_uppercase().then_some(' ').into_iter().chain([c])).collect();
    spaced.split([' ', '_', '-']).map(str::to_lowercase).collect()
}

fn applies_to(key: &str) -> Option<AppliesTo> {
    let words = words(key);
    let has = |choices: &[&str]| words.iter().any(|word| choices.contains(&word.as_str()));
    if ROOM_LISTS.contains(&key) {
        Some(AppliesTo::Rooms)
    } else if !has(&ACCESS_WORDS) || has(&OTHER_SUBJECTS) {
        None
    } else if has(&["group", "groups", "room", "rooms", "channel", "channels", "guild", "guilds"]) {
        Some(AppliesTo::Rooms)
    } else if has(&["dm", "dms", "direct"]) {
        Some(AppliesTo::Dms)
    } else {
        Some(AppliesTo::Both)
    }
}

/// The access settings in one object, but for those that are `evaluated`.
pub fn settings(source: &str, block: &Value, evaluated: &[&str]) -> Vec<(AppliesTo, Unknown)> {
    let advice = "an access setting that sessionwarden does not know; remove it, or send the text as a hook message";
    let fields = block.as_object().into_iter().flatten();
    let others = fields.filter(|(key, value)| !evaluated.contains(&key.as_str()) && !value.is_null());
    others
        .filter_map(|(key, _)| Some((applies_to(key)?, Unknown { source: format!("{source}.{key}"), advice })))
        .collect()
}
