//! What `explain` says of a session's budgets.

use serde::Serialize;

use super::{Worker, when};
use crate::model::shell::for_shell;
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::ops::budgets::Standing;
use crate::ops::status::BudgetUse;
use crate::policy::budgets::{Account, Budget, Level, Tally};
use crate::policy::{Session, Settings};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionBudget {
    #[serde(flatten)]
    pub used: BudgetUse,
    /// Its own key, its cron job's, or that of the session that spawned it.
    pub counted_under: SessionKey,
    /// Its turns are refused.
    pub paused: bool,
    pub lifted: bool,
    pub detail: String,
}

/// One for each budget that covers the session.
pub(super) fn budgets_of(
    (agent, session): (&AgentId, &Session),
    standing: &Standing,
    worker: Worker,
    settings: &Settings,
    now: Timestamp,
) -> Vec<SessionBudget> {
    let explain = |tally: &Tally| {
        let (payer, own) = (tally.payer_for(agent, session)?, Account::of(agent, &session.key));
        let (Budget { name, limit, per, together, .. }, spend) = (tally.budget, tally.used_by(&payer));
        let who = match together {
            true => "The sessions of this budget have together".to_owned(),
            false if payer.key == session.key => "It has".to_owned(),
            false => format!("It counts under {}, which has", payer.key),
        };
        let (obstacle, until) = (standing.obstacles.first(), when(tally.period.end, settings, now));
        let paused = obstacle.is_none() && standing.pauses.refuses(tally, &own);
        let lifted = standing.pauses.is_lifted(tally, Some(&own));
        let outlook = match obstacle {
            _ if !tally.budget.pauses() => format!("This budget only alerts, and starts afresh at {until}."),
            _ if lifted => format!("Its pause is lifted until {until}."),
            Some(obstacle) => format!("It cannot be paused, as {}; {}.", obstacle.why(), obstacle.fix()),
            None if paused => format!(
                "It is paused until {until}, for all but the owner; `sessionwarden lift {}` lifts that.",
                for_shell(own.key.as_str())
            ),
            None if tally.level(&spend) == Level::UsedUp => format!("A pause is due. {}", worker.does_it()),
            None => format!("At the limit {} it, until {until}.", worker.does("pause")),
        };
        let detail = format!("{name}: {who} used {} {}. {outlook}", limit.show_used(&spend), per.current());
        Some(SessionBudget { used: BudgetUse::of(tally, &spend), counted_under: payer.key, paused, lifted, detail })
    };
    standing.counted.tallies.iter().filter_map(explain).collect()
}
