//! `transcript`: a key's conversations, the earlier and the archived ones too.

use super::{Located, Runner, locate, no_such_session};
use crate::base::error::messages_of;
use crate::base::{Error, Result};
use crate::catalog::{Conversation, ConversationEvent, StoredTranscript};
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::journal::Outcome;
use crate::model::time::Zone;
use crate::model::{ConversationId, SessionKey};
pub use crate::policy::search::{Period, Place};
use crate::store::Reader;

pub struct Request<'a> {
    /// A key, with or without `agent:<id>:`; or else the id of one conversation, or the session id of one transcript.
    pub key: &'a str,
    /// A conversation with no event in it is left out.
    pub period: Period,
}

/// Takes the conversations, oldest first.
pub trait Sink {
    /// `key` is `None` for a transcript that no session claims. `zone` is the operator's.
    fn begin(&mut self, key: Option<&SessionKey>, zone: &Zone);

    /// It gets the whole conversation, of which it shows what [`is_in_period`].
    fn conversation(&mut self, conversation: Conversation, place: &Place) -> Result<()>;
}

/// A message goes by when it was said.
pub fn is_in_period(stored: &ConversationEvent, period: Period) -> bool {
    let time = || stored.read().and_then(|(event, said)| said.map_or_else(|| stored.real_time(event.at()), |it| it.at));
    period.is_all_time() || period.holds(time())
}

fn reaches_into(conversation: &mut Conversation, period: Period) -> Result<bool> {
    let mut has_event = false;
    conversation.each_event(|event| {
        has_event = has_event || is_in_period(&event, period);
        Ok(())
    })?;
    Ok(has_event)
}

pub struct Shown {
    pub outcome: Outcome,
    /// What could not be read.
    pub errors: Vec<String>,
}

/// Some or all of the conversations in these transcripts, which are one key's.
struct Found {
    store: StorePaths,
    transcripts: Vec<StoredTranscript>,
    only: Option<ConversationId>,
}

pub fn transcript(runner: &Runner, request: &Request, sink: &mut impl Sink) -> Result<Shown> {
    runner.read("transcript", |pass| {
        let Found { store, transcripts, only } = find(pass, request.key)?;
        let (key, zone) = (transcripts[0].key.clone(), &pass.env.directory.settings.zone);
        let place = Place::new(key.as_deref(), &pass.env.directory.settings.routing);
        let mut has_begun = false;
        let catalog = pass.env.catalog(&store);
        let mut problems = catalog.each_conversation(transcripts, |mut conversation| {
            if only.as_ref().is_some_and(|only| *only != conversation.id) {
                return Ok(());
            }
            if !std::mem::replace(&mut has_begun, true) {
                sink.begin(key.as_ref(), zone);
            }
            if request.period.is_all_time() || reaches_into(&mut conversation, request.period)? {
                sink.conversation(conversation, &place)?;
            }
            Ok(())
        })?;
        problems.extend(match &key {
            Some(key) => catalog.check_keys(&[key]).err(),
            None => catalog.damage(Reader::check_listing)?,
        });
        if !has_begun {
            return Err(problems.pop().unwrap_or_else(|| {
                Error::failed(format!(
                    "there is no conversation {}; without the number at its end, that id shows those that there are",
                    request.key.trim()
                ))
            }));
        }
        let outcome = if problems.is_empty() { Outcome::Done } else { Outcome::Partial };
        Ok(Shown { outcome, errors: messages_of(&problems) })
    })
}

/// It gives at least one transcript. A key comes before an id, which any agent may have.
fn find(pass: Pass, typed: &str) -> Result<Found> {
    let located = locate(pass, typed);
    if let Ok(Located { store, key }) = &located {
        let catalog = pass.env.catalog(store);
        let transcripts = catalog.transcripts_of(&[key])?.of(&catalog.snapshot()?, key)?;
        if !transcripts.is_empty() {
            return Ok(Found { store: store.clone(), transcripts, only: None });
        }
    }
    let (session_id, only) = ConversationId::read(typed.trim());
    let mut damage = None;
    for store in pass.env.directory.stores(pass.agent)? {
        let catalog = pass.env.catalog(&store);
        let mut transcripts = catalog.transcripts()?.all(&catalog.snapshot()?)?;
        transcripts.retain(|transcript| transcript.session_id == session_id);
        if !transcripts.is_empty() {
            return Ok(Found { store, transcripts, only });
        }
        damage = damage.or(catalog.damage(Reader::check_transcripts)?);
    }
    let key = located?.key;
    Err(damage.unwrap_or_else(|| no_such_session(&key)))
}
