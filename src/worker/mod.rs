//! Runs jobs: one at a time, once or for ever.

mod daemon;
mod health;
mod lock;
pub mod metrics;
mod runner;
mod scheduler;

pub use daemon::run_daemon;
pub use lock::is_daemon_running;
pub use runner::{Options, Runner};
pub use scheduler::stop_on_signal;
