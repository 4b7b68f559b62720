//! What the end of a session's conversation shows: failed turns, compactions, and turns that no person asked for.

mod errors;
mod scan;

use std::collections::HashMap;

pub use errors::Cause;
pub use scan::{Scan, is_unattended};

use super::Session;
use crate::model::{Span, Timestamp, key};

/// So many compactions among the last `RECENT_TURNS` mean that compacting no longer makes room.
pub const MANY_COMPACTIONS: u32 = 3;
pub const RECENT_TURNS: u32 = 20;
/// Heartbeats and cron turns are counted once no person has written for this long.
pub const UNATTENDED_AFTER: Span = Span::days(3);
/// With no such turn for this long, they have been switched off. A weekly job stays within it.
pub const SWITCHED_OFF_AFTER: Span = Span::days(7);
/// The same refusal in so many sessions, with no reply to anyone since, is an outage.
const SESSIONS_OF_AN_OUTAGE: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    /// In a row at the end, whatever their cause.
    pub failed_turns: u32,
    /// Those among them that a reset would mend. An outage neither counts nor ends the row.
    pub own_failures: u32,
    /// Cut to a few lines.
    pub last_error: Option<String>,
    pub last_event_at: Option<Timestamp>,
    pub last_reply_at: Option<Timestamp>,
    /// Among the last `RECENT_TURNS`. Counted only as far as the [`Reach`] asks, like `unattended`.
    pub compactions: u32,
    pub unattended: Unattended,
}

/// The heartbeat and cron turns since a person's last message.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unattended {
    pub turns: u32,
    pub tokens: u64,
    pub cost_usd: f64,
    pub last_at: Option<Timestamp>,
}

/// What a scan has to find beyond the failed turns. For most sessions that is nothing, and one event is read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reach {
    pub compactions: bool,
    pub unattended: bool,
}

impl Reach {
    pub fn of(session: &Session, now: Timestamp) -> Self {
        let is_written_to = session.facts.updated_at.is_some_and(|at| now - at <= SWITCHED_OFF_AFTER);
        Self {
            compactions: session.facts.consumption.compactions >= MANY_COMPACTIONS.into(),
            // Automation's own sessions never have a person.
            unattended: is_written_to
                && now - attended_at(session) >= UNATTENDED_AFTER
                && key::automation(&session.key).is_none(),
        }
    }
}

/// When a person last wrote. Where none has since the conversation began, it is that beginning.
pub fn attended_at(session: &Session) -> Timestamp {
    let before_our_reset = session.noted.map(|noted| noted.real.active_at);
    let facts = &session.facts;
    facts.last_interaction_at.max(before_our_reset).or(facts.started_at).or(session.header_time).unwrap_or_default()
}

impl Ending {
    pub fn last_cause(&self) -> Option<Cause> {
        self.last_error.as_deref().map(Cause::of)
    }
}

/// A wrong setting can make a provider refuse every session of a store in the same words. No reset mends that.
pub fn excuse_shared_refusals(endings: &mut [Ending]) {
    let last_reply_at = endings.iter().filter_map(|ending| ending.last_reply_at).max();
    let mut by_error: HashMap<String, Vec<&mut Ending>> = HashMap::new();
    for ending in endings.iter_mut().filter(|ending| ending.last_cause() == Some(Cause::Refused)) {
        // Request ids differ.
        let words = ending.last_error.iter().flat_map(|error| error.split(|c: char| !c.is_alphanumeric()));
        by_error.entry(words.filter(|word| !word.contains(char::is_numeric)).collect()).or_default().push(ending);
    }
    for mut refused in by_error.into_values() {
        refused.retain(|ending| ending.last_event_at >= last_reply_at);
        if refused.len() >= SESSIONS_OF_AN_OUTAGE {
            refused.into_iter().for_each(|ending| ending.own_failures = 0);
        }
    }
}
