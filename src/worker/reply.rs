//! `send --wait`: follows one spooled message until it is answered.

use std::sync::Arc;
use std::time::Duration;

use super::run_once;
use crate::apply::lock;
use crate::base::{Error, Result};
use crate::config::jobs::JobName;
use crate::model::Span;
use crate::ops::Runner;
use crate::ops::send::{Awaited, Standing, standing};

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// `None` if the message needed no turn. With no daemon, it delivers the spool itself. The timeout stops the runner.
pub fn wait_for_reply(runner: &Runner, awaited: &Awaited, timeout: Span) -> Result<Option<String>> {
    let control = Arc::clone(&runner.control);
    std::thread::spawn(move || {
        control.sleep(timeout.to_duration());
        control.stop();
    });
    loop {
        let mut fault = None;
        if !lock::is_daemon_running(&runner.options.paths) {
            for result in run_once(runner, &[JobName::SpoolIngest], false)?.jobs {
                fault = result.report.problems.first().cloned();
            }
        }
        match (standing(runner, awaited)?, fault) {
            (Standing::Answered(reply), _) => return Ok(reply),
            (Standing::Unanswered(reason), _) => return Err(Error::failed(format!("no reply: {reason}"))),
            (Standing::Waiting, Some(fault)) => {
                return Err(Error::failed(format!("no reply: {fault}; the message stays in the spool")));
            }
            (Standing::Waiting, None) if runner.control.is_stopping() => {
                return Err(Error::try_later("no reply yet; the message stays in the spool, and will be answered"));
            }
            (Standing::Waiting, None) => runner.control.sleep(LOOK_EVERY),
        }
    }
}
