//! Who wrote a message, by its own record and by the session that it is in.

use std::collections::HashSet;

use crate::model::ids::{canonical_channel, fold, non_blank};
use crate::model::utterance::{Speaker, Utterance};
use crate::model::{Entry, key};
use crate::policy::admission::comparable;
use crate::policy::channels::{self, WEBCHAT};
use crate::policy::person::Author;
use crate::policy::routing::Routing;

/// One person, in one spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// Their name in `identityLinks`.
    Linked(String),
    /// The channel is empty where nothing records it.
    Id { channel: String, id: String },
}

impl Identity {
    pub(super) fn of(routing: &Routing, channel: &str, id: &str) -> Self {
        let plain = plain_id(channel, id);
        match routing.linked_name(channel, id).or_else(|| routing.linked_name(channel, &plain)) {
            Some(name) => Self::Linked(name.to_owned()),
            None => Self::Id { channel: channel.to_owned(), id: plain },
        }
    }
}

/// As a phone number may be written.
pub(super) fn is_number(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_digit() || "+ -().".contains(c))
}

/// Without letter case, as in a key, and a number without its punctuation.
pub(super) fn plain_id(channel: &str, id: &str) -> String {
    let id = fold(&comparable(channel, id));
    if is_number(&id) { id.chars().filter(char::is_ascii_digit).collect() } else { id }
}

/// `CHANNEL:ID`, or else an empty channel and all of it: an id of Matrix or Teams has a colon of its own.
pub(super) fn channel_and_id(text: &str) -> (String, &str) {
    let is_channel = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match text.split_once(':') {
        Some((channel, id)) if is_channel(channel) => (canonical_channel(channel), id.trim()),
        _ => (String::new(), text),
    }
}

/// An id with no channel counts as that id on any.
#[derive(Debug, Default)]
pub(super) struct People {
    identities: HashSet<Identity>,
    ids: HashSet<String>,
}

impl People {
    pub fn add(&mut self, routing: &Routing, identity: Identity) {
        match &identity {
            Identity::Linked(name) => {
                let ids = routing.links_named(name).flat_map(|link| &link.ids).map(|id| channel_and_id(id));
                self.ids.extend(ids.map(|(channel, id)| plain_id(&channel, id)));
            }
            Identity::Id { id, .. } => self.ids.extend([id.clone()]),
        }
        self.identities.insert(identity);
    }

    pub fn has(&self, identity: &Identity) -> bool {
        match identity {
            Identity::Id { id, .. } if !self.ids.contains(id) => false,
            Identity::Id { channel, id } => {
                channel.is_empty()
                    || self.identities.contains(identity)
                    || self.identities.contains(&Identity::Id { channel: String::new(), id: id.clone() })
            }
            Identity::Linked(_) => self.identities.contains(identity),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.identities.is_empty()
    }
}

/// A session, as far as it tells who writes there.
pub struct Place<'a> {
    routing: &'a Routing,
    /// Empty if the key names none.
    channel: String,
    dm: Option<Dm>,
}

struct Dm {
    /// Whom the key is for.
    person: Identity,
    ids: People,
    /// Another person's DMs have reached it too.
    is_shared: bool,
}

impl<'a> Place<'a> {
    /// `key` is `None` for a transcript that no session claims.
    pub fn new(key: Option<&str>, routing: &'a Routing) -> Self {
        let channel = key.and_then(key::channel).map(canonical_channel).unwrap_or_default();
        let dm = key.filter(|key| key::automation(key).is_none()).and_then(key::direct).map(|dm| {
            let in_thread = [":thread:", ":topic:"].iter().find_map(|mark| dm.peer.split_once(mark));
            let peer = in_thread.map_or(dm.peer, |(peer, _)| peer);
            let person = if routing.is_linked_name(peer) {
                Identity::Linked(fold(peer))
            } else {
                Identity::of(routing, &channel, peer)
            };
            let mut ids = People::default();
            ids.add(routing, person.clone());
            Dm { person, ids, is_shared: false }
        });
        Self { routing, channel, dm }
    }

    /// Those whose DMs have reached the key. One alone tells the channel, where the key does not.
    pub fn note_correspondents(&mut self, known: &HashSet<Author>) {
        let Some(dm) = &mut self.dm else { return };
        let identity = |who: &Author| Some(Identity::of(self.routing, who.channel.as_ref()?, who.id.as_ref()?));
        let known: HashSet<_> = known.iter().filter_map(identity).collect();
        dm.is_shared = known.len() > 1;
        if let Some(only) = known.into_iter().find(|only| !dm.is_shared && dm.ids.has(only)) {
            dm.person = only;
        }
    }

