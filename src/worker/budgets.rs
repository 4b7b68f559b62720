//! The daemon's watch on the budgets. It has a thread of its own, so that no job and no alert holds a pause up.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::Result;
use crate::base::clock::{REST_FACTOR, Stopwatch};
use crate::base::text::printable;
use crate::ops::Runner;
use crate::ops::budgets::Watch;
use crate::policy::budgets::Reached;

const LOOK_EVERY: Duration = Duration::from_secs(5);
/// After a slow look, so that a pause comes within a minute.
const LONGEST_REST: Duration = Duration::from_secs(25);
const TICK: Duration = Duration::from_secs(1);

/// As of the last look, for the alerts.
pub type ReachedBudgets = Arc<Mutex<Arc<[Reached]>>>;

/// Nothing waits for the thread, as the file of pauses is replaced in one step.
pub fn watch(runner: Runner) -> Result<ReachedBudgets> {
    let (reached, clock) = (ReachedBudgets::default(), runner.options.clock.clone());
    let its_reached = Arc::clone(&reached);
    std::thread::Builder::new().name("budgets".into()).spawn(move || {
        let (mut watch, mut last_trouble) = (Watch::default(), None);
        while !runner.control.is_stopping() {
            let began = Stopwatch::start(clock.now());
            let looked = if watch.is_needed(&runner) { watch.look(&runner) } else { Ok(None) };
            if let Ok(Some(news)) = &looked {
                *its_reached.lock() = news.as_slice().into();
            }
            // The jobs report a config that cannot be read.
            let trouble = looked.err().filter(|_| !runner.control.is_stopping() && runner.directory().is_ok());
            if let Some(error) = trouble.as_ref().filter(|_| trouble != last_trouble) {
                tracing::warn!("the budgets cannot be enforced: {}", printable(&error.to_string()));
            }
            last_trouble = trouble;
            let took = began.time_awake();
            let next_after = took + (took * REST_FACTOR).clamp(LOOK_EVERY, LONGEST_REST);
            while began.elapsed(clock.now()) < next_after && !runner.control.is_stopping() {
                runner.control.sleep(TICK);
            }
        }
    })?;
    Ok(reached)
}
