//! One person, and which sessions are theirs alone.

mod dialogue;

use std::collections::HashSet;

pub use dialogue::{Dialogue, Spoken};

use super::admission::comparable;
use super::delivery::Address;
use super::dependents::heartbeat_base;
use super::message::PeerKind;
use super::routing::Routing;
use crate::model::event::{Event, Sender};
use crate::model::ids::{canonical_channel, fold, non_blank};
use crate::model::utterance::{Speaker, Utterance};
use crate::model::{Entry, key};

/// What a person's export keeps of an entry. Any other field, such as one that a later release adds, may be the operator's.
const FIELDS_IN_THEIR_COPY: [&str; 10] = [
    "sessionId",
    "previousSessionId",
    "createdAt",
    "updatedAt",
    "sessionStartedAt",
    "lastInteractionAt",
    "lastActivityAt",
    "archivedAt",
    "chatType",
    "spawnedBy",
];

/// An id on a channel, with those that `identityLinks` joins to it.
#[derive(Clone, Debug)]
pub struct Person<'a> {
    pub channel: String,
    pub id: String,
    /// Their name in `identityLinks`.
    pub linked_name: Option<&'a str>,
    routing: &'a Routing,
}

/// Someone who has written in a session, as far as it was recorded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Author {
    pub channel: Option<String>,
    pub id: Option<String>,
    pub is_owner: bool,
    /// Only the text of a message gives the id, so someone else may have typed it.
    pub is_from_text: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    /// Nobody else has written there.
    Own,
    Shared,
}

impl Author {
    pub fn known(channel: &str, id: &str) -> Self {
        Self { channel: Some(canonical_channel(channel)), id: Some(id.to_owned()), ..Self::default() }
    }

    /// None unless the event is a message that a human may have written.
    pub fn of(event: &Event) -> Vec<Self> {
        let is_prompt = event.message().is_some_and(|message| message.role().as_deref() == Some("user"));
        let Some(said) = is_prompt.then(|| Utterance::of(event)).flatten() else { return Vec::new() };
        if said.speaker == Speaker::Gateway && said.sender.id.is_none() {
            return Vec::new();
        }
        let author = |sender: Sender| Self {
            channel: sender.channel.map(|channel| canonical_channel(&channel)),
            id: sender.id.map(Into::into),
            is_owner: sender.is_owner,
            is_from_text: said.is_sender_from_text,
        };
        [said.sender].into_iter().chain(said.other_senders).map(author).collect()
    }

    /// In a sub-agent or a heartbeat session. A message with no sender there is the task that it was given.
    pub fn is_stranger_to(&self, known: &HashSet<Author>, person: Option<&Person>) -> bool {
        let is_same = |other: &Author| {
            other.id == self.id && other.channel.as_ref().zip(self.channel.as_ref()).is_none_or(|(one, two)| one == two)
        };
        self.id.is_some() && !known.iter().any(is_same) && !person.is_some_and(|person| person.is(self))
    }
}

impl<'a> Person<'a> {
    pub fn parse(typed: &str, routing: &'a Routing) -> Result<Self, String> {
        let parts = typed.split_once(':').and_then(|(channel, id)| non_blank(channel).zip(non_blank(id)));
        let Some((channel, id)) = parts else { return Err("write a person as CHANNEL:ID, such as telegram:42".into()) };
        let channel = canonical_channel(channel);
        let linked_name =
            routing.linked_name(&channel, id).or_else(|| routing.linked_name(&channel, &comparable(&channel, id)));
        Ok(Self { channel, id: id.to_owned(), linked_name, routing })
    }

    /// As `<channel>:<id>`, or bare where a link names no channel. The one that was asked for comes first.
    pub fn ids(&self) -> Vec<String> {
        let links = self.routing.identity_links.iter().filter(|link| Some(link.name.as_str()) == self.linked_name);
        let asked_for = format!("{}:{}", self.channel, self.id);
        let linked: Vec<_> =
            links.flat_map(|link| &link.ids).filter(|id| fold(id) != fold(&asked_for)).cloned().collect();
        [vec![asked_for], linked].concat()
    }

