//! Runs jobs, once or for ever, with a task for each agent that has work.

mod agent_tasks;
mod alerts;
mod budgets;
mod builds;
mod child;
mod daemon;
mod dispatcher;
mod health;
mod job;
mod messages;
pub mod metrics;
mod once;
mod operations;
mod reply;
mod scheduler;
mod to_the_end;
mod wakeups;

pub use child::run_as_child;
pub use daemon::run_daemon;
pub use once::{JobResult, OnePass, run_once};
pub use reply::wait_for_reply;
pub use scheduler::stop_on_signal;
pub use to_the_end::run_to_the_end;

use crate::base::{Error, Result};

/// Runs SQLite and file work off the thread that keeps the tasks.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(Error::failed)?
}
