//! The note of a reset with `carry`, for the direct applier and the live one.

use super::Env;
use crate::base::text::printable;
use crate::catalog::last_events;
use crate::model::Entry;
use crate::policy::carry::{self, Note};
use crate::policy::step::Step;
use crate::store::{Reader, new_id};

/// `entry` is the session's before the reset. A transcript that cannot be read costs the note, and not the reset.
pub(super) fn note_for(env: Env, store: &Reader, step: &Step, entry: &Entry) -> Option<Note> {
    let count = step.carry(&env.directory.settings);
    if count == 0 {
        return None;
    }
    match last_events(store, step.session_id()?) {
        Ok(events) => carry::note(&events, entry, count, &new_id(), env.now()),
        Err(error) => {
            tracing::warn!("{}", printable(&format!("{}: nothing is carried over its reset: {error}", step.key)));
            None
        }
    }
}
