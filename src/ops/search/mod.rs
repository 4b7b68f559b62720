//! `search`: messages by their words and their sender, in every conversation that the catalog knows.
//!
//! This file picks the transcripts that are worth reading, and so decides the order. `matches.rs` reads them.

mod matches;
mod senders;

use std::ops::ControlFlow;

use matches::Matcher;
pub use matches::{Match, Message, Source};

use super::{Filter, Runner};
use crate::base::error::messages_of;
use crate::base::{Error, Result};
use crate::catalog::{Catalog, StoredTranscript};
use crate::journal::Outcome;
use crate::model::Span;
use crate::model::event::Event;
use crate::model::utterance::Utterance;
pub use crate::policy::search::Period;
use crate::policy::search::{Place, Senders, Words};
use crate::policy::{Facts, Session};
use crate::store::Reader;

#[derive(Default)]
pub struct Request {
    /// Words or phrases, never patterns. A message must have them all.
    pub words: Vec<String>,
    /// A person's name or id.
    pub from: Option<String>,
    /// So many messages on each side of a match.
    pub context: usize,
    pub filter: Filter,
    /// Only sessions that were active in so many minutes.
    pub active_minutes: Option<u32>,
    pub period: Period,
}

pub struct Searched {
    pub outcome: Outcome,
    /// What could not be read.
    pub errors: Vec<String>,
}

struct Search<'a, F> {
    request: &'a Request,
    matcher: Matcher<'a>,
    take: F,
    has_ended: bool,
    problems: Vec<Error>,
}

/// Gives `take` each match until it breaks: by agent and key, and oldest first within a key.
pub fn search(runner: &Runner, request: &Request, take: impl FnMut(Match) -> ControlFlow<()>) -> Result<Searched> {
    let words = Words::new(&request.words).map_err(Error::usage)?;
    if words.is_empty() && request.from.is_none() {
        return Err(Error::usage("give the words to search for, or --from and a person"));
    }
    runner.read("search", |pass| {
        let (stores, routing) = (pass.env.directory.stores(pass.agent)?, &pass.env.directory.settings.routing);
        let senders = request.from.as_deref().map(|typed| Senders::new(typed, routing));
        let (mut senders, mut problems) = (senders.transpose().map_err(Error::usage)?, Vec::new());
        if let Some(senders) = &mut senders
            && let Some(name) = senders.name_to_look_up().map_err(Error::usage)?
        {
            let failures = stores.iter().map(|store| senders::look_up(pass.env.catalog(store), &name, senders));
            problems.extend(failures.filter_map(Result::err));
        }
        let matcher = Matcher { words: &words, senders, period: request.period, context: request.context };
        let mut search = Search { request, matcher, take, has_ended: false, problems };
        for store in &stores {
            match search.in_store(pass.env.catalog(store)) {
                Err(error) if stores.len() == 1 => return Err(error),
                result => search.problems.extend(result.err()),
            }
        }
        let outcome = if search.problems.is_empty() { Outcome::Done } else { Outcome::Partial };
        Ok(Searched { outcome, errors: messages_of(&search.problems) })
    })
}

impl<F: FnMut(Match) -> ControlFlow<()>> Search<'_, F> {
    fn in_store(&mut self, catalog: Catalog) -> Result<()> {
        if self.has_ended {
            return Ok(());
        }
        self.problems.extend(catalog.damage(Reader::check_listing)?);
        let routing = &catalog.directory.settings.routing;
        let nowhere = Place::new(None, routing);
        let mut scanned = catalog.scan(|json| self.may_match(json, &nowhere))?;
        // Their messages there need not name them, so the scan may have passed over them.
        let their_dms: Vec<_> = self.sender_alone().map_or_else(Vec::new, |senders| {
            let is_theirs = |place: Place| place.person().is_some_and(|person| senders.include(person));
            scanned.all.keys().filter(|key| is_theirs(Place::new(Some(key), routing))).cloned().collect()
        });
        their_dms.into_iter().try_for_each(|key| scanned.include(&catalog.snapshot()?, key))?;

        let (selector, noted) = (self.request.filter.selector(), catalog.noted_activity()?);
        let active_since =
            self.request.active_minutes.map(|minutes| catalog.clock.now() - Span::minutes(minutes.into()));
        for key in &scanned.keys {
            if self.has_ended {
                return Ok(());
            }
            let snapshot = catalog.snapshot()?;
            // Of a session that is deleted or damaged, the key alone tells the kind and the channel.
            let entry = scanned.all.entry(&snapshot, key).unwrap_or_default().unwrap_or_default();
            let session = Session { noted: noted.get(key).copied(), ..Session::new(key.clone(), Facts::of(&entry)) };
            if selector.matches(&catalog.store.agent, &session) && session.updated_at() >= active_since {
                let mut place = Place::new(Some(key), routing);
                if self.matcher.senders.is_some() && place.person().is_some() {
                    place.note_correspondents(&catalog.correspondents(&scanned.all, &snapshot, key)?);
                }
                let transcripts = scanned.found_in(&snapshot, key)?;
                drop(snapshot);
                self.in_transcripts(catalog, &place, transcripts)?;
            }
        }
        if selector.selects_all() && active_since.is_none() {
            for transcript in scanned.without_key {
                self.in_transcripts(catalog, &nowhere, vec![transcript])?;
            }
        }
        Ok(())
    }

    /// The sender, if there are no words to go by.
    fn sender_alone(&self) -> Option<&Senders<'_>> {
        self.matcher.senders.as_ref().filter(|_| self.matcher.words.is_empty())
    }

    /// By the event alone, whichever session it is in.
    fn may_match(&self, json: &[u8], nowhere: &Place) -> bool {
        let Some(senders) = self.sender_alone() else { return self.matcher.words.may_be_in(json) };
        let json = String::from_utf8_lossy(json);
        let is_prompt = |event: &Event| event.message().is_some_and(|it| it.role().as_deref() == Some("user"));
        let said = Event::parse(&json).filter(is_prompt).and_then(|event| Utterance::of(&event));
        said.is_some_and(|said| senders.wrote(&said, nowhere))
    }

    /// They are one key's.
    fn in_transcripts(&mut self, catalog: Catalog, place: &Place, transcripts: Vec<StoredTranscript>) -> Result<()> {
        if self.has_ended {
            return Ok(());
        }
        let problems = catalog.each_conversation(transcripts, |conversation| {
            self.has_ended = self.has_ended
                || self.matcher.each_match(&catalog.store.agent, place, conversation, &mut self.take)?.is_break();
            Ok(())
        })?;
        self.problems.extend(problems);
        Ok(())
    }
}
