//! A model that answers nobody, for a reason that lies in no conversation.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Cause, Ending, FAILING_TURNS, FailedTurn};
use crate::model::time::DAY;
use crate::model::{AgentId, Span, Timestamp};

/// With no failure for this long, the model is no longer in use, and nothing shows that it is still down.
const SHOWS_FOR: Span = DAY;

/// One for each agent and model. It ends when that model answers any of the agent's sessions.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    pub agent_id: AgentId,
    /// `None` for turns that failed before they reached one.
    pub model: Option<String>,
    pub since: Timestamp,
    pub last_failed_at: Timestamp,
    pub sessions: usize,
    pub failed_turns: usize,
    pub last_error: String,
}

/// When each model last answered, and under `None` when any did.
pub fn last_answers(endings: &[Ending]) -> BTreeMap<Option<&str>, Timestamp> {
    let mut answered_at: BTreeMap<Option<&str>, Timestamp> = BTreeMap::new();
    for reply in endings.iter().filter_map(|ending| ending.replies.first()) {
        // Any answer shows that turns reach a model again.
        for model in [reply.model.as_deref(), None] {
            let latest = answered_at.entry(model).or_default();
            *latest = reply.at.max(*latest);
        }
    }
    answered_at
}

/// The turns add up across sessions, so fifty that fail once show it as well as one that keeps failing.
pub fn outages(agent: &AgentId, endings: &[Ending], now: Timestamp) -> Vec<Outage> {
    let answered_at = last_answers(endings);
    let mut by_model: BTreeMap<Option<&str>, Outage> = BTreeMap::new();
    for ending in endings {
        let (Some(last), Some(error)) = (ending.last_failure(), &ending.last_error) else { continue };
        let model = last.model.as_deref();
        let is_part = |turn: &&FailedTurn| {
            let lies_elsewhere = matches!(turn.cause, Cause::Service | Cause::Setting | Cause::Timeout)
                || (turn.cause == Cause::Unexplained && ending.is_shared && ending.own_failures == 0);
            lies_elsewhere && turn.model == last.model && Some(&turn.at) > answered_at.get(&model)
        };
        let turns: Vec<_> = ending.failures.iter().take_while(is_part).collect();
        let Some(first) = turns.last() else { continue };
        let outage = by_model.entry(model).or_insert_with(|| Outage {
            agent_id: agent.clone(),
            model: last.model.clone(),
            since: first.at,
            last_failed_at: last.at,
            sessions: 0,
            failed_turns: 0,
            last_error: error.clone(),
        });
        outage.sessions += 1;
        outage.failed_turns += turns.len();
        outage.since = outage.since.min(first.at);
        if last.at > outage.last_failed_at {
            (outage.last_failed_at, outage.last_error) = (last.at, error.clone());
        }
    }
    let is_shown = |outage: &Outage| outage.failed_turns >= FAILING_TURNS && now - outage.last_failed_at <= SHOWS_FOR;
    by_model.into_values().filter(is_shown).collect()
}
