//! Which sessions the operator may erase now, and which turns an erasure waits for.

use super::rules::Keep;
use super::ties::Tie;
use super::{Capabilities, Session, Settings};
use crate::model::{AgentId, Entry, SessionKey, Span, Timestamp, key};

/// A turn reads its context before it is marked as running. A loaded 2026.9.6 has taken 8 s to mark one.
const LONGEST_SETUP: Span = Span::seconds(10);
/// A turn still writes for a moment after it is marked as ended.
const LAST_WRITES: Span = Span::seconds(2);

#[derive(Clone, Debug, PartialEq)]
pub enum NoErasure {
    Pinned,
    /// With the rule's name.
    Held(String),
    Busy,
    MainInUse,
    /// As `MainInUse`, in a store that only the gateway writes.
    MainOutOfReach,
    NeedsGateway(Tie),
}

impl NoErasure {
    /// The same command can succeed later, or once the gateway has been started or stopped.
    pub fn is_passing(&self) -> bool {
        !matches!(self, Self::Pinned | Self::Held(_) | Self::MainOutOfReach)
    }

    pub fn describe(&self, key: &SessionKey) -> String {
        match self {
            Self::Pinned => format!("{key} is pinned; unpin it first"),
            Self::Held(rule) => format!("{key} is held by {rule}; change that rule first"),
            Self::Busy => format!("{key} has a run in progress or input waiting for one; try again later"),
            Self::MainInUse => format!("the gateway never lets go of {key}; stop it and run this again"),
            Self::MainOutOfReach => format!(
                "the gateway never lets go of {key}, and sessionwarden does not write this store; `sessionwarden status` says why"
            ),
            Self::NeedsGateway(tie) => {
                format!("only the gateway can remove {key}, because {}; start it", tie.describe())
            }
        }
    }
}

/// `session` is the key's, if it still has one. A rule that keeps it for ever also covers what is left of a deleted one.
pub fn check(
    agent: &AgentId,
    key: &SessionKey,
    session: Option<&Session>,
    settings: &Settings,
    capabilities: Capabilities,
    now: Timestamp,
) -> Result<(), NoErasure> {
    let deleted = Session { key: key.clone(), ..Session::default() };
    let rule =
        settings.retention_rule(agent, session.unwrap_or(&deleted)).map(|position| &settings.retention_rules[position]);
    if let Some(rule) = rule
        && (rule.keep == Keep::Forever || session.is_some_and(|session| session.facts.held))
    {
        return Err(NoErasure::Held(rule.name.clone()));
    }
    let Some(session) = session else { return Ok(()) };
    if session.facts.pinned {
        Err(NoErasure::Pinned)
    } else if capabilities.is_live() {
        // The erasure begins all the same, and its delete waits for the turn to end.
        if key::is_main(key) { Err(NoErasure::MainInUse) } else { Ok(()) }
    } else if session.is_running(now) || session.pending_input {
        Err(NoErasure::Busy)
    } else {
        session.needs_gateway().map_or(Ok(()), |tie| Err(NoErasure::NeedsGateway(tie)))
    }
}

/// Whether the session is in a turn that may have read its transcript before `blanked_at`.
pub fn turn_may_store_text(entry: &Entry, blanked_at: Timestamp, now: Timestamp) -> bool {
    let is_within = |field, span| entry.time(field).is_some_and(|at| (now - at).abs() < span);
    let marked_by = blanked_at + LONGEST_SETUP;
    // A run claims the session before it reads, which moves `updatedAt`. The claim stays afterwards, also past a reset.
    let is_claimed = entry.text("activeWriterRunId").is_some_and(|run| Some(run) != entry.text("lastRunId"));
    let is_starting = is_claimed && is_within("updatedAt", LONGEST_SETUP) && now <= marked_by;
    let is_under_way = entry.text("status").as_deref() == Some("running") || is_within("endedAt", LAST_WRITES);
    is_starting || (is_under_way && entry.time("startedAt").is_some_and(|at| at <= marked_by))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const BLANKED: i64 = 1_800_000_000_000;

    fn waits(entry: &Value, millis_later: i64) -> bool {
        let (blanked_at, now) = (Timestamp::from_millis(BLANKED), Timestamp::from_millis(BLANKED + millis_later));
        turn_may_store_text(&Entry::parse(&entry.to_string()).unwrap(), blanked_at, now)
    }

    #[test]
    fn an_erasure_waits_from_a_runs_claim_until_its_last_writes() {
        let claimed = json!({"activeWriterRunId": "b", "lastRunId": "a", "status": "done", "updatedAt": BLANKED - 80});
        assert!(waits(&claimed, 10));
        assert!(waits(&json!({"status": "running", "startedAt": BLANKED + 100}), 60_000));
        let ended = json!({"status": "done", "startedAt": BLANKED + 100, "endedAt": BLANKED + 500});
        assert!(waits(&ended, 2000) && !waits(&ended, 3000));
    }

    #[test]
    fn a_later_turn_or_an_old_claim_does_not_hold_it() {
        assert!(!waits(&json!({"status": "running", "startedAt": BLANKED + 11_000}), 12_000));
        assert!(!waits(&json!({"activeWriterRunId": "a", "updatedAt": BLANKED + 11_000}), 12_000));
        assert!(!waits(&json!({"activeWriterRunId": "a", "updatedAt": BLANKED - 60_000}), 10));
        assert!(!waits(&json!({"activeWriterRunId": "a", "lastRunId": "a", "updatedAt": BLANKED}), 10));
    }
}
