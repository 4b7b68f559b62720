//! The daemon: one thread runs the jobs, one at a time; the main thread keeps the ticks, the watcher and signals.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;

use super::health::Health;
use super::metrics::{self, Outlets};
use super::scheduler::{self, Ticks};
use super::{Options, Runner, lock};
use crate::apply::Control;
use crate::base::text::printable;
use crate::base::{Error, ErrorKind, Result};
use crate::config::jobs::{self, JobConfig, JobName};
use crate::jobs::Report;
use crate::policy::{Millis, Worded};
use crate::spool::{Queue, Watcher};

/// The longest sleep before the wall clock is read again.
const MAX_SLEEP: Duration = Duration::from_secs(60);
/// After this long with nothing to do, the stores are closed.
const LINGER: Duration = Duration::from_secs(2);
/// How often the job files, the spool folder and the clock are checked for a change.
const UPKEEP: Duration = Duration::from_secs(2);
/// Long enough for a command that polls for the pass lock to get it.
const ROOM_FOR_COMMANDS: Duration = Duration::from_millis(100);

/// `stuck_after` is how far a job may overrun its time budget before the daemon counts as unhealthy.
pub fn run_daemon(options: Options, outlets: Outlets, stuck_after: Duration) -> Result<()> {
    let (control, health) = (Arc::new(Control::default()), Arc::new(Health::new(stuck_after)));
    let (paths, queue) = (options.paths.clone(), Queue::at(&options.paths));
    // A config that is wrong from the start ends the process, so that whoever started it finds out.
    let site = crate::owner::Site::load_as_owner(&paths, options.overrides)?;
    site.stores(options.agent.as_deref())?;
    jobs::read(&paths)?;
    let taken =
        || Error::try_later(format!("another sessionwarden daemon is already looking after {}", paths.state.display()));
    let _only_daemon = lock::take(&paths, lock::DAEMON, Duration::from_millis(200))?.ok_or_else(taken)?;
    queue.create()?;

    let on_arrival = Arc::clone(&control);
    let mut watcher = Watcher::new(queue, move || on_arrival.wake(JobName::SpoolIngest))
        .inspect_err(|error| tracing::warn!("cannot watch the spool, so messages wait for the periodic scan: {error}"))
        .ok();
    scheduler::runtime()?.block_on(async {
        tokio::spawn(scheduler::signals(Arc::clone(&control))?);
        let mut ticks = Ticks::start(Arc::clone(&control)).await?;
        metrics::start(outlets.or_configured(&site.worker), &options, &health).await?;
        let (its_control, its_health) = (Arc::clone(&control), Arc::clone(&health));
        let mut runner = tokio::task::spawn_blocking(move || work(&Runner::new(options, its_control), &its_health));
        let mut upkeep = tokio::time::interval(UPKEEP);
        upkeep.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        tracing::info!(state = %printable(&paths.state.to_string_lossy()), rules = %site.settings.rules, "started; {}", site.rules_reason);
        notify_systemd(NotifyState::Ready);
        let (mut watch_failed, mut was_stuck) = (false, false);
        loop {
            tokio::select! {
                ended = &mut runner => {
                    notify_systemd(NotifyState::Stopping);
                    tracing::info!("stopped");
                    return ended.map_err(Error::failed);
                }
                _ = upkeep.tick() => {}
            }
            match watcher.as_mut().map(Watcher::refresh) {
                Some(Ok(true)) => control.wake(JobName::SpoolIngest),
                Some(Err(error)) if !std::mem::replace(&mut watch_failed, true) => {
                    tracing::warn!("cannot watch the spool, so messages wait for the periodic scan: {error}");
                }
                _ => {}
            }
            // The runner reports a bad job file; until it is mended the old schedule goes on waking it.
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

fn notify_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot reach systemd: {error}");
    }
}

/// Runs each woken job in the order of a pass, then sleeps until a tick, a file or the next deadline.
fn work(runner: &Runner, health: &Health) {
    let (control, clock) = (&runner.control, &runner.options.clock);
    let mut deadlines: HashMap<JobName, Millis> = HashMap::new();
    let mut last_refusal = None;
    runner.logs_results.set(true);
    while !control.is_stopping() {
        let until_due =
            deadlines.values().min().map(|due| Duration::from_millis((due - clock.now()).max(0).unsigned_abs()));
        let sleep = until_due.map_or(MAX_SLEEP, |wait| wait.min(MAX_SLEEP));
        health.begin(None, sleep);
        if !control.wait_for(JobName::ALL, sleep.min(LINGER)) && sleep > LINGER {
            runner.close_stores();
            control.wait_for(JobName::ALL, sleep - LINGER);
        }
        let now = clock.now();
        deadlines.extract_if(|_, due| *due <= now).for_each(|(job, _)| control.wake(job));

        for &name in JobName::ALL {
            if control.is_stopping() || !control.take(name) {
                continue;
            }
            control.set_next_due(deadlines.values().min().copied().unwrap_or(Millis::MAX));
            match runner.load_jobs().and_then(|jobs| run_if_enabled(runner, health, &jobs, name)) {
                Ok(None) => {}
                Ok(Some(report)) => {
                    if last_refusal.take().is_some() {
                        health.set_refusing(false);
                        tracing::info!("working again");
                        scheduler::wake_all(control);
                    }
                    runner.log(name, &report);
                    deadlines.remove(&name);
                    deadlines.extend(next_run(name, &report, control).map(|due| (name, due)));
                }
                Err(error) if last_refusal.as_ref() == Some(&error) => {}
                Err(error) => {
                    tracing::error!("changing nothing until this is mended: {}", printable(&error.to_string()));
                    // Waiting for a command that holds the pass lock is part of working.
                    health.set_refusing(error.kind != ErrorKind::TryLater);
                    last_refusal = Some(error);
                }
            }
        }
        // A long shrink has given way and woken itself.
        if control.is_woken(JobName::Reclaim) {
            control.wait_for(&[JobName::SpoolIngest], ROOM_FOR_COMMANDS);
        }
    }
}

fn run_if_enabled(runner: &Runner, health: &Health, jobs: &[JobConfig], name: JobName) -> Result<Option<Report>> {
    let Some(job) = jobs.iter().find(|job| job.name == name && job.enabled) else { return Ok(None) };
    // A delivery that starts between a job's last two batches has a budget of its own.
    let budgets = jobs.iter().filter(|job| [name, JobName::SpoolIngest].contains(&job.name)).map(|job| job.budget);
    health.begin(Some(name), budgets.fold(Duration::ZERO, Duration::saturating_add));
    runner.run_job(job, false).map(Some)
}

/// Retention and reclaim keep to their schedules, so that they work in batches. The others go by their deadlines.
fn next_run(name: JobName, report: &Report, control: &Control) -> Option<Millis> {
    let prompt = matches!(name, JobName::SpoolIngest | JobName::DailyReset | JobName::IdleSweep);
    if report.unfinished && (prompt || name == JobName::LegacyImport) && report.changed {
        control.wake(name);
    }
    if name == JobName::LegacyImport && report.changed {
        control.wake(JobName::SpoolIngest);
    }
    report.next_due.filter(|_| prompt)
}
