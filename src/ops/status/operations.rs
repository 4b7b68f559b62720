//! The erasures and moves that are not finished, and the erasures that wait for their grace to end.

use serde::Serialize;

use super::figures::{Advice, Status};
use crate::apply::erase::grace::Waiting;
use crate::base::Result;
use crate::base::text::count;
use crate::gateway::StateDir;
use crate::jobs::Pass;
use crate::journal::Work;
use crate::model::units::show_relative;
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::Settings;
use crate::policy::retention::Mode;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenOperation {
    /// `erase` or `move`.
    pub kind: &'static str,
    pub since: Timestamp,
    /// For a move, the old key and then the new.
    pub sessions: Vec<ClaimedKey>,
    #[serde(skip)]
    phrase: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimedKey {
    pub agent_id: AgentId,
    pub key: SessionKey,
}

/// The deleted sessions that a rule is to erase.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToErase {
    pub sessions: usize,
    pub first_at: Option<Timestamp>,
    pub last_at: Option<Timestamp>,
}

impl ToErase {
    pub(super) fn add(&mut self, waiting: &[Waiting], now: Timestamp) {
        for due_at in waiting.iter().filter(|it| it.rule.is_some()).map(|it| it.due_at.max(now)) {
            self.sessions += 1;
            self.first_at = Some(self.first_at.map_or(due_at, |first| first.min(due_at)));
            self.last_at = self.last_at.max(Some(due_at));
        }
    }
}

pub(super) fn open(pass: Pass) -> Result<Vec<OpenOperation>> {
    let mut all = Vec::new();
    for operation in pass.env.journal.open_operations()?.into_iter().filter(|open| open.concerns(pass.agent)) {
        let phrase = match (&operation.work, operation.claims.as_slice()) {
            (Work::Erase(erasure), _) if !erasure.conversations.is_empty() => {
                format!("the erasure of {}", count(erasure.conversations.len(), "conversation"))
            }
            (Work::Erase(_), []) => "the erasure of a person's messages".to_owned(),
            (Work::Erase(_), [(_, key)]) => format!("the erasure of {key}"),
            (Work::Erase(_), claims) => format!("the erasure of {}", count(claims.len(), "session")),
            (Work::Move(_), [(_, from), (_, to), ..]) => format!("the move of {from} to {to}"),
            (Work::Move(_), _) => "a move".to_owned(),
        };
        let sessions = operation.claims.into_iter().map(|(agent_id, key)| ClaimedKey { agent_id, key }).collect();
        all.push(OpenOperation { kind: operation.work.kind(), since: operation.asked_at, sessions, phrase });
    }
    Ok(all)
}

pub(super) fn advice(status: &Status, directory: &StateDir) -> Vec<Advice> {
    let (settings, now) = (&directory.settings, status.now);
    let fix = match status.daemon_running {
        true => "the daemon keeps trying; `sessionwarden --run-once --job reclaim` says what is in the way",
        false => "run `sessionwarden --run-once --job reclaim`, or start the daemon",
    };
    let unfinished = |open: &OpenOperation| {
        Advice::new(format!("{} is not finished; it began {}", open.phrase, show_relative(open.since, now)), fix)
    };
    let mut advice: Vec<_> = status.operations.iter().map(unfinished).collect();
    if let ToErase { sessions, first_at: Some(first), last_at: Some(last) } = status.totals.to_erase {
        let when = erasure_time(first, last, settings, now);
        advice.push(Advice::new(
            format!("{} will be erased for good by a retention rule, {when}", count(sessions, "deleted session")),
            "nothing, if that is meant; `sessionwarden history` lists them. To keep them, change the rule; \
             `sessionwarden restore KEY` brings one back",
        ));
    }
    advice
}

/// Ends a sentence about erasures that are to be made from `first` to `last`.
pub(super) fn erasure_time(first: Timestamp, last: Timestamp, settings: &Settings, now: Timestamp) -> String {
    let show = |at| format!("{} {} ({})", settings.zone.show(at), settings.zone.name, show_relative(at, now));
    match settings.maintenance.mode {
        Mode::Warn => format!("once session.maintenance.mode is \"enforce\", and not before {}", show(first)),
        Mode::Enforce if settings.zone.show(first) == settings.zone.show(last) => format!("at {}", show(first)),
        Mode::Enforce => format!("between {} and {}", show(first), show(last)),
    }
}
