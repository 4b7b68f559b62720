//! Lists of senders, and the ways in which each channel spells an id.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::Unknown;
use crate::model::ids::{canonical_channel, fold};
use crate::policy::delivery::bare_id;
use crate::policy::message::Chat;

#[derive(Clone, Debug, Default)]
pub struct SenderList {
    /// Its place in the config.
    pub source: String,
    /// A list that is set and empty differs from one that is not set, on some channels.
    pub is_set: bool,
    pub entries: Vec<String>,
    /// An entry that may admit more senders at the gateway than here.
    pub unknown: Option<Unknown>,
    pub lookup: Lookup,
}

/// Sets of a list's entries, each made when it is first asked. The entries must not change after that.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    has_wildcard: OnceLock<bool>,
    /// A channel, and the entries as it compares them.
    comparable: OnceLock<(String, HashSet<String>)>,
    telegram_ids: OnceLock<HashSet<String>>,
}

impl SenderList {
    pub fn of(entries: Vec<String>) -> Self {
        Self { entries, is_set: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_wildcard(&self) -> bool {
        *self.lookup.has_wildcard.get_or_init(|| self.entries.iter().any(|entry| entry == "*"))
    }

    /// Whether an entry spells this id. `*` does not.
    pub fn names(&self, channel: &str, id: &str) -> bool {
        let id = comparable(channel, id);
        let spelt = || self.entries.iter().filter(|entry| *entry != "*").map(|entry| comparable(channel, entry));
        match self.lookup.comparable.get_or_init(|| (channel.to_owned(), spelt().collect())) {
            (first_channel, ids) if first_channel == channel => ids.contains(&id),
            // A list of `commands.allowFrom` can serve several channels.
            _ => spelt().any(|entry| entry == id),
        }
    }

    pub fn admits(&self, chat: &Chat) -> bool {
        self.has_wildcard() || chat.writer().is_some_and(|id| self.names_writer(chat, id))
    }

    fn names_writer(&self, chat: &Chat, id: &str) -> bool {
        match (canonical_channel(&chat.channel).as_str(), &chat.team_id) {
            // Only numbers count, with no other prefix than the channel's.
            ("telegram", _) => {
                let id = comparable("telegram", id);
                let bare = |entry: &String| without_prefix(entry, &["telegram:", "tg:"]).to_owned();
                let ids = self.lookup.telegram_ids.get_or_init(|| self.entries.iter().map(bare).collect());
                is_number(&id) && ids.contains(&id)
            }
            ("slack", Some(team)) => self.names("slack", id) || self.names("slack", &format!("team:{team}:user:{id}")),
            (channel, _) => self.names(channel, id),
        }
    }

    /// Adds to a refusal that the gateway might have found the sender on this list.
    pub(super) fn with_doubt(&self, refusal: String) -> String {
        match &self.unknown {
            Some(unknown) => format!("{refusal}. Also: {}", unknown.refusal()),
            None => refusal,
        }
    }
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn without_prefix<'a>(text: &'a str, prefixes: &[&str]) -> &'a str {
    for prefix in prefixes {
        if let Some((head, tail)) = text.split_at_checked(prefix.len())
            && head.eq_ignore_ascii_case(prefix)
        {
            return tail;
        }
    }
    text
}

/// One spelling for the ways in which lists and channels write a sender or a room.
pub fn comparable(channel: &str, id: &str) -> String {
    let id = bare_id(channel, id.trim());
    match channel {
        // Two Matrix ids that differ by case can be two people.
        "matrix" => id.to_owned(),
        "telegram" => fold(bare_id("tg", id)),
        "whatsapp" => phone_or_folded(id.strip_suffix("@s.whatsapp.net").unwrap_or(id)),
        "signal" => phone_or_folded(without_prefix(id, &["uuid:"])),
        "imessage" => phone_or_folded(without_prefix(id, &["sms:", "auto:"])),
        "sms" => phone_or_folded(id),
        "discord" => fold(without_prefix(id, &["<@!", "<@", "pk:"]).trim_end_matches('>')),
        "googlechat" => fold(without_prefix(id, &["users/"])),
        "feishu" => fold(without_prefix(bare_id("lark", id), &["chat:", "open_id:"])),
        _ => fold(id),
    }
}

fn phone_or_folded(id: &str) -> String {
    let digits: String = id.chars().filter(char::is_ascii_digit).collect();
    let is_phone = !digits.is_empty() && id.chars().all(|c| c.is_ascii_digit() || "+ -().".contains(c));
    if is_phone { digits } else { fold(id) }
}
