//! What the end of a session's conversation shows: failed turns, compactions, and turns that no person asked for.

mod errors;
pub mod evidence;
mod outage;
mod scan;

pub use super::last_run::{LastRun, RunStatus};
pub use errors::{Cause, is_of_content_filter};
pub use outage::{Outage, last_answers, outages};
pub use scan::Scan;

use super::Session;
use crate::model::{Span, Timestamp, key};

/// So many compactions among the last `RECENT_TURNS` mean that compacting no longer makes room.
pub const MANY_COMPACTIONS: u32 = 3;
pub const RECENT_TURNS: u32 = 20;
/// Heartbeats and cron turns are counted once no person has written for this long.
pub const UNATTENDED_AFTER: Span = Span::days(3);
/// With no such turn for this long, they have been switched off. A weekly job stays within it.
pub const SWITCHED_OFF_AFTER: Span = Span::days(7);
/// So many failed turns in a row make a session failing, or a model down.
pub const FAILING_TURNS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    /// In a row at the end, whatever their cause. The latest comes first, here and in `replies`.
    pub failures: Vec<FailedTurn>,
    /// Cut to a few lines.
    pub last_error: Option<String>,
    pub last_event_at: Option<Timestamp>,
    /// The last one, and those back to [`Reach::back_to`].
    pub replies: Vec<Reply>,
    /// The failures among those replies. The conversation got over them with no reset.
    pub overcome: Vec<FailedTurn>,
    /// Other sessions end with the same error. [`evidence`] sets this and the next two.
    pub is_shared: bool,
    /// How many of `failures` a reset would mend. The others neither count nor end the row.
    pub own_failures: usize,
    pub fails_while_others_are_answered: bool,
    /// Among the last `RECENT_TURNS`. Counted only as far as the [`Reach`] asks, like `unattended`.
    pub compactions: u32,
    pub unattended: Unattended,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailedTurn {
    pub at: Timestamp,
    /// With its provider, where the transcript names it.
    pub model: Option<String>,
    pub cause: Cause,
    /// Equal for errors that differ only in numbers and ids.
    wording: u64,
    could_be_said_of_any: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub at: Timestamp,
    pub model: Option<String>,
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct Reach {
    pub compactions: bool,
    pub unattended: bool,
    /// Every turn since then, to compare with another session's failures.
    pub back_to: Option<Timestamp>,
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
            back_to: None,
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
    pub fn last_failure(&self) -> Option<&FailedTurn> {
        self.failures.first()
    }

    pub fn last_reply_at(&self) -> Option<Timestamp> {
        self.replies.first().map(|reply| reply.at)
    }
}
