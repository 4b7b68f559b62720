//! Which calls and parameters a gateway knows. It refuses a parameter that it does not know.

use crate::policy::Release;

/// It goes by the release that the gateway names at login. `--rules` has no say in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// 2026.7 and earlier.
    V7,
    /// 2026.8 and later.
    V8,
}

impl Dialect {
    pub(super) fn of(version: &str) -> Self {
        match Release::parse(version) {
            Some(release) if release < Release(2026, 8, 0) => Self::V7,
            _ => Self::V8,
        }
    }

    pub fn is_file_backed(self) -> bool {
        self == Self::V7
    }

    /// Whether `sessions.patch` takes a [`super::calls::Guard`].
    pub fn guards_patches(self) -> bool {
        self != Self::V7
    }

    /// Whether `system-event` takes a session. Where it does not, only `wake` reaches one.
    pub fn has_session_events(self) -> bool {
        self != Self::V7
    }
}
