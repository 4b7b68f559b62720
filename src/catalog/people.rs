//! Where one person has written: by the keys, the reply addresses and the senders in the transcripts.

use std::collections::{BTreeSet, HashSet};

use super::{Catalog, Snapshot, StoredTranscript, Transcripts};
use crate::base::{Error, Result};
use crate::model::event::Event;
use crate::model::{SessionKey, key};
use crate::policy::Session;
use crate::policy::delivery::Address;
use crate::policy::message::PeerKind;
use crate::policy::person::{Author, Person, Share};

/// A key may have no session any more, and only archives.
#[derive(Debug, Default)]
pub struct Whereabouts {
    /// Nobody else has written in any conversation of these. The sub-agents that they spawned are among them.
    pub own: BTreeSet<SessionKey>,
    pub shared: BTreeSet<SessionKey>,
    pub own_without_key: Vec<StoredTranscript>,
    pub shared_without_key: Vec<StoredTranscript>,
    /// Transcripts that could not be read, and in which they may have written.
    pub problems: Vec<Error>,
}

impl Whereabouts {
    pub fn is_empty(&self) -> bool {
        self.own.is_empty()
            && self.shared.is_empty()
            && self.own_without_key.is_empty()
            && self.shared_without_key.is_empty()
    }
}

fn author_of(json: &str) -> Option<Author> {
    Author::of(&Event::parse(json)?)
}

impl Catalog<'_> {
    /// It reads every transcript of the agent.
    pub fn whereabouts(&self, person: &Person) -> Result<Whereabouts> {
        let is_theirs =
            |json: &[u8]| author_of(&String::from_utf8_lossy(json)).is_some_and(|author| person.is(&author));
        let scanned = self.scan(is_theirs)?;
        let mut found = Whereabouts::default();
        for key in scanned.all.keys() {
            let snapshot = self.snapshot()?;
            let mut authors = self.correspondents(&scanned.all, &snapshot, key)?;
            if !scanned.keys.contains(key)
                && !person.is_named_by(key)
                && !authors.iter().any(|author| person.is(author))
            {
                continue;
            }
            for transcript in scanned.all.of(&snapshot, key)? {
                add_authors(&snapshot, &transcript, &mut authors, &mut found.problems);
            }
            match person.share_in(Some(key), &Vec::from_iter(authors)) {
                Some(Share::Own) => found.own.extend([key.clone()]),
                Some(Share::Shared) => found.shared.extend([key.clone()]),
                None => {}
            }
        }
        for transcript in scanned.without_key {
            let mut authors = HashSet::new();
            add_authors(&self.snapshot()?, &transcript, &mut authors, &mut found.problems);
            match person.share_in(None, &Vec::from_iter(authors)) {
                Some(Share::Own) => found.own_without_key.push(transcript),
                Some(Share::Shared) => found.shared_without_key.push(transcript),
                None => {}
            }
        }
        self.add_subagents(person, &scanned.all, &mut found)?;
        Ok(found)
    }

    /// Those whose DMs have reached the key.
    fn correspondents(&self, all: &Transcripts, snapshot: &Snapshot, key: &SessionKey) -> Result<HashSet<Author>> {
        let mut known = self.journal.correspondents(&self.store.agent, key)?;
        if let Some(reader) = &snapshot.reader {
            known.extend(reader.correspondents(key)?);
        }
        let mut authors: HashSet<_> = known.iter().map(|who| Author::known(&who.channel, &who.peer)).collect();
        // A damaged entry names nobody.
        let route = all.entry(snapshot, key).unwrap_or_default().and_then(|entry| Address::of_entry(&entry));
        let dm = route.filter(|address| address.kind == PeerKind::Direct && key::automation(key).is_none());
        authors.extend(dm.map(|address| Author::known(&address.channel, address.peer_id())));
        Ok(authors)
    }

    /// A sub-agent is given its task, and often the conversation, by the session that spawns it. But a chat can be bound
    /// to it, in which others write.
    fn add_subagents(&self, person: &Person, all: &Transcripts, found: &mut Whereabouts) -> Result<()> {
        if found.own.is_empty() {
            return Ok(());
        }
        let mut children = self.sessions()?.sessions;
        children.retain(|session| session.facts.spawned_by.is_some() && !found.shared.contains(&session.key));
        let has_own_parent = |child: &Session, found: &Whereabouts| {
            child.facts.spawned_by.as_ref().is_some_and(|parent| found.own.contains(parent))
        };
        while let Some(position) = children.iter().position(|child| has_own_parent(child, found)) {
            let (key, snapshot, mut authors) = (children.swap_remove(position).key, self.snapshot()?, HashSet::new());
            for transcript in all.of(&snapshot, &key)? {
                add_authors(&snapshot, &transcript, &mut authors, &mut found.problems);
            }
            if authors.iter().any(|author| author.id.is_some() && !person.is(author)) {
                found.shared.insert(key);
            } else {
                found.own.insert(key);
            }
        }
        Ok(())
    }
}

/// Anyone may have written what cannot be read.
fn add_authors(
    snapshot: &Snapshot,
    transcript: &StoredTranscript,
    authors: &mut HashSet<Author>,
    problems: &mut Vec<Error>,
) {
    let read = snapshot.events(transcript, |json| {
        authors.extend(author_of(json));
        Ok(())
    });
    if let Err(error) = read {
        authors.insert(Author::default());
        problems.push(error);
    }
}
