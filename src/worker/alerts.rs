//! The daemon's watch for alerts. It is no job, so that neither a long pass nor a busy agent holds an alert up.

use std::time::Duration;

use super::budgets::ReachedBudgets;
use super::builds::KnownAbilities;
use crate::base::Result;
use crate::base::clock::Stopwatch;
use crate::base::text::printable;
use crate::ops::Runner;
use crate::ops::alerts::Watch;

/// What happens within this time comes in one message.
const LOOK_EVERY: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_secs(1);

/// On a thread that nothing waits for, as a look can be cut off at any point. The first look leaves the start to the jobs.
pub fn watch(runner: Runner, abilities: KnownAbilities, budgets: ReachedBudgets) -> Result<()> {
    let clock = runner.options.clock.clone();
    let mut looked = Stopwatch::start(clock.now());
    std::thread::Builder::new().name("alerts".into()).spawn(move || {
        let (mut watch, mut last_trouble) = (Watch::default(), None);
        while !runner.control.is_stopping() {
            if looked.elapsed(clock.now()) < LOOK_EVERY {
                runner.control.sleep(TICK);
                continue;
            }
            looked = Stopwatch::start(clock.now());
            let (plugin, budgets) = (abilities.lock().clone(), budgets.lock().clone());
            // The jobs report a config that cannot be read.
            let trouble = watch.look(&runner, plugin, budgets).err().filter(|_| runner.directory().is_ok());
            if let Some(error) = trouble.as_ref().filter(|_| trouble != last_trouble) {
                tracing::warn!("an alert has to wait: {}", printable(&error.to_string()));
            }
            if trouble.is_some() || !watch.has_failed() {
                last_trouble = trouble;
            }
        }
    })?;
    Ok(())
}
