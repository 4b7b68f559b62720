//! What a message does to its session's times. A late one never makes the session older, and a time that a wrong clock
//! left behind does not outlast it.

use crate::model::Timestamp;
use crate::model::time::{SECOND, is_far_ahead};
use crate::policy::reset::{self, ResetScope};
use crate::policy::{Session, Settings};

/// Who a message counts as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// The one whose session it is. This holds off an idle reset.
    Interaction,
    /// A job or hook that writes into someone's conversation, which is not that person coming back.
    Activity,
}

/// Replaces each time that lies far in the future by `now`, the latest that it can have been.
pub fn correct_times(session: &mut Session, now: Timestamp) {
    let facts = &mut session.facts;
    let times = [
        &mut facts.updated_at,
        &mut facts.started_at,
        &mut facts.last_interaction_at,
        &mut facts.last_activity_at,
        &mut session.header_time,
    ];
    for time in times.into_iter().flatten().filter(|time| is_far_ahead(**time, now)) {
        *time = now;
    }
}

fn start(session: &Session) -> Option<Timestamp> {
    session.facts.started_at.or(session.header_time).or(session.facts.updated_at)
}

/// When the conversation began or was last written to, as far as the clock can vouch for it.
fn reached(session: &Session, now: Timestamp) -> Option<Timestamp> {
    [start(session), session.facts.last_interaction_at].into_iter().flatten().filter(|time| *time <= now).max()
}

/// Whether the conversation has moved on since a message was written. Many timestamps are in whole seconds.
pub fn is_late(session: &Session, written_at: Timestamp, now: Timestamp) -> bool {
    reached(session, now).is_some_and(|reached| written_at + SECOND <= reached)
}

/// Why a message written at `written_at` starts a new conversation, if it does. A late one does not, unless the
/// gateway has marked the session for a reset. Call [`correct_times`] first.
pub fn staleness(
    session: &Session,
    reset_scope: ResetScope,
    settings: &Settings,
    written_at: Timestamp,
    now: Timestamp,
) -> Option<reset::Reason> {
    let facts = &session.facts;
    // Judged as of a moment before its own times, a session would lose them as implausible, and be reset.
    let known = [start(session), facts.last_interaction_at];
    let is_behind = known.iter().flatten().any(|time| *time > now) || is_late(session, written_at, now);
    if is_behind && facts.updated_at != Some(Timestamp::EPOCH) {
        return None;
    }
    let verdict =
        reset::verdict(session, reset_scope, settings, known.into_iter().flatten().fold(written_at, Timestamp::max));
    (!verdict.is_fresh() && !facts.model_locked).then_some(verdict.reason)
}

/// The start of the conversation that follows this one, if a message written at `written_at` ends it.
pub fn next_start(session: &Session, written_at: Timestamp, now: Timestamp) -> Timestamp {
    reached(session, now).map_or(written_at, |reached| reached.max(written_at))
}

/// Keeps a session that a message has just reset from looking older than it did.
pub fn carry_times(old: &Session, new: &mut Session) {
    new.facts.updated_at = new.facts.updated_at.max(old.facts.updated_at);
    new.facts.last_activity_at = old.facts.last_activity_at.filter(|at| Some(*at) > new.facts.started_at);
}

/// Moves the session's times for a message that is stored in it. None of them goes back.
pub fn note_message(session: &mut Session, written_at: Timestamp, counts_as: Use) {
    // Otherwise the start would go on following `updatedAt`, and the session would never be due.
    session.facts.started_at = start(session);
    let facts = &mut session.facts;
    let at = Some(written_at).max(facts.started_at);
    if facts.last_interaction_at.or(facts.last_activity_at).is_none() && facts.updated_at > at {
        // Until now `updatedAt` has stood in for the last use.
        facts.last_activity_at = facts.updated_at;
    }
    match counts_as {
        Use::Interaction => facts.last_interaction_at = facts.last_interaction_at.max(at),
        Use::Activity => facts.last_activity_at = facts.last_activity_at.max(at),
    }
    facts.updated_at = facts.updated_at.max(at);
}