    /// Whose DMs the key is for.
    pub fn person(&self) -> Option<&Identity> {
        self.dm.as_ref().map(|dm| &dm.person)
    }

    fn named_in(&self, said: &Utterance) -> Option<Identity> {
        let channel = said.sender.channel.as_deref().map_or_else(|| self.channel.clone(), canonical_channel);
        Some(Identity::of(self.routing, &channel, said.sender.id.as_ref()?))
    }

    /// Only its text names the sender, and that may have been typed: by whoever has these DMs, or by the operator.
    pub fn doubts(&self, said: &Utterance) -> bool {
        said.is_sender_from_text
            && match &self.dm {
                Some(dm) => self.named_in(said).is_some_and(|named| !dm.ids.has(&named)),
                None => said.other_senders.iter().any(|sender| sender.is_owner),
            }
    }

    /// `None` unless a person wrote it and something shows who. Of messages that the gateway joined, only the first
    /// has an envelope that nobody could have typed.
    pub fn writer(&self, said: &Utterance) -> Option<Identity> {
        if said.speaker != Speaker::Person {
            return None;
        }
        let is_doubted = self.doubts(said);
        if said.sender.id.is_some() && !is_doubted {
            return self.named_in(said);
        }
        let may_be_operators = match said.sender.channel.as_ref().filter(|_| !is_doubted) {
            Some(channel) => !self.is_dms_channel(channel),
            None => [&said.sender].into_iter().chain(&said.other_senders).any(|sender| sender.is_owner),
        };
        self.dm.as_ref().filter(|dm| !dm.is_shared && !may_be_operators).map(|dm| dm.person.clone())
    }

    fn is_dms_channel(&self, channel: &str) -> bool {
        let channel = canonical_channel(channel);
        if self.channel.is_empty() { channel != WEBCHAT } else { channel == self.channel }
    }

    /// The sender, for a reader.
    pub fn who(&self, said: &Utterance) -> Option<String> {
        said.who().map(|who| if self.doubts(said) { format!("claims to be {who}") } else { who })
    }

    /// Whether the DM's person wrote it, and it names nobody else.
    pub fn is_persons_own(&self, said: &Utterance) -> bool {
        let is_theirs = |writer: Identity| self.dm.as_ref().is_some_and(|dm| dm.ids.has(&writer));
        !self.doubts(said) && self.writer(said).is_some_and(is_theirs)
    }

    /// What the channel called the DM's person at their last message. In a thread the label may be the thread's.
    pub fn name_in_entry(&self, key: &str, entry: &Entry) -> Option<DmName> {
        self.dm.as_ref().filter(|_| !key::has_thread(key))?;
        let in_delivery = entry.get::<Entry>("delivery").and_then(|delivery| delivery.get::<Entry>("origin"));
        let origin = in_delivery.or_else(|| entry.get("origin"))?;
        let label = origin.text("label")?;
        // For want of a name, the gateway takes the address.
        let is_address = origin.text("from").as_ref() == Some(&label);
        let is_theirs = origin.text("provider").is_none_or(|channel| self.is_dms_channel(&channel));
        (is_theirs && !is_address).then(|| DmName::in_label(&label, origin.text("provider").as_deref())).flatten()
    }
}

pub struct DmName {
    pub name: String,
    pub username: Option<String>,
}

impl DmName {
    /// Such as `Ann Lee (@ann) id:42` on Telegram, `ann user id:42` on Discord, or the name alone.
    fn in_label(label: &str, channel: Option<&str>) -> Option<Self> {
        let before_id =
            label.rsplit_once("id:").map(|(before, _)| before).filter(|it| it.is_empty() || it.ends_with(' '));
        let label = before_id.map_or(label, |before| {
            channel.and_then(|name| before.strip_suffix(channels::named(name).label_before_id)).unwrap_or(before)
        });
        let label = non_blank(label)?;
        Some(match label.strip_suffix(')').and_then(|label| label.rsplit_once(" (@")) {
            Some((name, username)) => Self { name: name.to_owned(), username: Some(username.to_owned()) },
            None => Self { name: label.to_owned(), username: None },
        })
    }
}
