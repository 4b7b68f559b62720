//! Our routing is a copy of the gateway's, and may be wrong. These say when it cannot show that a session is dead.

use crate::model::ids::canonical_channel;
use crate::model::{Span, Timestamp};
use crate::policy::Session;
use crate::policy::channels;

/// Long enough for someone who writes once a week.
const RECENT_USE: Span = Span::days(7);

/// Whether a person's message has reached the session lately, under the routing that is now in force. `changed_at`
/// is when that routing replaced another, if the worker has seen one. A heartbeat does not move `lastInteractionAt`.
pub fn is_in_use(session: &Session, changed_at: Option<Timestamp>, now: Timestamp) -> bool {
    let used_at = session.facts.last_interaction_at.map(|at| session.believed(at));
    used_at.is_some_and(|at| now - at <= RECENT_USE && Some(at) > changed_at)
}

/// Whether we know every key that the session's channel makes. One with no channel at all is the gateway's own.
pub fn keys_are_known(session: &Session) -> bool {
    session.channel().is_none_or(|channel| channels::named(&canonical_channel(channel)).keys_are_known)
}
