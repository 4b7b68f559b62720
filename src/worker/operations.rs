//! Finishes the erasures and moves that a command or a crash has left open: in the daemon, and ahead of a single pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::wakeups::Wakeups;
use crate::apply::Operations;
use crate::base::Result;
use crate::base::text::printable;
use crate::config::jobs::JobName;
use crate::jobs::Report;
use crate::ops::{Runner, Terms};

const NAME: &str = "operations";
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// While a session is in a turn. The next message may follow its end closely.
const WHILE_BUSY: Duration = Duration::from_millis(250);
/// While a store or the gateway is in the way.
const WHILE_STUCK: Duration = Duration::from_secs(5);

/// Tries each once. In a dry run the report lists them.
pub fn finish_open(runner: &Runner, dry_run: bool) -> Result<Report> {
    let mut report = Report::default();
    if runner.has_open_operations()? {
        let run = match dry_run {
            true => runner.begin_reading(NAME, Terms::default(), Arc::default())?,
            false => runner.begin_changing(NAME, Terms::default())?,
        };
        let pass = run.pass();
        let tried = pass.env.operations().and_then(|operations| operations.finish_all(pass.agent, &mut report));
        tried.unwrap_or_else(|error| report.error(&error));
    }
    Ok(report)
}

/// On a thread that nothing waits for, as an operation can be cut off at any point.
pub fn watch(runner: Runner, wakeups: Arc<Wakeups>) -> Result<()> {
    std::thread::Builder::new().name(NAME.into()).spawn(move || {
        let mut last_trouble = None;
        while !runner.control.is_stopping() {
            let began = Instant::now();
            let pause = look(&runner, &wakeups, &mut last_trouble);
            // A try reads all of a store's sessions, so in a large one it is made less often.
            runner.control.sleep(pause.max(2 * began.elapsed()).min(WHILE_STUCK));
        }
    })?;
    Ok(())
}

/// Returns how long to pause.
fn look(runner: &Runner, wakeups: &Wakeups, last_trouble: &mut Option<String>) -> Duration {
    if Operations::are_in_hand(&runner.options.paths) {
        return LOOK_EVERY;
    }
    // The jobs report a config or a journal that cannot be read.
    let Ok(report) = finish_open(runner, false) else { return WHILE_STUCK };
    if report.changed {
        tracing::info!("finished what was open: {}", report.tally());
        report.notes.iter().for_each(|note| tracing::info!("{}", printable(note)));
        // Messages may wait for the keys, and the store is still to be written anew.
        wakeups.wake(JobName::SpoolIngest);
        wakeups.wake(JobName::Reclaim);
    }
    let trouble = report.problems.first().or(report.waiting.first()).cloned();
    if let Some(trouble) = trouble.as_ref().filter(|_| trouble != *last_trouble) {
        tracing::warn!("{}", printable(trouble));
    }
    *last_trouble = trouble;
    match last_trouble {
        _ if report.next_due.is_some() => WHILE_BUSY,
        Some(_) => WHILE_STUCK,
        None => LOOK_EVERY,
    }
}
