//! A new finding of `health`. It is worded afresh, as `health` quotes the provider's error.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Alert, Observed, Plan, Wording, code};
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::Session;
use crate::policy::ending::{Cause, Ending, FailedTurn};
use crate::policy::health::{Check, Fault, Finding};

pub(super) struct Trouble {
    check: Check,
    key: SessionKey,
    fault: Option<Fault>,
    failed_turns: usize,
    /// `move --orphaned` takes it.
    has_successor: bool,
    active_at: Timestamp,
    /// Differs once the session has been mended and has gone bad again.
    occasion: String,
    /// The outage's own alerts stand for it.
    is_of_outage: bool,
    /// The problem and the fix, for a fast burn.
    fast_burn: Option<(String, String)>,
}

impl Trouble {
    pub(super) fn new(
        finding: &Finding,
        session: &Session,
        ending: &Ending,
        agent_has_outage: bool,
        answered_at: &BTreeMap<Option<&str>, Timestamp>,
    ) -> Self {
        let facts = &session.facts;
        let conversation = format!("{} {}", facts.session_id, facts.started_at.unwrap_or_default().millis());
        let occasion = match finding.check {
            Check::Failing | Check::Stuck => {
                format!("{conversation} {}", ending.last_reply_at().unwrap_or_default().millis())
            }
            Check::Oversized => conversation,
            // No reset mends these for long.
            Check::Burning => finding.fast_burn.clone().unwrap_or_default(),
            Check::Orphaned => String::new(),
        };
        // A session ends with an outage's failures until its own next turn, however long ago the model came back.
        let is_of_outage = |last: &FailedTurn| {
            let lies_elsewhere = finding.fault == Some(Fault::Elsewhere)
                || (finding.fault == Some(Fault::Unproven)
                    && matches!(last.cause, Cause::Service | Cause::Setting | Cause::Timeout));
            let is_over = answered_at.get(&last.model.as_deref()).is_some_and(|at| *at > last.at);
            lies_elsewhere && (agent_has_outage || (is_over && !ending.fails_while_others_are_answered))
        };
        Self {
            check: finding.check,
            key: finding.key.clone(),
            fault: finding.fault,
            failed_turns: ending.failures.len(),
            has_successor: finding.successor.is_some(),
            active_at: session.active_at(),
            occasion,
            fast_burn: finding.fast_burn.as_ref().map(|_| (finding.problem.clone(), finding.fix.clone())),
            is_of_outage: ending.last_failure().is_some_and(is_of_outage),
        }
    }

    fn topic(&self) -> &'static str {
        match self.check {
            Check::Failing => "failing sessions",
            Check::Stuck => "stuck sessions",
            Check::Oversized => "oversized sessions",
            Check::Burning => "sessions that burn tokens",
            Check::Orphaned => "orphaned sessions",
        }
    }

    /// `movable` is how many orphans have a certain new key.
    fn text(&self, agent: &AgentId, wording: &Wording, movable: usize) -> String {
        let health = "`sessionwarden health`";
        let reset = wording.command_on("reset", agent, &self.key);
        if let Some((problem, fix)) = &self.fast_burn {
            // The fix can hold the key, so it is given only for one that a chat shows as it is.
            let fix = if reset.is_some() { format!("Fix: {fix}") } else { format!("{health} has the fix") };
            return format!("Session {} is burning tokens: {problem}. {fix}.", code(&self.key));
        }
        let reset = reset.unwrap_or_else(|| format!("run the command that {health} gives"));
        let failed = format!("is failing: its last {} turns failed", self.failed_turns);
        let refused = "is failing: the gateway turns away every message to it";
        let what = match (self.check, self.fault) {
            (Check::Failing, Some(Fault::Conversation)) => {
                format!("{failed}, as the model rejects its history. To start a new conversation, {reset}")
            }
            (Check::Failing, Some(Fault::Shared)) => {
                format!("{failed}, and other sessions fail alike. Rule out a setting of the model; then {reset}")
            }
            (Check::Failing, Some(Fault::Elsewhere)) => format!("{failed}, for a reason that no reset mends. {CHECK}"),
            (Check::Failing, Some(Fault::Unproven)) => format!("{failed}. {CHECK}; if it works, {reset}"),
            (Check::Failing, Some(Fault::GivenUp)) => {
                format!("{refused}. Send `/new` in its chat, or resume it in the gateway's web chat")
            }
            (Check::Failing, Some(Fault::PausedForReview | Fault::NotSetUp)) => {
                format!("{refused}. Open it in the gateway's web chat")
            }
            (Check::Failing, None) => format!("is failing again, though a rule reset it. {health} has the error"),
            (Check::Stuck, _) => {
                format!(
                    "is stuck: it has made no progress for over an hour. {health} has the command that stops its run"
                )
            }
            (Check::Oversized, _) => {
                format!("is oversized: little room is left in it. To start a new conversation, {reset}")
            }
            (Check::Burning, _) => format!(
                "is burning tokens: heartbeats or cron jobs run in it, and nobody has written for days. {health} has \
                 the cost and the fix. To make each turn cheap again, {reset}"
            ),
            (Check::Orphaned, _) if self.has_successor && movable > 1 => format!(
                "is orphaned: no message can reach it any more. To give {movable} such sessions their new keys, run \
                 `sessionwarden move --orphaned`"
            ),
            (Check::Orphaned, _) => format!("is orphaned: no message can reach it any more. {health} has the fix"),
        };
        format!("Session {} {what}.", code(&self.key))
    }
}

pub(super) const CHECK: &str = "Check the model with `openclaw models status --probe`";

pub(super) fn add(plan: &mut Plan, observed: &Observed) {
    let mut all = Vec::new();
    for store in &observed.stores {
        all.extend(store.troubles.iter().map(|trouble| (&store.agent, trouble)));
    }
    all.sort_by_key(|(_, trouble)| (trouble.fast_burn.is_none(), trouble.check, Reverse(trouble.active_at)));
    let movable = all.iter().filter(|(_, trouble)| trouble.has_successor).count();
    for (agent, trouble) in all {
        match plan.once(&[trouble.check.into(), agent, &trouble.key, &trouble.occasion]) {
            Some(told) if trouble.is_of_outage => plan.upkeep.push(told),
            Some(told) => {
                plan.is_urgent |= trouble.fast_burn.is_some();
                plan.alerts.push(Alert {
                    topic: trouble.topic(),
                    listed_by: "health",
                    text: trouble.text(agent, plan.wording, movable),
                    can_wait: false,
                    edits: vec![told],
                });
            }
            None => {}
        }
    }
}
