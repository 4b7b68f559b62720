//! Whether the rules still erase a session that one of them has deleted.

use super::{Action, Options, Reason, plan};
use crate::model::{AgentId, Timestamp, key};
use crate::policy::{Capabilities, GatewayState, Session, Settings};

/// For each of `deleted`, the position of the rule that would erase it if it were still among `sessions`.
pub fn erasing_rules(
    agent: &AgentId,
    mut deleted: Vec<Session>,
    sessions: &[Session],
    settings: &Settings,
    now: Timestamp,
) -> Vec<Option<usize>> {
    let number = deleted.len();
    // Only `keepLast` goes by other sessions.
    deleted.extend(sessions.iter().filter(|session| key::cron_run_job(&session.key).is_some()).cloned());
    // The deletion is made, so it no longer matters who can make it.
    let capabilities = Capabilities { gateway: GatewayState::Running, file_backed: false };
    let decisions = plan(agent, &deleted, settings, &Options::default(), capabilities, now, || true);
    let rule = |decision: &super::Decision| match (decision.action, decision.reason) {
        (Action::Erase, Reason::Rule(position)) => Some(position),
        _ => None,
    };
    decisions[..number].iter().map(rule).collect()
}
