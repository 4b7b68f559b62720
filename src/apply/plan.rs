//! What goes to an applier beside steps, and what comes back.

use crate::base::Error;
use crate::journal::Receipt;
use crate::model::{SessionKey, Timestamp};
use crate::policy::commands::Command;
use crate::policy::message::{FailedTurn, Message};

#[derive(Clone, Debug, PartialEq)]
pub enum Applied {
    Done,
    /// The message had taken effect before.
    Already,
    /// The session changed after the plan was made, so it stays as it is.
    Changed,
    /// Not now, for this reason. A message stays in the spool.
    Busy(String),
    /// Never as things stand, for this reason. A message is set aside.
    Refused(String),
    /// Its session has the message, but its turn failed for this reason. It is set aside.
    Unanswered {
        turn: FailedTurn,
        reason: String,
    },
    /// A running gateway is still to answer the message: call again with it.
    UnderWay,
    Failed(Error),
}

impl Applied {
    /// For a single change that the operator asked for.
    pub fn into_result(self) -> Result<(), Error> {
        match self {
            Self::Done | Self::Already => Ok(()),
            Self::Failed(error) => Err(error),
            Self::Refused(reason) | Self::Unanswered { reason, .. } => Err(Error::failed(reason)),
            Self::Busy(reason) => Err(Error::try_later(reason)),
            Self::Changed | Self::UnderWay => Err(Error::try_later("it changed just now; try again")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Restored {
    /// A phrase, such as "the archived session".
    pub what: String,
    /// What did not come back.
    pub missing: Vec<String>,
    /// Why the model may not know what has come back.
    pub warning: Option<String>,
    /// In a dry run, what a real one would have to wait for.
    pub obstacle: Option<String>,
}

impl Restored {
    pub fn whole(what: impl Into<String>) -> Self {
        Self { what: what.into(), missing: Vec::new(), warning: None, obstacle: None }
    }
}

/// A message that has been routed and admitted.
#[derive(Clone, Debug)]
pub struct RoutedMessage {
    pub message: Message,
    pub receipt: Receipt,
    pub key: SessionKey,
    /// When it was written, and no later than now.
    pub at: Timestamp,
    /// Set only if the sender may give it.
    pub command: Option<Command>,
}

impl RoutedMessage {
    /// Marks the message in a transcript.
    pub fn idempotency_key(&self) -> String {
        format!("spool:{}", self.receipt.0)
    }
}
