//! The step that `reset` or `restore` makes, or why it makes none.

use crate::model::{SessionKey, Timestamp};
use crate::policy::schedule::Hold;
use crate::policy::step::{Change, Reason, Restoration, Restoring, Step};
use crate::policy::ties::Tie;
use crate::policy::{Capabilities, Facts, Session, Settings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    ModelLocked,
    Archived,
    Busy(Hold),
    ResetNeedsGateway(Tie),
    RevivalNeedsGateway(Tie),
    /// Only an archiving can be undone through the gateway.
    GatewayRuns,
    KeyIsInUse,
    NothingToRestore,
    MessagesSinceReset,
}

impl Refusal {
    /// The same command can succeed later, or once the gateway has been started or stopped.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Busy(_) | Self::ResetNeedsGateway(_) | Self::RevivalNeedsGateway(_) | Self::GatewayRuns)
    }

    pub fn describe(self, key: &SessionKey, settings: &Settings) -> String {
        match self {
            Self::ModelLocked => format!("{key} cannot be reset: {}", Hold::ModelLocked.describe(settings)),
            Self::Archived => format!("{key} is archived; `sessionwarden restore` brings it back first"),
            Self::Busy(hold) => format!("{key} was not reset, because {}; try again later", hold.describe(settings)),
            Self::ResetNeedsGateway(tie) => {
                format!("only the gateway can reset {key}, because {}; start it", tie.describe())
            }
            Self::RevivalNeedsGateway(tie) => format!(
                "{key} stays archived: only the gateway can bring it back, because {}; \
                 start the gateway and run this again",
                tie.describe()
            ),
            Self::GatewayRuns => {
                format!(
                    "{key} is not archived, and a delete or a reset can only be undone while the gateway is stopped"
                )
            }
            Self::KeyIsInUse => format!(
                "{key}: a newer session has this key, and is not overwritten; \
                 `sessionwarden transcript` prints the deleted one"
            ),
            Self::NothingToRestore => format!(
                "{key}: it is not archived, and has no conversation from before a direct reset; \
                 there is nothing to restore"
            ),
            Self::MessagesSinceReset => format!(
                "{key}: messages have arrived since the reset, and are not overwritten; \
                 `sessionwarden transcript` prints both conversations"
            ),
        }
    }
}

pub fn reset_now(session: &Session, capabilities: Capabilities, now: Timestamp) -> Result<Step<'_>, Refusal> {
    if session.facts.model_locked {
        Err(Refusal::ModelLocked)
    } else if session.facts.is_archived() {
        Err(Refusal::Archived)
    } else if session.is_running(now) {
        Err(Refusal::Busy(Hold::Running))
    } else if session.pending_input {
        Err(Refusal::Busy(Hold::PendingInput))
    } else if let Some(tie) = session.reset_needs_gateway()
        && !capabilities.is_live()
    {
        Err(Refusal::ResetNeedsGateway(tie))
    } else {
        Ok(Step::on(session, Change::Reset, Reason::Asked))
    }
}

/// What the store and the journal show of a key, beside its entry.
#[derive(Clone, Copy, Debug, Default)]
pub struct Past {
    /// The conversation that a direct reset ended is still in the store, under this key.
    pub has_previous_conversation: bool,
    /// The current conversation has a message.
    pub has_messages: bool,
    /// An earlier session under this key was deleted, and its undo is kept.
    pub was_deleted: bool,
}

/// Why a deleted session comes back archived, for the gateway to revive. Its delete removes a worktree as its archiving
/// does, so its unarchiving can rebuild that.
pub fn keeps_archived(facts: &Facts) -> Option<Tie> {
    if facts.has_worktree {
        Some(Tie::Worktree)
    } else if facts.has_tombstone && facts.is_archived() {
        Some(Tie::Tombstone)
    } else {
        None
    }
}

/// Undoes the latest archiving, deletion or direct reset. Nothing newer is overwritten.
pub fn restore<'a>(
    key: &'a SessionKey,
    session: Option<&'a Session>,
    past: Past,
    restoring: Restoring,
    capabilities: Capabilities,
) -> Result<Step<'a>, Refusal> {
    let restoration = match session {
        Some(session) if session.facts.is_archived() => match session.needs_gateway() {
            Some(tie) if !capabilities.is_live() => return Err(Refusal::RevivalNeedsGateway(tie)),
            _ => Restoration::Unarchive,
        },
        _ if capabilities.is_live() => return Err(Refusal::GatewayRuns),
        None => Restoration::Undelete(restoring),
        Some(_) if !past.has_previous_conversation && past.was_deleted => return Err(Refusal::KeyIsInUse),
        Some(_) if !past.has_previous_conversation => return Err(Refusal::NothingToRestore),
        Some(session) if past.has_messages || session.facts.running || session.pending_input || session.cold => {
            return Err(Refusal::MessagesSinceReset);
        }
        Some(_) => Restoration::UndoReset,
    };
    Ok(Step { key, expect: session, change: Change::Restore(restoration), reason: Reason::Asked })
}
