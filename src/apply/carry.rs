//! The note of a reset with `carry`, for the direct applier and the live one.

use super::Env;
use crate::base::text::printable;
use crate::catalog::last_events;
use crate::journal::Record;
use crate::model::Entry;
use crate::policy::carry::{self, Note};
use crate::policy::keeper::{Keeper, LastReply};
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
