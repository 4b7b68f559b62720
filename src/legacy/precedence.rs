//! Which of two entries counts, where an index and the database both have a key.

use crate::model::{Entry, SessionKey, Timestamp};
use crate::policy::{Facts, Session};

/// The one with the later activity. On a tie the database wins, so that a second import changes nothing.
pub fn replaces_stored(index_active_at: Timestamp, stored: &Entry) -> bool {
    Session::new(SessionKey::default(), Facts::of(stored)).active_at() < index_active_at
}
