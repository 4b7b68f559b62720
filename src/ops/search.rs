//! `search`: a piece of text, in every conversation that the catalog knows.

use std::ops::ControlFlow;

use serde::Serialize;

use super::{Filter, Runner};
use crate::base::error::messages_of;
use crate::base::{Error, Result};
use crate::catalog::{Catalog, Conversation, State, StoredTranscript};
use crate::journal::Outcome;
use crate::model::{AgentId, ConversationId, SessionId, SessionKey, Span, Timestamp};
use crate::policy::search::Needle;
use crate::policy::{Facts, Session};
use crate::store::Reader;

#[derive(Default)]
pub struct Request {
    /// Never a pattern.
    pub text: String,
    pub filter: Filter,
    /// Only sessions that were active in so many minutes.
    pub active_minutes: Option<u32>,
    /// Both ends count. With either, a message that has no time is left out.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// One message.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Match {
    pub agent_id: AgentId,
    /// `None` if no session claims its transcript.
    pub key: Option<SessionKey>,
    pub session_id: SessionId,
    pub conversation: ConversationId,
    pub state: State,
    #[serde(skip)]
    pub state_in_words: &'static str,
    pub location: &'static str,
    pub at: Option<Timestamp>,
    pub role: &'static str,
    pub sender: Option<String>,
    pub rewound: bool,
    pub excerpt: String,
}

pub struct Searched {
    pub outcome: Outcome,
    /// What could not be read.
    pub errors: Vec<String>,
}

struct Search<'a, F> {
    request: &'a Request,
    needle: Needle,
    take: F,
    has_ended: bool,
    problems: Vec<Error>,
}

/// Gives `take` each match until it breaks: by agent and key, and oldest first within a key.
pub fn search(runner: &Runner, request: &Request, take: impl FnMut(Match) -> ControlFlow<()>) -> Result<Searched> {
    let needle = Needle::new(&request.text).map_err(Error::usage)?;
    if request.since.zip(request.until).is_some_and(|(since, until)| since > until) {
        return Err(Error::usage("--since is later than --until, so nothing could match; swap them"));
    }
    runner.read("search", |pass| {
        let mut search = Search { request, needle, take, has_ended: false, problems: Vec::new() };
        let stores = pass.env.directory.stores(pass.agent)?;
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
        let scanned = catalog.scan(|json| self.needle.may_be_in(json))?;
        let (selector, noted) = (self.request.filter.selector(), catalog.noted_activity()?);
        let active_since =
            self.request.active_minutes.map(|minutes| catalog.clock.now() - Span::minutes(minutes.into()));
        for key in &scanned.keys {
            let snapshot = catalog.snapshot()?;
            // Of a session that is deleted or damaged, the key alone tells the kind and the channel.
            let entry = scanned.all.entry(&snapshot, key).unwrap_or_default().unwrap_or_default();
            let session = Session { noted: noted.get(key).copied(), ..Session::new(key.clone(), Facts::of(&entry)) };
            if selector.matches(&catalog.store.agent, &session) && session.updated_at() >= active_since {
                let mut transcripts = scanned.all.of(&snapshot, key)?;
                drop(snapshot);
                transcripts.retain(|transcript| scanned.session_ids.contains(&transcript.session_id));
                self.in_transcripts(catalog, transcripts)?;
            }
        }
        if selector.selects_all() && active_since.is_none() {
            for transcript in scanned.without_key {
                self.in_transcripts(catalog, vec![transcript])?;
            }
        }
        Ok(())
    }

    /// They are one key's.
    fn in_transcripts(&mut self, catalog: Catalog, transcripts: Vec<StoredTranscript>) -> Result<()> {
        if !self.has_ended {
            let agent = &catalog.store.agent;
            let problems = catalog.each_conversation(transcripts, |found| self.in_conversation(agent, found))?;
            self.problems.extend(problems);
        }
        Ok(())
    }

    fn in_conversation(&mut self, agent: &AgentId, mut conversation: Conversation) -> Result<()> {
        let (transcript, id, state) = (conversation.transcript().clone(), conversation.id.clone(), conversation.state);
        let state_in_words = conversation.state_in_words();
        let Request { since, until, .. } = *self.request;
        conversation.each_event(|stored| {
            if self.has_ended || !self.needle.may_be_in(stored.json.as_bytes()) {
                return Ok(());
            }
            let Some((_, Some(said))) = stored.read() else { return Ok(()) };
            let at = said.at;
            let is_in_time = at >= since && until.is_none_or(|until| at.is_some_and(|at| at <= until));
            if let Some(hit) = self.needle.find_in(&said).filter(|_| is_in_time) {
                let found = Match {
                    agent_id: agent.clone(),
                    key: transcript.key.clone(),
                    session_id: transcript.session_id.clone(),
                    conversation: id.clone(),
                    state,
                    state_in_words,
                    location: transcript.location.word(),
                    at,
                    role: hit.role,
                    sender: said.who(),
                    rewound: stored.is_rewound,
                    excerpt: hit.excerpt,
                };
                self.has_ended = (self.take)(found).is_break();
            }
            Ok(())
        })
    }
}
