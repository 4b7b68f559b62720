//! Named points at which a test can kill the process: between a commit and the step that follows it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// `NAME` or `NAME:N`: die on reaching that point for the Nth time. For tests only.
pub const CRASH_VARIABLE: &str = "SESSIONWARDEN_TEST_CRASH";

/// In place of a name, it counts every point. So a test can walk all that a command reaches without knowing them.
const ANY: &str = "any";

static ARMED: LazyLock<Option<(String, AtomicU32)>> = LazyLock::new(|| {
    let setting = std::env::var(CRASH_VARIABLE).ok()?;
    let (name, visits) = setting.split_once(':').unwrap_or((&setting, "1"));
    Some((name.to_owned(), AtomicU32::new(visits.parse().ok()?)))
});

pub fn point(name: &str) {
    if let Some((armed, visits_left)) = &*ARMED
        && (armed == name || armed == ANY)
        && visits_left.fetch_sub(1, Ordering::Relaxed) == 1
    {
        tracing::error!("killed at the crash point {name}, as {CRASH_VARIABLE} asks");
        // SIGKILL cannot fail on one's own process, and runs no destructor.
        let _ = nix::sys::signal::raise(nix::sys::signal::SIGKILL);
    }
}
