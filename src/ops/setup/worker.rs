//! The step that keeps the daemon running.

use super::{State, StepResult, Terms};
use crate::apply::installer::{AddOn, Service, ServiceFile};
use crate::apply::lock::{self, RunBy};
use crate::base::{Error, Result};

/// `plugin` is how that step ended. `had_a_copy` says that the config named a copy of the plugin before it.
pub fn keep_running(terms: Terms, plugin: State, had_a_copy: bool) -> Result<StepResult> {
    let has_new_plugin = matches!(plugin, State::Changed | State::Planned | State::Waiting);
    if AddOn::find(&terms.runner.options.paths)?.is_some() {
        under_the_add_on(terms, has_new_plugin && had_a_copy)
    } else {
        as_a_service(terms, has_new_plugin)
    }
}

/// The service of an install that the add-on replaces would run the older program, and keep the add-on's waiting.
fn under_the_add_on(terms: Terms, replaces_an_install: bool) -> Result<StepResult> {
    const BY_GATEWAY: &str = "The gateway runs the worker for as long as it runs itself.";
    let paths = &terms.runner.options.paths;
    if replaces_an_install && let Some(service) = Service::existing(paths)? {
        let change = format!("Stop and remove {}, as the add-on has its own worker.", service.describe());
        return terms.change(vec![change], || service.remove().map(|()| State::Changed.because(BY_GATEWAY)));
    }
    Ok(State::Ok.because(match lock::daemon_run_by(paths) {
        Some(RunBy::User) => "A daemon of your own is running. When that stops, the gateway runs the add-on's.",
        _ => BY_GATEWAY,
    }))
}

fn as_a_service(terms: Terms, has_new_plugin: bool) -> Result<StepResult> {
    const YOUR_OWN: &str = "A daemon is running that no service here has started, and it is yours to keep running.";
    let paths = &terms.runner.options.paths;
    let service = match Service::find(paths) {
        Ok(service) => service,
        Err(_) if lock::is_daemon_running(paths) => return Ok(State::Skipped.because(YOUR_OWN)),
        Err(why) => {
            return Err(Error::failed(format!(
                "No service can keep the worker running: {why}. Install the add-on, whose worker the gateway runs; or \
                 start `sessionwarden` as you start the gateway; or have cron run `sessionwarden --run-once`."
            )));
        }
    };
    let (file, is_running, named) = (service.compare_file()?, service.is_running(), service.describe());
    if !is_running && let Some(timer) = service.timer() {
        return Ok(State::Skipped.because(format!("{timer} makes the passes, in place of a daemon.")));
    } else if !is_running && lock::is_daemon_running(paths) {
        return Ok(State::Skipped.because(format!("{YOUR_OWN} For a service, stop it and run this again.")));
    }
    let is_up = is_running && service.is_enabled();
    // One that runs with no file here is the Debian package's.
    let must_write = file == ServiceFile::Outdated || (file == ServiceFile::Missing && !is_up);
    let runs = format!("The worker runs as {named}. {}", service.advice());
    let mut changes = Vec::from_iter(must_write.then(|| format!("Write {}.", service.file.display())));
    if !is_up {
        changes.push(format!("Enable and start {named}, which keeps the worker running."));
    } else if must_write || has_new_plugin {
        changes.push(format!("Restart {named}, so that it runs this version."));
    } else {
        return Ok(State::Ok.because(runs));
    }
    terms.change(changes, || {
        if must_write {
            service.write()?;
        }
        service.restart()?;
        Ok(State::Changed.because(runs))
    })
}
