//! Turns decisions into steps, for the jobs and the commands alike.

mod commands;
mod holds;
mod resets;
mod restore;
mod retention;
mod retire;
mod taken_again;

pub use super::restoration::{Ages, OwnAges, PastConversation};
pub use commands::{NoReset, reset_now};
pub use resets::{Trigger, Waiting, scheduled_resets};
pub use restore::{NoRestore, Past, RestoreRequest, keeps_archived, restore};
pub use retention::{Plan, destroy, next_retention, retention};
pub use retire::Retirement;
pub use taken_again::{reset_again, retired_again};
