//! What may be done unasked beside a running gateway. Its own reset and archive calls abort a turn that has just
//! begun, so that work needs the plugin, which tests for idleness in the same tick as the change.

mod abilities;
pub mod mark;

pub use abilities::{Abilities, Ability, Finding, Method};

use super::Facts;
use crate::model::Span;

/// For a message that cannot ask which state the plugin is in.
pub const GET_PLUGIN: &str = "run `sessionwarden plugin install`, unless `sessionwarden status` gives another step";

/// A live reset makes the session look new to the gateway's own retention and listing, so one that
/// nobody has used for this long is left to the gateway, which resets it on its next message.
pub const LONGEST_UNUSED: Span = Span::days(7);

/// How soon after its start a gateway has marked the turns that its end interrupted; 25 s was measured under load.
const MARKING_TIME: Span = Span::minutes(1);
/// It then resumes them one after another, at up to 10 s each under load. The limit is for a mark that stays.
const RECOVERY_TIME: Span = Span::minutes(10);

/// Whether a gateway that started `uptime` ago is still to resume the session's turn. Until then that turn has not
/// failed, and a new message would push it out of the conversation.
pub fn may_be_resumed(facts: &Facts, uptime: Span) -> bool {
    facts.running && uptime < if facts.in_recovery { RECOVERY_TIME } else { MARKING_TIME }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum When {
    Never,
    /// The default: wherever the plugin is ready.
    Always,
}

#[derive(Clone, Copy, Debug)]
pub struct LiveRules {
    pub resets: bool,
    pub archives: bool,
}

impl LiveRules {
    pub fn need_plugin(self) -> bool {
        self.resets || self.archives
    }
}

/// The state of the plugin in a running gateway.
#[derive(Clone, Debug, PartialEq)]
pub enum Plugin {
    /// It has at least one [`Ability`] there.
    Ready,
    Missing,
    /// The gateway has loaded this version, which is not the one built into the worker.
    Outdated(String),
    /// Why it cannot be relied on in this gateway.
    Unproven(String),
}

impl Plugin {
    pub const STATES: [&str; 4] = ["ready", "missing", "outdated", "unproven"];

    pub fn state(&self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Missing => "missing",
            Self::Outdated(_) => "outdated",
            Self::Unproven(_) => "unproven",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Entry;

    #[test]
    fn a_turn_that_the_gateway_has_marked_for_recovery_is_waited_for_past_the_first_minute() {
        let marked = r#"{"status": "running", "mainRestartRecovery": {"cycleId": "c"}}"#;
        for (entry, seconds, expected) in [
            (r#"{"status": "running"}"#, 59, true),
            (r#"{"status": "running"}"#, 66, false),
            (marked, 66, true),
            (marked, 600, false),
            (r#"{"resumeAfterRestart": {"queuedInputIds": []}, "status": "done"}"#, 66, true),
            (r#"{"status": "running", "mainRestartRecovery": null}"#, 66, false),
            (r#"{"status": "running", "mainRestartRecovery": {"tombstone": {}}}"#, 66, false),
            (r#"{"status": "done", "mainRestartRecovery": {"cycleId": "c"}}"#, 5, false),
        ] {
            let facts = Facts::of(&Entry::parse(entry).unwrap());
            assert_eq!(may_be_resumed(&facts, Span::seconds(seconds)), expected, "{entry} at {seconds} s");
        }
    }
}
