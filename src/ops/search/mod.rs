//! `search`: messages by their words and their sender, in every conversation that the catalog knows.
//!
//! This file picks the transcripts that are worth reading, and so decides the order. `matches.rs` reads them.

mod matches;
mod senders;

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use matches::Matcher;
pub use matches::{Match, Message, Source};

use super::{Filter, Runner};
use crate::base::error::messages_of;
use crate::base::{Error, Result};
use crate::catalog::{Catalog, Scanned, StoredTranscript};
use crate::journal::Outcome;
use crate::model::Span;
use crate::model::event::Event;
use crate::model::utterance::Utterance;
pub use crate::policy::search::Period;
use crate::policy::search::{Place, Senders, Words};
use crate::policy::session::NotedActivity;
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
        let searched = self.in_all_keys(catalog);
        // It reads whole tables, so it comes after the matches.
        let damage = catalog.damage(Reader::check_listing);
        match (searched, damage) {
            (Err(error), damage) => Err(damage.ok().flatten().unwrap_or(error)),
            (Ok(()), damage) => damage.map(|damage| self.problems.extend(damage)),
        }
    }

    /// The first keys are searched by themselves, so that a common word shows before the whole store has been scanned.
    fn in_all_keys(&mut self, catalog: Catalog) -> Result<()> {
        let routing = &catalog.directory.settings.routing;
        let nowhere = Place::new(None, routing);
        let mut done = BTreeSet::new();
        // What fails here is left to the whole scan, which says why.
        if self.sender_alone().is_none()
            && let Ok(Some(first)) = catalog.scan_first_keys(|json| self.may_match(json, &nowhere))
        {
            self.in_scanned(catalog, &first)?;
            done = first.keys;
        }
        if self.has_ended {
            return Ok(());
        }
        let mut scanned = catalog.scan(|json| self.may_match(json, &nowhere))?;
        scanned.keys.retain(|key| !done.contains(key));
        // Their messages there need not name them, so the scan may have passed over them.
        let their_dms: Vec<_> = self.sender_alone().map_or_else(Vec::new, |senders| {
            let is_theirs = |place: Place| place.person().is_some_and(|person| senders.include(person));
            scanned.all.keys().filter(|key| is_theirs(Place::new(Some(key), routing))).cloned().collect()
        });
        their_dms.into_iter().try_for_each(|key| scanned.include(&catalog.snapshot()?, key))?;
        self.in_scanned(catalog, &scanned)
    }

    fn in_scanned(&mut self, catalog: Catalog, scanned: &Scanned) -> Result<()> {
        let (routing, selector) = (&catalog.directory.settings.routing, self.request.filter.selector());
        let active_since =
            self.request.active_minutes.map(|minutes| catalog.clock.now() - Span::minutes(minutes.into()));
        let selects_all = selector.selects_all() && active_since.is_none();
        for key in &scanned.keys {
            if self.has_ended {
                return Ok(());
            }
            let snapshot = catalog.snapshot()?;
            if !selects_all {
                // Of a session that is deleted or damaged, the key alone tells the kind and the channel.
                let entry = scanned.all.entry(&snapshot, key).unwrap_or_default().unwrap_or_default();
                let mut session = Session::new(key.clone(), Facts::of(&entry));
                catalog.journal.each_real_activity(
                    &catalog.store.agent,
                    Some(std::slice::from_ref(key)),
                    |_, stamp, real| {
                        session.noted = Some(NotedActivity { stamp, real });
                    },
                )?;
                if !selector.matches(&catalog.store.agent, &session) || session.updated_at() < active_since {
                    continue;
                }
            }
            let mut place = Place::new(Some(key), routing);
            if self.matcher.senders.is_some() && place.person().is_some() {
                place.note_correspondents(&catalog.correspondents(&scanned.all, &snapshot, key)?);
            }
            let transcripts = scanned.found_in(&snapshot, key)?;
            drop(snapshot);
            self.in_transcripts(catalog, &place, transcripts)?;
        }
        for transcript in scanned.without_key.iter().filter(|_| selects_all) {
            self.in_transcripts(catalog, &Place::new(None, routing), vec![transcript.clone()])?;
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
