//! Erasing single conversations, while their keys live on.
//!
//! Each event is replaced by a blank in every copy of it. Only then is a current conversation reset, as a reset's
//! hooks would copy its text into memory notes. Each step looks at what is stored, so it can be made again.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::copies::Copies;
use super::marks::Reading;
use super::{Reach, SpoolLock, spooled};
use crate::apply::permit::Permit;
use crate::apply::{Applied, Count, Env, Report};
use crate::base::text::count;
use crate::base::{Clock, Context, Error, ErrorKind, Result, crash};
use crate::catalog::{Conversation, State};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, ConversationToErase, Effects, Erasure, Operation, ToReset, Work};
use crate::model::event::Event;
use crate::model::{CauseWord, SessionKey, Span, erased};
use crate::policy::Session;
use crate::policy::erase::{NoErasure, check, turn_may_store_text};
use crate::policy::plan::{NoReset, reset_now};
use crate::policy::step::{Reason, Step};
use crate::spool::{self, SpoolFindings};

/// A running gateway may archive or copy a transcript meanwhile, so the search is repeated until it finds nothing.
const MOST_SEARCHES: usize = 4;
/// The key's spooled messages wait with the erasure, so a mark that a crash has left must not hold it for long.
const LONGEST_TURN: Span = Span::seconds(600);

/// What it holds now is what goes. A message that comes later stays.
pub fn name(conversation: &mut Conversation) -> Result<ConversationToErase> {
    let (mut reading, mut marks, mut times) = (Reading::default(), BTreeSet::new(), None);
    conversation.each_event(|stored| {
        reading.add_marks(stored.json, stored.is_repeat, &mut marks);
        if let Some(at) = stored.read().and_then(|(event, _)| event.at()) {
            times = Some(times.map_or((at, at), |(first, last)| (at.min(first), at.max(last))));
        }
        Ok(())
    })?;
    Ok(ConversationToErase {
        key: conversation.transcript().key.clone(),
        id: conversation.id.clone(),
        session_id: conversation.transcript().session_id.clone(),
        is_current: conversation.state == State::Current,
        ends_transcript: conversation.ends_transcript(),
        times,
        marks,
        reset: None,
    })
}

/// Fails, with what is needed, unless a key's conversations can be erased in this store now.
pub fn reach(env: Env, store: &StorePaths) -> Result<()> {
    permit(env, store).map(drop)
}

/// `None` if there is no database.
fn permit<'a>(env: Env<'a>, store: &StorePaths) -> Result<Option<Permit<'a>>> {
    match super::reach(env, store, &Erasure::default())? {
        Reach::Whole(permit) => Ok(Some(permit)),
        Reach::NoDatabase => Ok(None),
        Reach::GatewaysDelete(refusal) => {
            let why = format!("no call of the gateway removes a single conversation, and {refusal}");
            Err(if refusal.is_lasting() { Error::failed(why) } else { Error::try_later(why) })
        }
    }
}

/// A transcript that no session claims is a file, which can go whether or not the store is written.
fn permit_for<'a>(env: Env<'a>, store: &StorePaths, named: &[ConversationToErase]) -> Result<Option<Permit<'a>>> {
    let is_files_alone = named.iter().all(|it| it.key.is_none()) && !env.catalog(store).awaits_import();
    if is_files_alone { Ok(None) } else { permit(env, store) }
}

pub struct Plan {
    pub erasure: Erasure,
    /// With the reason. Its kind says whether waiting helps.
    pub refused: Vec<(ConversationToErase, Error)>,
}

/// It changes nothing. The caller holds the operations' lock. One that has no text is left out.
pub fn plan(
    env: Env,
    store: &StorePaths,
    named: Vec<ConversationToErase>,
    reason: String,
    is_by_rule: bool,
) -> Result<Plan> {
    permit_for(env, store, &named)?;
    let keys = BTreeSet::from_iter(named.iter().filter_map(|it| it.key.as_ref()));
    let sessions = env.catalog(store).sessions_of(&Vec::from_iter(keys))?;
    let sessions: HashMap<_, _> = sessions.iter().map(|session| (&session.key, session)).collect();
    let erasure = Erasure { agent: store.agent.clone(), is_by_rule, reason, ..Erasure::default() };
    let mut plan = Plan { erasure, refused: Vec::new() };
    for mut conversation in named.into_iter().filter(|it| !it.marks.is_empty()) {
        let session = conversation.key.as_ref().and_then(|key| sessions.get(key).copied());
        match judge(env, store, &conversation, session, is_by_rule) {
            Ok(reset) => {
                conversation.reset = reset;
                plan.erasure.conversations.push(conversation);
            }
            Err(why) => plan.refused.push((conversation, why)),
        }
    }
    plan.erasure.spooled = Some(set_aside(env, &plan.erasure)?.digests().collect());
    Ok(plan)
}

