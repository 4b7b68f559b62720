//! Which sessions the operator may erase now.

use super::rules::Keep;
use super::ties::Tie;
use super::{Capabilities, Session, Settings};
use crate::model::{AgentId, SessionKey, Timestamp, key};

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
