//! Turns decisions into steps, for the jobs and the commands alike.

mod commands;
mod resets;
mod retention;

pub use commands::{Past, Refusal, keeps_archived, reset_now, restore};
pub use resets::{Trigger, Waiting, scheduled_resets};
pub use retention::{Plan, destroy, next_retention, retention};
