//! Lists of senders, and the ways in which each channel spells an id.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::Unknown;
use crate::model::ids::{canonical_channel, fold};
use crate::policy::channels::{self, Comparison, Naming, workspaces};
use crate::policy::delivery::bare_id;
use crate::policy::message::{Chat, PeerKind};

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
    numbers: OnceLock<HashSet<String>>,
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
        let name = &canonical_channel(&chat.channel);
        let channel = channels::named(name);
        if channel.ids.comparison == Comparison::NumbersOnly {
            let id = comparable(name, id);
            let numbers = self.lookup.numbers.get_or_init(|| {
                let prefixes = [name, channel.ids.short_name.unwrap_or(name)].map(|name| format!("{name}:"));
                let bare = |entry: &String| without_prefix(entry, &[&prefixes[0], &prefixes[1]]).to_owned();
                self.entries.iter().map(bare).collect()
            });
            return is_number(&id) && numbers.contains(&id);
        }
        match chat.team_id.as_ref().filter(|_| channel.naming == Naming::Workspaces) {
            Some(team) => {
                let id = workspaces::split(id).map_or(id, |(_, id)| id);
                self.names(name, id) || self.names(name, &workspaces::qualified(team, PeerKind::Direct, id))
            }
            None => self.names(name, id),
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

pub fn is_number(text: &str) -> bool {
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

/// An id without the channel's name, in its long or short form, and without a `user:`-like prefix.
pub fn without_channel<'a>(channel: &str, id: &'a str) -> &'a str {
    let id = bare_id(channel, id);
    channels::named(channel).ids.short_name.map_or(id, |name| bare_id(name, id))
}

/// One spelling for the ways in which lists and channels write a sender or a room.
pub fn comparable(channel: &str, id: &str) -> String {
    let ids = &channels::named(channel).ids;
    let id = without_prefix(without_channel(channel, id.trim()), ids.prefixes);
    let id = id.strip_suffix(ids.suffix).unwrap_or(id);
    match ids.comparison {
        Comparison::Exact => id.to_owned(),
        Comparison::Digits => phone_or_folded(id),
        Comparison::AnyCase | Comparison::NumbersOnly => fold(id),
    }
}

fn phone_or_folded(id: &str) -> String {
    let digits: String = id.chars().filter(char::is_ascii_digit).collect();
    let is_phone = !digits.is_empty() && id.chars().all(|c| c.is_ascii_digit() || "+ -().".contains(c));
    if is_phone { digits } else { fold(id) }
}
