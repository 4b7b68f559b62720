//! The check `failing`: a session whose turns fail, or to which the gateway allows none.

use super::{Diagnosis, Examination, STUCK_AFTER};
use crate::policy::ending::{Cause, FAILING_TURNS};

const CHECK_MODEL: &str = "check the model with `openclaw models status --probe`";

/// Why a session is failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Its conversation is the cause, and a reset mends it.
    Conversation,
    /// The error points at its conversation, but other sessions fail alike.
    Shared,
    /// An outage or a wrong setting.
    Elsewhere,
    /// Nothing shows yet whether its conversation is the cause.
    Unproven,
    /// The gateway turns away every message, as it gave up on resuming the session after a restart.
    GivenUp,
    /// The same, until someone has reviewed what the provider flagged.
    PausedForReview,
    /// The same, as the session's setup never finished.
    NotSetUp,
}

impl Examination<'_> {
    pub(super) fn fault(&self) -> Option<Fault> {
        let (facts, ending) = (&self.session.facts, self.ending);
        if facts.awaits_review {
            return Some(Fault::PausedForReview);
        } else if facts.has_tombstone {
            return Some(Fault::GivenUp);
        } else if (facts.initialising || facts.awaits_workspace) && self.now - self.session.active_at() > STUCK_AFTER {
            return Some(Fault::NotSetUp);
        }
        let last = ending.last_failure().filter(|_| ending.failures.len() >= FAILING_TURNS)?;
        Some(match last.cause {
            Cause::Conversation | Cause::Unexplained if ending.own_failures > 0 => Fault::Conversation,
            Cause::Conversation => Fault::Shared,
            Cause::Unexplained if ending.is_shared => Fault::Elsewhere,
            Cause::Service | Cause::Setting if !ending.fails_while_others_are_answered => Fault::Elsewhere,
            _ => Fault::Unproven,
        })
    }

    pub(super) fn failing(&self, fault: Fault) -> Diagnosis {
        let reset = self.command("reset");
        let refuses = |why| format!("the gateway turns away every message to it: {why}");
        let problem = match fault {
            Fault::GivenUp => refuses("it gave up on resuming the session after a restart"),
            Fault::PausedForReview => refuses("it is paused until what the provider flagged has been reviewed"),
            Fault::NotSetUp => refuses("its setup never finished"),
            _ => format!(
                "its last {} turns failed; the last error: {}",
                self.ending.failures.len(),
                self.ending.last_error.as_deref().unwrap_or_default()
            ),
        };
        let fix = match fault {
            Fault::Conversation => format!("run {reset}"),
            Fault::Shared => {
                format!("run {reset}, but first rule out a setting of the model, as other sessions fail alike")
            }
            Fault::Elsewhere => format!("this is an outage or a wrong setting, which no reset mends; {CHECK_MODEL}"),
            Fault::Unproven => format!("{CHECK_MODEL}; if it works, run {reset}"),
            Fault::GivenUp if self.session.facts.model_locked => {
                "open it in the gateway's web chat, and resume it in a new session".to_owned()
            }
            Fault::GivenUp => "send /new in its chat".to_owned(),
            Fault::PausedForReview => "open it in the gateway's web chat, and review the findings there".to_owned(),
            Fault::NotSetUp => "open it in the gateway's web chat, and try again or delete it there".to_owned(),
        };
        Diagnosis { problem, fix }
    }
}