    /// For when no session has a trace of them.
    pub fn describe_unknown(&self) -> String {
        format!(
            "no session shows {}:{}; `sessionwarden sessions --all-agents` lists the keys, and `transcript` each sender's id",
            self.channel, self.id
        )
    }

    fn has_id(&self, channel: &str, id: &str) -> bool {
        (channel == self.channel && comparable(channel, id) == comparable(channel, &self.id))
            || (self.linked_name.is_some() && self.routing.linked_name(channel, id) == self.linked_name)
    }

    /// An id with no channel is theirs if they have it on any.
    pub fn is(&self, author: &Author) -> bool {
        let Some(id) = &author.id else { return false };
        match &author.channel {
            Some(channel) => self.has_id(channel, id),
            None => self.ids().iter().any(|own| self.has_id(&fold(own.split(':').next().unwrap_or_default()), id)),
        }
    }

    /// Whether routing makes this key for their DMs, or the gateway for the heartbeats of those. One without a channel
    /// may be another person's too.
    pub fn is_named_by(&self, key: &str) -> bool {
        let key = heartbeat_base(key).unwrap_or(key);
        let Some(dm) = key::direct(key).filter(|_| key::automation(key).is_none()) else { return false };
        let peer =
            [":thread:", ":topic:"].iter().find_map(|mark| dm.peer.split_once(mark)).map_or(dm.peer, |(peer, _)| peer);
        // A key has lost its letter case.
        let is_the_id = peer == fold(&self.id) && dm.channel.is_none_or(|channel| channel == self.channel);
        let author = Author { channel: dm.channel.map(str::to_owned), id: Some(peer.to_owned()), ..Author::default() };
        self.linked_name == Some(peer) || is_the_id || self.is(&author)
    }

    /// An entry as their export has it: enough for an import, with the reply address if that is theirs.
    pub fn copy_of(&self, entry: &Entry) -> Entry {
        let mut copy = Entry::default();
        for (field, value) in entry.fields().filter(|(field, _)| FIELDS_IN_THEIR_COPY.contains(field)) {
            copy.set(field, value);
        }
        if let Some(address) = Address::of_entry(entry)
            && address.kind == PeerKind::Direct
            && self.is(&Author::known(&address.channel, address.peer_id()))
        {
            address.store_in(&mut copy);
        }
        copy
    }

    /// `None` if they have no part in it. `key` is `None` for a transcript that no session claims.
    pub fn share_in(&self, key: Option<&str>, authors: &[Author]) -> Option<Share> {
        let is_named = key.is_some_and(|key| self.is_named_by(key));
        // Not every record of an author has the channel.
        let with_channel = |author: &Author| {
            let of_same_id =
                || authors.iter().filter(|other| other.id == author.id).find_map(|other| other.channel.clone());
            let of_key = || key.and_then(key::channel).map(str::to_owned);
            Author { channel: author.channel.clone().or_else(of_key).or_else(of_same_id), ..author.clone() }
        };
        let (theirs, mut others): (Vec<_>, Vec<_>) =
            authors.iter().map(with_channel).partition(|author| self.is(author));
        if is_named {
            // In a person's DMs, a message with no sender is their own, or the operator's.
            others.retain(|other| other.id.is_some() && !other.is_owner);
        }
        let is_room = key.is_some_and(key::is_room);
        // Whoever has these DMs could have typed the person's id.
        let is_in_anothers_dms = !is_named
            && key.is_some_and(|key| key::direct(key).is_some())
            && theirs.iter().all(|author| author.is_from_text);
        match (theirs.is_empty(), others.is_empty()) {
            (true, true) => is_named.then_some(Share::Own),
            (true, false) => (is_named && key.and_then(key::channel).is_some()).then_some(Share::Shared),
            (false, true) if !is_room && !is_in_anothers_dms => Some(Share::Own),
            (false, _) => Some(Share::Shared),
        }
    }
}
