//! Whom `--from` means.
//!
//! People choose their own names, and can choose one that looks like another's id. So a text that is anybody's id, or
//! a name in `identityLinks`, is never taken for a name.

use super::Needle;
use super::folding::fold;
use super::place::{DmName, Identity, People, Place, channel_and_id, is_number, plain_id};
use crate::model::event::Sender;
use crate::model::utterance::{Speaker, Utterance};
use crate::policy::routing::Routing;

pub struct Senders<'a> {
    routing: &'a Routing,
    /// Empty unless it was typed.
    channel: String,
    id: String,
    /// Those in `identityLinks` who have that id or name.
    linked: People,
    /// `None` once the text is known to be an id.
    name: Option<Name>,
    /// By their messages.
    named: People,
    /// By their DM's entry, where a name can be made to look as if it had a username.
    labelled: People,
}

struct Name {
    words: Vec<String>,
    username: String,
    /// It was typed with an `@`.
    is_only_username: bool,
}

fn words_of(name: &str) -> Vec<String> {
    let is_between_words = |c: char| c.is_whitespace() || c.is_ascii_punctuation() || c == '’';
    fold(name).split(is_between_words).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

impl Name {
    /// `Ann` fits `Ann Lee`, and not `Joanna`.
    fn fits(&self, name: Option<&str>, username: Option<&str>) -> bool {
        let has_words = |name: Vec<String>| self.words.iter().all(|word| name.contains(word));
        username.is_some_and(|username| fold(username.trim_start_matches('@')) == self.username)
            || (!self.is_only_username && name.map(words_of).is_some_and(has_words))
    }
}

impl<'a> Senders<'a> {
    pub fn new(typed: &str, routing: &'a Routing) -> Result<Self, String> {
        let typed = typed.trim();
        let ((channel, id), words) = (channel_and_id(typed), words_of(typed));
        if words.is_empty() || id.is_empty() {
            return Err("--from: give a person's name or id, such as Ann, @ann, 42 or telegram:42".into());
        }
        let mut senders = Self {
            routing,
            channel,
            id: id.to_owned(),
            linked: People::default(),
            name: None,
            named: People::default(),
            labelled: People::default(),
        };
        for link in &routing.identity_links {
            let mut ids = link.ids.iter().map(|id| channel_and_id(id));
            if fold(&link.name) == fold(typed) || ids.any(|(channel, id)| senders.is_id(&channel, id)) {
                senders.linked.add(routing, Identity::Linked(link.name.clone()));
            }
        }
        if senders.channel.is_empty() && !is_number(typed) && senders.linked.is_empty() {
            let username = fold(typed.trim_start_matches('@'));
            senders.name = Some(Name { words, username, is_only_username: typed.starts_with('@') });
        }
        Ok(senders)
    }

    fn is_id(&self, channel: &str, id: &str) -> bool {
        let channel = if channel.is_empty() { &self.channel } else { channel };
        (self.channel.is_empty() || self.channel == channel) && plain_id(channel, id) == plain_id(channel, &self.id)
    }

    /// `None` if it is settled who is meant. Otherwise each session must be noted first, and each message that has this.
    pub fn name_to_look_up(&self) -> Result<Option<Needle>, String> {
        let longest = self.name.as_ref().and_then(|name| name.words.iter().max_by_key(|word| word.len()));
        longest.map(|word| Needle::new(word)).transpose()
    }

    pub fn note_message(&mut self, said: &Utterance, place: &Place) {
        let Some(writer) = place.writer(said).filter(|_| !place.doubts(said)) else { return };
        self.note_id(&writer);
        if self.fits(&said.sender) {
            self.named.add(self.routing, writer);
        }
    }

    pub fn note_dm(&mut self, person: &Identity, called: Option<&DmName>) {
        self.note_id(person);
        if self
            .name
            .as_ref()
            .zip(called)
            .is_some_and(|(sought, it)| sought.fits(Some(&it.name), it.username.as_deref()))
        {
            self.labelled.add(self.routing, person.clone());
        }
    }

    fn note_id(&mut self, person: &Identity) {
        if self.has_id(person) {
            self.name = None;
        }
    }

    fn has_id(&self, person: &Identity) -> bool {
        matches!(person, Identity::Id { channel, id } if self.is_id(channel, id))
    }

    fn fits(&self, sender: &Sender) -> bool {
        self.name.as_ref().is_some_and(|sought| sought.fits(sender.name.as_deref(), sender.username.as_deref()))
    }

    pub fn include(&self, person: &Identity) -> bool {
        let has_name = |sought: &Name| {
            let labels_count = !sought.is_only_username || self.named.is_empty();
            self.named.has(person) || (labels_count && self.labelled.has(person))
        };
        self.has_id(person) || self.linked.has(person) || self.name.as_ref().is_some_and(has_name)
    }

    pub fn wrote(&self, said: &Utterance, place: &Place) -> bool {
        match place.writer(said) {
            Some(writer) => self.include(&writer),
            None => said.speaker == Speaker::Person && said.sender.id.is_none() && self.fits(&said.sender),
        }
    }
}
