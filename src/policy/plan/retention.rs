//! The steps of retention and of the limits, and what `mode: "warn"` does to them.

use crate::model::Timestamp;
use crate::model::key;
use crate::policy::disk_limits::Victim;
use crate::policy::retention::{Action, Decision, Mode, PROBE_AGE};
use crate::policy::step::{Change, Reason, Step, TranscriptUsers};
use crate::policy::{Session, Settings};

pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    /// What `mode: "warn"` only reports.
    pub withheld: Vec<Step<'a>>,
}

impl<'a> Plan<'a> {
    fn under(mode: Mode, steps: Vec<Step<'a>>) -> Self {
        match mode {
            Mode::Enforce => Self { steps, withheld: Vec::new() },
            Mode::Warn => Self { steps: Vec::new(), withheld: steps },
        }
    }
}

/// `decisions` has one for each session.
pub fn retention<'a>(
    sessions: &'a [Session],
    decisions: &[Decision],
    users: &'a TranscriptUsers<'a>,
    mode: Mode,
) -> Plan<'a> {
    let mut steps = Vec::new();
    for (session, decision) in sessions.iter().zip(decisions).filter(|(_, decision)| decision.action != Action::Keep) {
        let change = match decision.action.archive_reason() {
            Some(archive_reason) => Change::Archive { archive_reason },
            None => Change::Delete(users),
        };
        steps.push(Step::on(session, change, Reason::Retention(decision.action, decision.reason)));
    }
    Plan::under(mode, steps)
}

/// When the clock alone will next change a decision: an age runs out, a probe grows old, `preserveRecent` ends, or a
/// mark of running is no longer believed.
pub fn next_retention(
    sessions: &[Session],
    decisions: &[Decision],
    settings: &Settings,
    now: Timestamp,
) -> Option<Timestamp> {
    let next = |(session, decision): (&Session, &Decision)| {
        let probe_age = if key::is_probe(&session.key) { session.updated_at().map(|at| at + PROBE_AGE) } else { None };
        let recent = settings.maintenance.preserve_recent.map(|span| session.active_at() + span);
        let ages = [decision.due_at, probe_age, recent].into_iter().flatten().filter(|at| *at >= now);
        ages.map(Timestamp::just_after).chain(session.next_mark_expiry(now)).min()
    };
    sessions.iter().zip(decisions).filter_map(next).min()
}

/// A step for each victim, in their order.
pub fn destroy<'a>(victims: &'a [Victim<'a>], users: &'a TranscriptUsers<'a>, mode: Mode) -> Plan<'a> {
    let step = |victim: &'a Victim<'a>| Step {
        key: victim.key(),
        expect: victim.item.owner,
        change: Change::Destroy(&victim.item.text, users),
        reason: Reason::Limit(victim),
    };
    Plan::under(mode, victims.iter().map(step).collect())
}
