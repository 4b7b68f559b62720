//! The daemon: it starts the dispatcher, and keeps the ticks, the watcher, signals and the watchdog.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;

use super::dispatcher::Dispatcher;
use super::health::Health;
use super::job::{Jobs, Mode};
use super::metrics::{self, Destinations};
use super::scheduler::{self, Ticks};
use super::wakeups::Wakeups;
use super::{alerts, budgets, builds, operations};
use crate::apply::{Control, lock};
use crate::base::text::printable;
use crate::base::{Error, Result};
use crate::config::jobs::{self, JobName};
use crate::ops::{Options, Runner};
use crate::spool::{Queue, Watcher};

/// How often the job files, the spool folder and the clock are checked for a change.
const UPKEEP: Duration = Duration::from_secs(2);

/// `stuck_after` is how far a job may overrun its time budget before the daemon counts as unhealthy.
pub fn run_daemon(
    options: Options,
    destinations: Destinations,
    stuck_after: Duration,
    run_by: lock::RunBy,
) -> Result<()> {
    let (control, health) = (Arc::new(Control::default()), Arc::new(Health::new(stuck_after)));
    let (paths, queue) = (options.paths.clone(), Queue::at(&options.paths));
    // A config that is wrong from the start ends the process, so that whoever started it finds out.
    let directory = crate::gateway::StateDir::load_as_owner(&paths, options.overrides)?;
    directory.stores(options.agent.as_ref())?;
    jobs::read(&paths)?;
    let taken =
        || Error::try_later(format!("another sessionwarden daemon is already looking after {}", paths.state.display()));
    let _only_daemon = lock::take_for_daemon(&paths, run_by, &control)?.ok_or_else(taken)?;
    queue.create()?;

    let wakeups = Arc::new(Wakeups::default());
    let on_arrival = Arc::clone(&wakeups);
    let mut watcher = Watcher::new(queue, move || on_arrival.wake(JobName::SpoolIngest))
        .inspect_err(|error| tracing::warn!("cannot watch the spool, so messages wait for the periodic scan: {error}"))
        .ok();
    scheduler::runtime()?.block_on(async {
        tokio::spawn(scheduler::signals(Arc::clone(&control), Arc::clone(&wakeups))?);
        let mut ticks = Ticks::start(Arc::clone(&wakeups)).await?;
        let runner = Runner::new(options, Arc::clone(&control));
        metrics::start(destinations.or_configured(&directory.worker), &runner, &health).await?;
        // Beside a gateway a message takes a whole turn, which no other job should wait for.
        let first: &[_] = if directory.gateway.running { &[JobName::LegacyImport] } else { &[JobName::LegacyImport, JobName::SpoolIngest] };
        tokio::spawn(watch_settings(runner.clone(), Arc::clone(&health)));
        let abilities = builds::watch(runner.clone(), Arc::clone(&wakeups))?;
        alerts::watch(runner.clone(), abilities, budgets::watch(runner.clone())?)?;
        operations::watch(runner.clone(), Arc::clone(&wakeups))?;
        let jobs = Jobs::new(runner, Arc::clone(&wakeups), Mode::Scheduled);
        let mut dispatcher = tokio::spawn(Dispatcher::new(jobs, Arc::clone(&health), first.to_vec()).run());
        let mut upkeep = tokio::time::interval(UPKEEP);
        upkeep.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        tracing::info!(state = %printable(&paths.state.to_string_lossy()), rules = %directory.settings.rules, "started; {}", directory.rules_reason);
        drop(directory);
        notify_systemd(NotifyState::Ready);
        let (mut watch_failed, mut was_stuck) = (false, false);
        loop {
            tokio::select! {
                ended = &mut dispatcher => {
                    notify_systemd(NotifyState::Stopping);
                    tracing::info!("stopped");
                    control.stop();
                    return ended.map_err(Error::failed)?;
                }
                _ = upkeep.tick() => {}
            }
            if !control.is_stopping() && crate::ops::uninstall::is_waiting_for_daemon(&paths) {
                tracing::info!("ending, because of `sessionwarden uninstall`");
                control.stop();
                wakeups.wake_all();
            }
            match watcher.as_mut().map(Watcher::refresh) {
                Some(Ok(true)) => wakeups.wake(JobName::SpoolIngest),
                Some(Err(error)) if !std::mem::replace(&mut watch_failed, true) => {
                    tracing::warn!("cannot watch the spool, so messages wait for the periodic scan: {error}");
                }
                _ => {}
            }
            // Each job reports a bad job file; until it is mended the old schedule goes on waking them.
            if let Err(error) = ticks.follow(jobs::read(&paths).ok()).await {
                control.stop();
                return Err(error);
            }
            let stuck = health.stuck();
            match &stuck {
                None => notify_systemd(NotifyState::Watchdog),
                Some(what) if !was_stuck => tracing::error!("{what}"),
                Some(_) => {}
            }
            was_stuck = stuck.is_some();
        }
    })
}

/// Each job reads the configs when it starts. While a long one runs, no other may start for minutes.
async fn watch_settings(runner: Runner, health: Arc<Health>) {
    let mut was_bad = false;
    loop {
        tokio::time::sleep(UPKEEP).await;
        if !health.has_run_older_than(UPKEEP) {
            continue;
        }
        let (version, its_runner) = (runner.control.settings_version(), runner.clone());
        let is_bad = super::blocking(move || its_runner.directory()).await.is_err();
        if runner.control.settings_version() != version && !(is_bad && was_bad) {
            tracing::info!("the settings have changed, so the jobs in hand end early");
        }
        was_bad = is_bad;
    }
}

fn notify_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot reach systemd: {error}");
    }
}
