//! Where one person has written: by the keys, the reply addresses and the senders in the transcripts.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Catalog, Snapshot, StoredTranscript, Transcripts};
use crate::base::{Error, Result};
use crate::model::event::Event;
use crate::model::key::Kind;
use crate::model::utterance::Utterance;
use crate::model::{SessionId, SessionKey, key};
use crate::policy::delivery::Address;
use crate::policy::dependents::heartbeat_base;
use crate::policy::message::PeerKind;
use crate::policy::person::{Author, Person, Share};
use crate::policy::search::Place;
use crate::store::Reader;

/// Enough to get past a turn's tool calls, to the message that began it.
const EVENTS_READ_FOR_A_NAME: usize = 50;
/// Opening one costs more than looking at a key, and one for all would keep a gateway from emptying its WAL.
const KEYS_PER_SNAPSHOT: usize = 200;

/// A key may have no session any more, and only archives.
#[derive(Debug, Default)]
pub struct Whereabouts {
    /// Nobody else has written in any conversation of these.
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

pub(super) fn authors_of(json: &str) -> Vec<Author> {
    Event::parse(json).as_ref().map(Author::of).unwrap_or_default()
}

impl Catalog<'_> {
    /// It reads every transcript of the agent.
    pub fn whereabouts(&self, person: &Person) -> Result<Whereabouts> {
        self.check(Reader::check_session_tables)?;
        let is_theirs = |json: &[u8]| authors_of(&String::from_utf8_lossy(json)).iter().any(|author| person.is(author));
        let scanned = self.scan(is_theirs)?;
        let mut found = Whereabouts::default();
        let mut moved_from: HashMap<SessionKey, Vec<SessionKey>> = HashMap::new();
        for moved in self.journal.moved()?.into_iter().filter(|moved| moved.to.0 == self.store.agent) {
            moved_from.entry(moved.to.1).or_default().push(moved.from.1);
        }
        let mut snapshot = self.snapshot()?;
        for (number, key) in (1_usize..).zip(scanned.all.keys()) {
            if number.is_multiple_of(KEYS_PER_SNAPSHOT) {
                snapshot = self.snapshot()?;
            }
            let mut authors = self.correspondents(&scanned.all, &snapshot, key)?;
            let former_keys = moved_from.remove(key).unwrap_or_default();
            // A move can take a session from the only thing that showed whose it is.
            let name = former_keys.iter().find(|former| person.is_named_by(former) && !key::is_room(key));
            let name = name.filter(|_| !person.is_named_by(key)).unwrap_or(key);
            if !scanned.keys.contains(key)
                && !person.is_named_by(name)
                && !authors.iter().any(|author| person.is(author))
            {
                continue;
            }
            let earlier_problems = found.problems.len();
            for transcript in scanned.all.of(&snapshot, key)? {
                add_authors(&snapshot, &transcript, &mut authors, &mut found.problems);
            }
            if key::automation(key) == Some(Kind::Subagent) && found.problems.len() == earlier_problems {
                // The gateway gives a sub-agent its task in a message with no sender.
                authors.retain(|author| author.id.is_some());
            }
            if name != key {
                // Where it was joined to another's session, that one's messages may have no sender either.
                authors.extend(others_named_by(person, former_keys.iter().chain([key])));
            }
            match person.share_in(Some(name), &Vec::from_iter(authors)) {
                Some(Share::Own) => found.own.extend([key.clone()]),
                Some(Share::Shared) => found.shared.extend([key.clone()]),
                None => {}
            }
        }
        drop(snapshot);
        for transcript in scanned.without_key {
            let mut authors = HashSet::new();
            add_authors(&self.snapshot()?, &transcript, &mut authors, &mut found.problems);
            match person.share_in(None, &Vec::from_iter(authors)) {
                Some(Share::Own) => found.own_without_key.push(transcript),
                Some(Share::Shared) => found.shared_without_key.push(transcript),
                None => {}
            }
        }
        // A heartbeat session has the reminders of all who write in its base.
        let has_shared_base = |key: &SessionKey| heartbeat_base(key).is_some_and(|base| found.shared.contains(base));
        let (shared, own): (BTreeSet<_>, _) = found.own.iter().cloned().partition(has_shared_base);
        found.own = own;
        found.shared.extend(shared);
        Ok(found)
    }

    /// Nobody else has written in any of the key's conversations, or in those that a move brought to it.
    pub fn is_only_of(&self, person: &Person, key: &SessionKey) -> Result<bool> {
        let (all, snapshot) = (self.transcripts_of(&[key])?, self.snapshot()?);
        let (mut authors, mut problems) = (self.correspondents(&all, &snapshot, key)?, Vec::new());
        for transcript in all.of(&snapshot, key)? {
            add_authors(&snapshot, &transcript, &mut authors, &mut problems);
        }
        let mut moves = self.journal.moved()?;
        moves.retain(|moved| moved.to.0 == self.store.agent && moved.to.1 == *key);
        authors.extend(others_named_by(person, moves.iter().map(|moved| &moved.from.1)));
        // They are writing now. Without this, a key that does not name them would be nobody's while it is empty.
        authors.insert(Author::known(&person.channel, &person.id));
        let share = person.share_in(Some(key), &Vec::from_iter(authors));
        problems.pop().map_or(Ok(share == Some(Share::Own)), Err)
    }

    /// Those whose DMs have reached the key.
    pub fn correspondents(&self, all: &Transcripts, snapshot: &Snapshot, key: &SessionKey) -> Result<HashSet<Author>> {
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
}

impl Snapshot<'_> {
    /// What a DM's person was called in their last message in the database. A damaged transcript names nobody.
    pub fn last_name_in(&self, session_id: &SessionId, dm: &Place) -> Option<String> {
        let (mut name, mut events) = (None, 0);
        let read = self.reader.as_ref()?.scan_back(session_id, |json| {
            events += 1;
            let said = Event::parse(json).as_ref().and_then(Utterance::of).filter(|said| dm.is_persons_own(said));
            let Some(said) = said else { return Ok(events < EVENTS_READ_FOR_A_NAME) };
            name = said.sender.name.or(said.sender.username).map(String::from);
            Ok(false)
        });
        read.ok().and(name)
    }
}

/// The other people whose DMs these keys are for.
fn others_named_by<'a>(person: &Person, keys: impl Iterator<Item = &'a SessionKey>) -> Vec<Author> {
    let others = keys.filter(|key| !person.is_named_by(key));
    others.filter_map(|key| key::direct(key).and_then(|dm| Some(Author::known(dm.channel?, dm.peer)))).collect()
}

/// Anyone may have written what cannot be read.
fn add_authors(
    snapshot: &Snapshot,
    transcript: &StoredTranscript,
    authors: &mut HashSet<Author>,
    problems: &mut Vec<Error>,
) {
    let read = snapshot.events(transcript, |json| {
        authors.extend(authors_of(json));
        Ok(())
    });
    if let Err(error) = read {
        authors.insert(Author::default());
        problems.push(error);
    }
}
