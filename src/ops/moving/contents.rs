//! What a key holds before a move: its conversations, who wrote them, and when.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use super::Interrupted;
use crate::apply::Env;
use crate::apply::moving::Side;
use crate::base::Result;
use crate::catalog::{Catalog, Location, StoredTranscript, Transcripts};
use crate::journal::MovePlan;
use crate::model::event::Event;
use crate::model::{AgentId, SessionId, SessionKey, Timestamp, key};
use crate::ops::Located;
use crate::policy::Session;
use crate::policy::moving::{End, People};
use crate::policy::person::Author;
use crate::store::Reader;

pub(super) struct KeyContents {
    pub side: Side,
    people: People,
}

/// A listing is used for this many times as long as it took. So many moves spend a small share of their time on
/// listings, however large the store, and none goes by one that is much older than a new one would be.
const LISTING_LASTS: u32 = 20;

/// Whose each archive and transcript file is. Many moves share a listing of the agent's whole store.
#[derive(Default)]
pub(super) struct Listings {
    by_agent: HashMap<AgentId, Listing>,
    /// The keys of a single move, which needs no others.
    only: Option<Vec<SessionKey>>,
}

struct Listing {
    transcripts: Transcripts,
    good_until: Instant,
    /// The keys that a move has given archives or files since.
    outdated: HashSet<SessionKey>,
}

impl Listings {
    pub fn of_keys(keys: Vec<SessionKey>) -> Self {
        Self { only: Some(keys), ..Self::default() }
    }

    /// What an index hides would stay behind.
    fn check(&self, catalog: Catalog, key: &SessionKey) -> Result<()> {
        if self.only.is_some() { catalog.check_rows_of(key) } else { catalog.check(Reader::check_session_tables) }
    }

    fn transcripts_of(&mut self, catalog: Catalog, key: &SessionKey) -> Result<Vec<StoredTranscript>> {
        let (agent, started) = (&catalog.store.agent, Instant::now());
        if self.by_agent.get(agent).is_none_or(|known| known.good_until < started || known.outdated.contains(key)) {
            let transcripts = match &self.only {
                Some(keys) => catalog.transcripts_of(&Vec::from_iter(keys))?,
                None => catalog.transcripts()?,
            };
            let good_until = started + started.elapsed() * LISTING_LASTS;
            self.by_agent.insert(agent.clone(), Listing { transcripts, good_until, outdated: HashSet::new() });
        }
        self.by_agent[agent].transcripts.of(&catalog.snapshot()?, key)
    }

    pub fn note_move(&mut self, plan: &MovePlan) {
        let (agent, key) = &plan.to;
        if let Some(listing) = self.by_agent.get_mut(agent).filter(|_| !plan.cargo.outside.is_empty()) {
            listing.outdated.insert(key.clone());
        }
    }
}

/// What the messages of some transcripts tell.
#[derive(Default)]
struct Written {
    authors: HashSet<Author>,
    last_at: Timestamp,
    unreadable: Vec<SessionId>,
}

impl KeyContents {
    /// As it is once `interrupted` has been finished or taken back.
    pub fn read(
        env: Env,
        Located { store, key }: Located,
        interrupted: &Option<Interrupted>,
        listings: &mut Listings,
    ) -> Result<Self> {
        let catalog = env.catalog(&store);
        listings.check(catalog, &key)?;
        let mut session = catalog.session(&key)?;
        let mut transcripts = listings.transcripts_of(catalog, &key)?;
        if let Some(Interrupted { plan, is_taken_back }) = interrupted
            && (store.agent.clone(), key.clone()) == *if *is_taken_back { &plan.to } else { &plan.from }
        {
            session = session.filter(|session| !plan.cargo.has_session(&session.facts.session_id));
            transcripts.retain(|transcript| plan.cargo.transcripts().all(|id| *id != transcript.session_id));
        }
        let mut written = Written::in_transcripts(catalog, &transcripts, env.now())?;
        if key::is_room(&key) {
            // A room is one, whoever has written in it.
            (written.authors, written.unreadable) = Default::default();
        }
        if !transcripts.is_empty() {
            written.authors.extend(correspondents(env, catalog, &key)?);
        }
        let authors = Vec::from_iter(written.authors);
        let mut people = People::of_authors(&env.directory.settings.routing, &key, session.as_ref(), &authors);
        written.unreadable.iter().for_each(|session_id| people.add_unknown(session_id));
        let peers = authors.into_iter().filter_map(|author| author.id).collect();
        let used_at = session.as_ref().map_or(written.last_at, Session::used_at);
        Ok(Self { side: Side { store, key, session, transcripts, peers, used_at }, people })
    }

    /// For a dry run: as it would be once `earlier` had been moved here.
    pub fn receive(&mut self, earlier: &Self) {
        if !self.end().has_conversations {
            self.people = earlier.people.clone();
        }
        self.side.session = self.side.session.take().or_else(|| earlier.side.session.clone());
    }

    pub fn end(&self) -> End<'_> {
        let Side { key, session, transcripts, .. } = &self.side;
        let has_conversations = session.is_some() || !transcripts.is_empty();
        End { key, session: session.as_ref(), has_conversations, people: self.people.clone() }
    }
}

/// Those whose DMs have reached the key. Not every message names its sender.
fn correspondents(env: Env, catalog: Catalog, key: &SessionKey) -> Result<Vec<Author>> {
    let in_store = catalog.database()?.map_or(Ok(Vec::new()), |reader| reader.correspondents(key))?;
    let known = env.journal.correspondents(&catalog.store.agent, key)?.into_iter().chain(in_store);
    Ok(known.map(|who| Author::known(&who.channel, &who.peer)).collect())
}

impl Written {
    fn in_transcripts(catalog: Catalog, transcripts: &[StoredTranscript], now: Timestamp) -> Result<Self> {
        let mut written = Self::default();
        for transcript in transcripts {
            let read = catalog.snapshot()?.events(transcript, |json| {
                if let Some(event) = Event::parse(json).filter(|event| event.message().is_some()) {
                    written.authors.extend(Author::of(&event));
                    written.last_at = written.last_at.max(event.at().unwrap_or_default().min(now));
                }
                Ok(())
            });
            // The store still has the reply addresses of a cold one.
            if read.is_err() && transcript.location != Location::ColdStorage {
                written.unreadable.push(transcript.session_id.clone());
                written.last_at = written.last_at.max(transcript.changed_at.min(now));
            }
        }
        Ok(written)
    }
}