/// Returns the reset that it needs.
fn judge(
    env: Env,
    store: &StorePaths,
    conversation: &ConversationToErase,
    session: Option<&Session>,
    is_by_rule: bool,
) -> Result<Option<ToReset>> {
    let (Some(key), settings) = (&conversation.key, &env.directory.settings) else { return Ok(None) };
    // A hold keeps the session from the gateway's cleanup, and says nothing of how long its text may be kept.
    let mut judged = session.cloned();
    judged.iter_mut().for_each(|session| session.facts.held &= !is_by_rule);
    if let Err(why @ (NoErasure::Pinned | NoErasure::Held(_))) =
        check(&store.agent, key, judged.as_ref(), settings, env.capabilities(), env.now())
    {
        return Err(Error::failed(why.describe(key)));
    }
    let Some(session) = session.filter(|_| conversation.is_current) else { return Ok(None) };
    match reset_now(session, env.capabilities(), env.now()) {
        Ok(_) => {}
        Err(NoReset::Archived) => return Ok(None),
        Err(why) if why.is_passing() => return Err(Error::try_later(why.describe(key, settings))),
        Err(why) => return Err(Error::failed(why.describe(key, settings))),
    }
    if is_by_rule && is_written_to_since(env, store, conversation)? {
        return Err(Error::try_later(format!("{key} was written to just now")));
    }
    Ok(Some(ToReset { started_at: session.facts.started_at, last_interaction_at: session.facts.last_interaction_at }))
}

fn is_written_to_since(env: Env, store: &StorePaths, conversation: &ConversationToErase) -> Result<bool> {
    let Some(reader) = env.read(store)? else { return Ok(false) };
    let mut last_at = None;
    reader.scan_back(&conversation.session_id, |json| {
        let event = Event::parse(json);
        last_at = event.filter(erased::may_have_text).and_then(|event| event.at());
        Ok(last_at.is_none())
    })?;
    Ok(last_at > conversation.times.map(|(_, last)| last))
}

/// The set-aside messages that are stored in these conversations too, as their turn failed.
pub fn set_aside(env: Env, erasure: &Erasure) -> Result<SpoolFindings> {
    let (settings, keys) = (&env.directory.settings, erasure.conversation_keys());
    let of_keys = Erasure { agent: erasure.agent.clone(), keys, is_by_rule: true, ..Erasure::default() };
    let is_in_one = |json: &str| {
        let mut message = spool::parse_message(json, &settings.zone).ok()?;
        let sent_at = message.failed_turn.as_ref()?.sent_at;
        let key = Some(settings.route(&mut message, String::new).ok()?.key);
        Some(erasure.conversations.iter().any(|it| it.key == key && it.spans(sent_at)))
    };
    spooled::find_among(env, &of_keys, |json, _| is_in_one(json) == Some(true))
}

pub(super) fn advance(env: Env, operation: &Operation, erasure: &Erasure, report: &mut Report) -> Result<()> {
    let (store, mut erasure) = (&env.directory.layout.store(&erasure.agent), erasure.clone());
    if erasure.spooled.as_ref().is_some_and(|digests| !digests.is_empty()) {
        let _held = SpoolLock::take(env)?;
        spooled::remove(env, &erasure, operation.asked_at)?;
    }
    let database = permit_for(env, store, &erasure.conversations)?.map(Permit::open).transpose()?;
    if database.is_some() {
        env.journal.note_rewrite_due(&store.agent, env.now())?;
    }
    // The file of a store that a session was moved from keeps the text of the removed rows.
    for former in env.journal.origins(&store.agent, &erasure.conversation_keys())?.agents {
        env.journal.note_rewrite_due(&former, env.now())?;
    }
    let mut searches = 0;
    let unreadable = loop {
        let copies = Copies::find(env, store, &erasure)?;
        searches += 1;
        if copies.is_empty() {
            if erasure.blanked_at.is_none() {
                erasure.blanked_at = Some(Clock::System.now());
                env.journal.update_operation(operation.id, &Work::Erase(erasure.clone()))?;
            }
            if let Some(key) = turn_that_saw_it(env, store, &erasure)? {
                report.due(Some(env.now()));
                return Err(Error::try_later(format!("{key} is in a turn that began with the text in sight")));
            }
            copies.remove_traces(env, store, &erasure, database.as_ref()).at(&store.database)?;
            break copies.unreadable;
        } else if searches == MOST_SEARCHES {
            report.due(Some(env.now()));
            return Err(Error::try_later("the gateway keeps copying the conversation"));
        }
        // Once they are blank, nothing else tells which transcripts had the text.
        erasure.blanked_at = None;
        erasure.session_ids = copies.transcripts().chain(&erasure.session_ids).cloned().collect();
        env.journal.update_operation(operation.id, &Work::Erase(erasure.clone()))?;
        copies.blank(env, store, database.as_ref())?;
        crash::point("erase-after-blanks");
    };
    crate::apply::import_leftovers::clear_if_killed(env, store)?;
    crate::gateway::plugin::note_erasure(&env.directory.paths, env.now())?;
    crash::point("erase-after-files");
    reset_current(env, store, &erasure, report)?;
    crash::point("erase-after-resets");

    let reason = format!("erased {}: {}", count(erasure.conversations.len(), "conversation"), erasure.reason);
    let records = vec![env.record(&SessionKey::default(), ChangeKind::Destroy, CauseWord::ERASE, reason, None)];
    let effects = Effects { records, finished: vec![operation.id], ..Effects::default() };
    env.journal.finish_conversations(&erasure, crate::store::removal::without_text, &effects, env.now())?;
    crash::point("erase-after-journal");
    for problem in unreadable {
        report.error(&Error::failed(format!("this may hold erased text, and stays until you delete it: {problem}")));
    }
    report.count(Count::ErasedConversations, erasure.conversations.len());
    report.changed = true;
    Ok(())
}

