//! What may be done unasked beside a running gateway. Its own reset and archive calls abort a turn that has just
//! begun, so that work needs the plugin, which tests for idleness in the same tick as the change.

use crate::model::Span;

/// A live reset makes the session look new to the gateway's own retention and listing, so one that
/// nobody has used for this long is left to the gateway, which resets it on its next message.
pub const LONGEST_UNUSED: Span = Span::days(7);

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
