//! Who the owner is. Only an entry that names one person counts: being allowed to write to the bot makes nobody one.

use std::fmt;

use super::admission::{AccessRules, comparable, is_number, without_channel};
use super::channels::{self, Comparison, WEBCHAT};
use super::message::PeerKind;
use crate::model::ids::{canonical_channel, fold};

/// How an entry begins that stands for several people.
const NOT_A_PERSON: [&str; 6] = ["accessgroup:", "group:", "channel:", "room:", "conversation:", "thread:"];

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub channel: String,
    pub id: String,
}

#[derive(Clone, Debug)]
pub struct Owners {
    /// The setting that names them.
    pub source: &'static str,
    /// Those to whom a message can be sent, in the setting's order.
    pub reachable: Vec<Owner>,
    /// Why each other entry is of no use for that.
    pub unusable: Vec<String>,
    /// The gateway takes an id with no channel for the owner's on every channel.
    on_any_channel: Vec<String>,
}

impl Owner {
    /// The error says what is wrong with the entry.
    pub fn parse(entry: &str, configured: &AccessRules) -> Result<Self, String> {
        let (named_channel, id) = split(entry, configured);
        if !is_one_person(id) {
            return Err(format!("{entry:?} does not name one person"));
        }
        let channel = named_channel.or_else(|| only_channel_for(id, configured));
        let channel = channel.ok_or_else(|| format!("{entry:?} does not say which channel it is on"))?;
        let ids = &channels::named(&channel).ids;
        let id = without_channel(&channel, id);
        // A mention, as Discord and Slack write it.
        let id = id.strip_prefix("<@").and_then(|id| id.strip_suffix('>')).map_or(id, |id| id.trim_start_matches('!'));
        if channel == WEBCHAT {
            Err(format!("{entry:?} is in the web chat, which takes no message outside a session"))
        } else if ids.comparison == Comparison::NumbersOnly && !is_number(id) {
            Err(format!("{entry:?} is not a person's id on {channel}, which is a number"))
        } else {
            Ok(Self { id: id.to_owned(), channel })
        }
    }

    /// Of their DM, as the channel's adapter takes it.
    pub fn address(&self) -> String {
        format!("{}{}", channels::named(&self.channel).address_prefixes.of(PeerKind::Direct), self.id)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.channel, self.id)
    }
}

impl Owners {
    pub fn new(source: &'static str, entries: &[String], configured: &AccessRules) -> Self {
        let mut owners = Self { source, reachable: Vec::new(), unusable: Vec::new(), on_any_channel: Vec::new() };
        for entry in entries.iter().filter(|entry| !entry.trim().is_empty()) {
            match Owner::parse(entry, configured) {
                Ok(owner) if owners.reachable.contains(&owner) => {}
                Ok(owner) => owners.reachable.push(owner),
                Err(why) => owners.unusable.push(why),
            }
            if let (None, id) = split(entry, configured)
                && is_one_person(id)
            {
                owners.on_any_channel.push(id.to_owned());
            }
        }
        owners
    }

    /// There is nobody to send a message to.
    pub fn is_empty(&self) -> bool {
        self.reachable.is_empty()
    }

    pub fn includes(&self, channel: &str, sender: &str) -> bool {
        let channel = canonical_channel(channel);
        let sender = comparable(&channel, sender);
        let here = self.reachable.iter().filter(|owner| owner.channel == channel).map(|owner| &owner.id);
        !sender.is_empty() && here.chain(&self.on_any_channel).any(|id| comparable(&channel, id) == sender)
    }

    /// Each id as [`Self::includes`] compares it, with its channel unless it counts on any.
    pub fn comparable_ids(&self) -> impl Iterator<Item = (Option<String>, String)> {
        let on_one = self.reachable.iter().map(|it| (Some(it.channel.clone()), comparable(&it.channel, &it.id)));
        on_one.chain(self.on_any_channel.iter().map(|id| (None, id.clone())))
    }

    /// For when there is none: why, and what to do.
    pub fn how_to_name(&self) -> String {
        let why = match self.unusable.first() {
            Some(why) => format!("in {}, {why}", self.source),
            None => format!("{} names no owner", self.source),
        };
        format!("{why}; run `sessionwarden setup --owner CHANNEL:ID`, such as telegram:123456789")
    }
}

/// The channel, if the entry begins with one, and the rest. An id can have colons of its own.
fn split<'a>(entry: &'a str, configured: &AccessRules) -> (Option<String>, &'a str) {
    let entry = entry.trim();
    let Some((prefix, id)) = entry.split_once(':') else { return (None, entry) };
    let name = canonical_channel(prefix);
    let is_short_name = |channel: &&str| channels::named(channel).ids.short_name == Some(name.as_str());
    if channels::is_known(&name) || configured.contains_key(&name) {
        (Some(name), id.trim())
    } else if let Some(channel) = configured.keys().map(String::as_str).chain([channels::TELEGRAM]).find(is_short_name)
    {
        (Some(channel.to_owned()), id.trim())
    } else {
        (None, entry)
    }
}

fn is_one_person(id: &str) -> bool {
    let id = fold(id);
    !id.is_empty() && !id.contains('*') && !NOT_A_PERSON.iter().any(|prefix| id.starts_with(prefix))
}

/// The one channel that the id can be on or, of several, the one whose allow-list has this very id. On another
/// channel the same number is somebody else's.
fn only_channel_for(id: &str, configured: &AccessRules) -> Option<String> {
    let fits = |channel: &str| {
        channels::named(channel).ids.comparison != Comparison::NumbersOnly || is_number(without_channel(channel, id))
    };
    let mut possible: Vec<_> = configured
        .iter()
        .map(|(channel, all)| (channel, Vec::from_iter(all.accounts.values().chain([&all.base]))))
        .filter(|(channel, accounts)| fits(channel) && accounts.iter().any(|it| it.switched_off_by.is_none()))
        .collect();
    if possible.len() > 1 {
        possible.retain(|(channel, accounts)| accounts.iter().any(|account| account.allow_from.names(channel, id)));
    }
    match possible[..] {
        [(channel, _)] => Some(channel.clone()),
        _ => None,
    }
}
