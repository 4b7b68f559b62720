//! The step that `reset` makes, or why it makes none.

use crate::model::{SessionKey, Timestamp};
use crate::policy::schedule::Delay;
use crate::policy::step::{Change, Reason, Step};
use crate::policy::ties::Tie;
use crate::policy::{Capabilities, Session, Settings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoReset {
    ModelLocked,
    Archived,
    Paused(Tie),
    Busy(Delay),
    ResetNeedsGateway(Tie),
}

impl NoReset {
    /// The same command can succeed later, or once the gateway has been started or stopped.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Busy(_) | Self::ResetNeedsGateway(_) | Self::Paused(Tie::Initialising))
    }

    pub fn describe(self, key: &SessionKey, settings: &Settings) -> String {
        match self {
            Self::ModelLocked => format!("{key} cannot be reset: {}", Delay::ModelLocked.describe(settings)),
            Self::Archived => format!("{key} is archived; `sessionwarden restore` brings it back first"),
            Self::Paused(tie) => format!("{key} cannot be reset, by the gateway either, because {}", tie.describe()),
            Self::Busy(delay) => format!("{key} was not reset, because {}; try again later", delay.describe(settings)),
            Self::ResetNeedsGateway(tie) => {
                format!("only the gateway can reset {key}, because {}; start it", tie.describe())
            }
        }
    }
}

pub fn reset_now(session: &Session, capabilities: Capabilities, now: Timestamp) -> Result<Step<'_>, NoReset> {
    if session.facts.model_locked {
        Err(NoReset::ModelLocked)
    } else if session.facts.is_archived() {
        Err(NoReset::Archived)
    } else if let Some(tie) = session.pause() {
        Err(NoReset::Paused(tie))
    } else if session.is_running(now) {
        Err(NoReset::Busy(Delay::Running))
    } else if session.pending_input {
        Err(NoReset::Busy(Delay::PendingInput))
    } else if let Some(tie) = session.reset_needs_gateway()
        && !capabilities.is_live()
    {
        Err(NoReset::ResetNeedsGateway(tie))
    } else {
        Ok(Step::on(session, Change::Reset, Reason::Asked))
    }
}
