//! The note of a reset with `carry`, for the direct applier and the live one, and for the command that asks for it.

use super::Env;
use crate::base::text::printable;
use crate::base::{Error, Result};
use crate::catalog::last_events;
use crate::config::StorePaths;
use crate::journal::Record;
use crate::model::event::Event;
use crate::model::{Entry, SessionKey};
use crate::policy::carry::{self, Note};
use crate::policy::keeper::{Keeper, LastReply};
use crate::policy::live::Ability;
use crate::policy::step::Step;
use crate::store::{Reader, new_id};

/// `entry` is the session's before the reset. A transcript that cannot be read costs the note, and not the reset.
/// If the model may not see the note, the reset's record says so.
pub(super) fn note_for(env: Env, store: &Reader, step: &Step, entry: &Entry, record: &mut Record) -> Option<Note> {
    let count = step.carry(&env.directory.settings);
    if count == 0 {
        return None;
    }
    let events = match last_events(store, step.session_id()?) {
        Ok(events) => events,
        Err(error) => {
            tracing::warn!("{}", printable(&format!("{}: nothing is carried over its reset: {error}", step.key)));
            return None;
        }
    };
    let note = carry::note(&events, entry, count, &new_id(), env.now())?;
    match Keeper::of(entry, LastReply::among(&events).as_ref()) {
        // Where the gateway would show the tool its history at all, a note before the first turn puts an end to that.
        Some(Keeper::Cli(name)) => {
            record.reason += &format!(
                "; nothing is carried over, so the model will not remember: {name} does not read the transcript"
            );
            return None;
        }
        Some(Keeper::Harness(name)) => {
            record.reason +=
                &format!("; the model may not see what is carried over: {name} keeps conversations itself");
        }
        None => {}
    }
    Some(note)
}

/// What a reset hands on.
#[derive(Default)]
pub struct Carriage {
    pub messages: usize,
    /// Why the model may not see them.
    pub warning: Option<String>,
}

/// For an operator who asks to keep the thread: it fails where a reset would go ahead without the note.
pub fn foresee(env: Env, store: &StorePaths, key: &SessionKey, count: usize) -> Result<Carriage> {
    let cannot = |why: &str| Error::failed(format!("nothing can be carried over, as {why}; leave out --carry"));
    if env.directory.gateway.file_backed || env.catalog(store).is_in_postgres() {
        return Err(cannot("this gateway does not keep its transcripts in SQLite"));
    } else if let Some(why) = env.why_lacking(Ability::Reset)? {
        return Err(Error::try_later(format!("beside a running gateway --carry needs the plugin, but {why}")));
    }
    let current = current_events(env, store, key).map_err(|error| cannot(&format!("it cannot be read ({error})")))?;
    let Some((entry, events)) = current else { return Ok(Carriage::default()) };
    let Some(note) = carry::note(&events, &entry, count, &new_id(), env.now()) else { return Ok(Carriage::default()) };
    let warning = match Keeper::of(&entry, LastReply::among(&events).as_ref()) {
        Some(Keeper::Cli(name)) => return Err(cannot(&format!("{name} does not read the transcript"))),
        Some(Keeper::Harness(name)) => Some(format!("The model may not see them: {name} keeps conversations itself.")),
        None => None,
    };
    Ok(Carriage { messages: note.messages, warning })
}

/// Whether the key's current conversation is known to have no note.
pub fn is_missing(env: Env, store: &StorePaths, key: &SessionKey) -> bool {
    let is_note = |json: &String| Event::parse(json).is_some_and(|event| carry::is_note(&event));
    matches!(current_events(env, store, key), Ok(Some((_, events))) if !events.iter().any(is_note))
}

fn current_events(env: Env, store: &StorePaths, key: &SessionKey) -> Result<Option<(Entry, Vec<String>)>> {
    let Some(reader) = env.read(store)? else { return Ok(None) };
    let Some(entry) = reader.entry(key)? else { return Ok(None) };
    let events = last_events(&reader, &entry.session_id().unwrap_or_default())?;
    Ok(Some((entry, events)))
}
