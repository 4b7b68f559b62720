//! What a key holds before a move: its conversations, who wrote them, and when.

use std::collections::HashSet;

use super::Interrupted;
use crate::apply::Env;
use crate::apply::moving::Side;
use crate::base::Result;
use crate::catalog::{Catalog, Location, StoredTranscript};
use crate::model::event::Event;
use crate::model::{SessionId, SessionKey, Timestamp, key};
use crate::ops::Located;
use crate::policy::Session;
use crate::policy::moving::{End, People};
use crate::policy::person::Author;
use crate::store::Reader;

pub(super) struct KeyContents {
    pub side: Side,
    people: People,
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
    pub fn read(env: Env, Located { store, key }: Located, interrupted: &Option<Interrupted>) -> Result<Self> {
        let catalog = env.catalog(&store);
        // What an index hides would stay behind.
        catalog.check(Reader::check_session_tables)?;
        let mut session = catalog.session(&key)?;
        let mut transcripts = catalog.transcripts()?.of(&catalog.snapshot()?, &key)?;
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
