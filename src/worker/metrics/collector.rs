//! Gathers the figures. Every label is one of a few fixed words: never a key, a peer, an agent or a path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use strum::VariantArray;

use super::exposition::{Exposition, sample};
use super::gateway_probe::GatewayProbe;
use super::session_counts::{Class, SessionCounter};
use super::spend::SpendCounter;
use crate::base::{Result, sqlite};
use crate::config::jobs::{self, JobName};
use crate::config::{Paths, StorePaths};
use crate::jobs::Pass;
use crate::journal::{JobRun, Journal, Work};
use crate::model::key::Kind;
use crate::model::{Span, Timestamp, Worded};
use crate::ops::Runner;
use crate::policy::live::Plugin;
use crate::spool::Queue;

pub struct Collector {
    /// For its meter, which the daemon's alerts and budgets share.
    runner: Runner,
    spend: SpendCounter,
    sessions: SessionCounter,
    gateway_probe: GatewayProbe,
}

fn seconds(span: Span) -> f64 {
    span.millis() as f64 / 1000.0
}

fn epoch_seconds(at: Timestamp) -> f64 {
    seconds(at - Timestamp::EPOCH)
}

fn bytes(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

impl Collector {
    pub fn new(runner: Runner) -> Self {
        Self {
            runner,
            spend: SpendCounter::default(),
            sessions: SessionCounter::default(),
            gateway_probe: GatewayProbe::default(),
        }
    }

    /// A part that cannot be read is left out and makes `ready` 0, so a bad config hides no spool backlog.
    /// `refusing` says that jobs cannot start.
    pub fn collect(&mut self, refusing: bool) -> String {
        let (paths, now) = (self.runner.options.paths.clone(), self.runner.options.clock.now());
        let mut out = Exposition::default();
        let parts = [
            job_switches(&mut out, &paths),
            journal(&mut out, &paths, now),
            spool(&mut out, &paths, now),
            Runner::new(self.runner.options.clone(), Arc::default()).read("metrics", |pass| {
                self.gateway(&mut out, pass);
                let metered = self.runner.meter().lock().refresh(pass, now);
                self.stores(&mut out, pass)?;
                metered.and_then(|()| self.spend.report(&mut out, &self.runner, pass))
            }),
        ];
        let ready = !refusing && parts.iter().all(Result::is_ok);
        out.gauge("ready", "1 if jobs can start: the configs, the journal and the spool can be used.", ready.into());
        out.gauge("collected_timestamp_seconds", "When these figures were gathered.", epoch_seconds(now));
        out.gauges("build_info", "The worker's version.", [sample([("version", env!("CARGO_PKG_VERSION"))], 1.0)]);
        out.into_text()
    }

    fn gateway(&mut self, out: &mut Exposition, pass: Pass) {
        let running = pass.env.directory.gateway.running;
        out.gauge("gateway_running", "1 if a gateway is running on the state directory.", running.into());
        let plugin = self.gateway_probe.check(pass.env.directory, self.runner.options.overrides);
        out.gauge("gateway_reachable", "1 if it also accepts the worker's login.", plugin.is_some().into());
        let current = plugin.filter(|_| pass.env.directory.settings.live.need_plugin()).map(Plugin::state);
        let states = Plugin::STATES.map(|state| sample([("state", state)], (current == Some(state)).into()));
        out.gauges("plugin", "1 for the state of the plugin in the running gateway, if the worker needs it.", states);
    }

    fn stores(&mut self, out: &mut Exposition, pass: Pass) -> Result<()> {
        let stores = pass.env.directory.stores(pass.agent)?;
        let counts = self.sessions.count(pass.env, &stores, self.runner.meter());
        let sessions = Kind::VARIANTS.iter().flat_map(|&kind| {
            [("active", false), ("archived", true)].map(|(state, is_archived)| {
                let number = counts.by_class.get(&Class { kind, is_archived }).copied().unwrap_or(0);
                sample([("kind", kind.word()), ("state", state)], number as f64)
            })
        });
        out.gauges("sessions", "Sessions in all stores.", sessions);
        let findings = counts.findings.0.iter().map(|(check, count)| sample([("check", check.word())], *count as f64));
        out.gauges("health_findings", "Sessions that `sessionwarden health` finds, by check.", findings);
        out.gauge("stores", "Agent stores.", stores.len() as f64);
        out.gauge(
            "stores_unreadable",
            "Agent stores whose sessions could not be read.",
            counts.unreadable_stores as f64,
        );
        // Agents may share a file.
        let total = |file: fn(&StorePaths) -> PathBuf| {
            stores.iter().map(file).collect::<BTreeSet<_>>().iter().map(|file| bytes(file)).sum::<u64>()
        };
        let sizes = [
            ("database", total(|store| store.database.clone())),
            ("wal", total(|store| sqlite::wal_of(&store.database))),
            ("legacy-index", total(|store| store.index.clone())),
            ("journal", bytes(&self.runner.options.paths.journal())),
        ];
        let sizes = sizes.map(|(file, size)| sample([("file", file)], size as f64));
        out.gauges("store_bytes", "The size of the stores' files and of the journal.", sizes);
        Ok(())
    }
}

/// Prometheus keeps the label `job` for the scrape.
const JOB_LABEL: &str = "job_name";

fn job_switches(out: &mut Exposition, paths: &Paths) -> Result<()> {
    let jobs = jobs::read(paths)?;
    let switches = jobs.iter().map(|job| sample([(JOB_LABEL, job.name.word())], job.enabled.into()));
    out.gauges("job_enabled", "1 if the job is enabled.", switches);
    Ok(())
}

fn journal(out: &mut Exposition, paths: &Paths, now: Timestamp) -> Result<()> {
    let journal = Journal::open_for_reading(&paths.journal())?;
    let runs: Vec<_> = JobName::VARIANTS.iter().map(|&job| Ok((job, journal.last_run(job)?))).collect::<Result<_>>()?;
    let by_job = |figure: fn(&JobRun) -> f64| {
        runs.iter().map(move |(job, run)| sample([(JOB_LABEL, job.word())], run.as_ref().map_or(0.0, figure)))
    };
    out.counters("job_runs", "Runs of the job.", by_job(|run| run.runs as f64));
    out.counters("job_failures", "Runs in which any part hit a fault.", by_job(|run| run.failures as f64));
    out.gauges("job_last_duration_seconds", "How long the latest run took.", by_job(|run| seconds(run.duration_ms)));
    out.gauges(
        "job_last_success_timestamp_seconds",
        "When a run last ended with no fault and no work left waiting; 0 if none has.",
        by_job(|run| run.last_success_at.map_or(0.0, epoch_seconds)),
    );
    let tallies = journal.tallies()?;
    let actions =
        tallies.iter().map(|tally| sample([("action", &tally.action), ("reason", &tally.cause)], tally.count as f64));
    out.counters("actions", "Changes made, by what was done and why.", actions);
    let open = journal.open_operations()?;
    let of_kind = |kind| sample([("kind", kind)], open.iter().filter(|it| it.work.kind() == kind).count() as f64);
    out.gauges("operations_open", "Erasures and moves that have begun and are not finished.", Work::KINDS.map(of_kind));
    let age = open.iter().map(|operation| now - operation.asked_at).fold(Span::ZERO, Span::max);
    out.gauge("operations_oldest_age_seconds", "The age of the oldest of them; 0 if none is open.", seconds(age));
    let waiting = journal.count_waiting_operations()?;
    out.gauge(
        "erasures_waiting",
        "Sessions that a rule has deleted, and whose erasure is still to come.",
        waiting.into(),
    );
    Ok(())
}

fn spool(out: &mut Exposition, paths: &Paths, now: Timestamp) -> Result<()> {
    let queue = Queue::at(paths);
    let (waiting, oldest) = queue.depth()?;
    let age = oldest.map_or(Span::ZERO, |at| (now - at).max(Span::ZERO));
    out.gauge("spool_files", "Files waiting in the spool.", waiting as f64);
    out.gauge("spool_oldest_age_seconds", "The age of the oldest waiting file; 0 if none waits.", seconds(age));
    let set_aside = queue.count_set_aside()?;
    out.gauge("spool_set_aside_files", "Files set aside in spool/failed.", set_aside.files as f64);
    out.gauge("spool_failed_turns", "Messages set aside because their turn failed.", set_aside.failed_turns as f64);
    Ok(())
}
