//! Why the gateway would answer a session that a budget has paused.

/// In `openclaw.json`. Without it the gateway gives a plugin no say over turns.
pub const ACCESS_SETTING: [&str; 5] = ["plugins", "entries", "sessionwarden", "hooks", "allowConversationAccess"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoPause {
    NoPlugin,
    NoAccess,
    /// The access is granted in the file, and not yet in the running gateway.
    NotReloaded,
    Unsupported,
}

impl NoPause {
    pub fn why(self) -> String {
        match self {
            Self::NoPlugin => "the gateway does not have this version of the plugin, which refuses the turns".into(),
            Self::NoAccess => format!("`{}` is not true", ACCESS_SETTING.join(".")),
            Self::NotReloaded => "the gateway has not loaded the plugin since it was allowed to refuse turns".into(),
            Self::Unsupported => "this release of OpenClaw gives the plugin no way to refuse or stop a turn".into(),
        }
    }

    pub fn fix(self) -> String {
        match self {
            Self::NoPlugin => "run `sessionwarden setup`".into(),
            Self::NoAccess => {
                format!("run `sessionwarden setup`, or `openclaw config set {} true`", ACCESS_SETTING.join("."))
            }
            Self::NotReloaded => "run `openclaw gateway restart`".into(),
            Self::Unsupported => "upgrade sessionwarden or the gateway, or give the budget the action \"alert\"".into(),
        }
    }
}