/// The gateway's own reset leaves the last messages in the next prompts, and a turn stores its prompt as it ends.
fn turn_that_saw_it(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<Option<SessionKey>> {
    let now = Clock::System.now();
    let blanked_at = erasure.blanked_at.filter(|at| env.directory.gateway.running && (now - *at).abs() < LONGEST_TURN);
    let (Some(blanked_at), Some(reader)) = (blanked_at, env.read(store)?) else { return Ok(None) };
    let touched: HashSet<_> = erasure.touched_transcripts().collect();
    Ok(erasure.conversation_keys().into_iter().find(|key| {
        let entry = reader.entry(key).ok().flatten().unwrap_or_default();
        entry.session_id().is_some_and(|id| touched.contains(&id)) && turn_may_store_text(&entry, blanked_at, now)
    }))
}

/// Whatever else keeps the conversation, such as a provider's own tool, lets go of it at a reset.
fn reset_current(env: Env, store: &StorePaths, erasure: &Erasure, report: &mut Report) -> Result<()> {
    if erasure.conversations.iter().all(|it| it.reset.is_none()) {
        return Ok(());
    }
    let keys = erasure.conversation_keys();
    let (sessions, applier) = (env.catalog(store).sessions_of(&Vec::from_iter(&keys))?, env.applier(store)?);
    let sessions: HashMap<_, _> = sessions.iter().map(|session| (&session.key, session)).collect();
    let mut outcome = Ok(());
    for conversation in &erasure.conversations {
        let session = conversation.key.as_ref().and_then(|key| sessions.get(key));
        let (Some(session), Some(then)) = (session, &conversation.reset) else { continue };
        let (key, facts) = (&session.key, &session.facts);
        let is_reset = facts.session_id != conversation.session_id || facts.started_at != then.started_at;
        // A rule must not take the context from someone who has just written.
        let is_in_use = facts.last_interaction_at != then.last_interaction_at || facts.running || session.pending_input;
        if is_reset || (erasure.is_by_rule && is_in_use) {
            continue;
        }
        let reason = if erasure.is_by_rule { Reason::TextErased } else { Reason::Asked };
        let reset = match reset_now(session, env.capabilities(), env.now()) {
            Ok(step) => applier.apply_one(Step { reason, ..step }).and_then(Applied::into_result),
            Err(why) if why.is_passing() => Err(Error::try_later(why.describe(key, &env.directory.settings))),
            Err(_) => Ok(()),
        };
        match reset.context(|| format!("{key} has lost the text, but was not reset")) {
            Err(why) if erasure.is_by_rule => report.note(not_reset_by_rule(key, &why)),
            Err(why) if why.kind == ErrorKind::TryLater => {
                report.due(Some(env.now()));
                outcome = Err(why);
            }
            Err(why) => report.error(&why),
            Ok(()) => {}
        }
    }
    outcome
}

/// The erasure ends all the same, so no later pass makes the reset.
fn not_reset_by_rule(key: &SessionKey, why: &Error) -> String {
    if why.kind == ErrorKind::TryLater {
        format!("{key} has lost the text, but could not be reset just then, and goes on without a reset")
    } else {
        why.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rules_note_asks_for_no_retry() {
        let key = SessionKey::new("agent:main:main");
        assert!(!not_reset_by_rule(&key, &Error::try_later("busy; try again later")).contains("try again"));
        assert!(not_reset_by_rule(&key, &Error::failed("the disk is full")).contains("the disk is full"));
    }
}
