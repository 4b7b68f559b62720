//! Sets up a job or command: fresh configs, the locks, the journal, and recovery.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::last_seen::LastSeen;
use super::meter::Meter;
use super::routing_changes;
use crate::apply::lock::{self, Lock, Sharing};
use crate::apply::{self, Control, DryRun, Env};
use crate::base::text::printable;
use crate::base::{Clock, Error, Result};
use crate::config::Paths;
use crate::config::jobs::{JobConfig, JobName};
use crate::gateway::Link;
use crate::gateway::{Overrides, StateDir};
use crate::jobs::{Memory, Pass};
use crate::journal::Journal;
use crate::model::AgentId;
use crate::model::Worded;
use crate::store::Stores;

#[derive(Clone, Debug)]
pub struct Options {
    pub paths: Paths,
    pub overrides: Overrides,
    /// Only this agent's store.
    pub agent: Option<AgentId>,
    pub clock: Clock,
}

/// One process's hold on a state directory. Its clones share their connections.
#[derive(Clone)]
pub struct Runner {
    pub options: Options,
    pub control: Arc<Control>,
    shared: Arc<Shared>,
    logs_new_settings: bool,
}

#[derive(Default)]
struct Shared {
    stores: Stores,
    link: Link,
    memory: Memory,
    meter: Mutex<Meter>,
    /// Starts with the first work that may change something.
    last_seen: OnceLock<LastSeen>,
    journal: Mutex<Option<OpenJournal>>,
    last_directory: Mutex<Option<Arc<StateDir>>>,
    /// How many runs may be using `link`.
    changing: AtomicUsize,
}

struct OpenJournal {
    /// To notice when the operator replaces the file.
    inode: u64,
    journal: Arc<Journal>,
}

/// How a job or command runs.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    /// The jobs whose work it does. It holds their locks.
    pub jobs: &'a [JobName],
    pub budget: Option<Duration>,
    /// The daemon runs it. It gives way to a command that waits for one of its locks.
    pub is_scheduled: bool,
    /// The operator typed it, to change something or to see what that would do.
    pub is_command: bool,
    /// An ingest may start retention.
    pub may_retain: bool,
}

/// One job or command, from its start to its end. Threads may share it.
pub struct Run {
    runner: Runner,
    name: String,
    directory: Arc<StateDir>,
    settings_version: u64,
    journal: Arc<Journal>,
    /// Set if it only reads.
    reading: Option<Reading>,
    deadline: Option<Instant>,
    locks: Vec<Lock>,
    is_scheduled: bool,
    is_command: bool,
    may_retain: bool,
}

/// What a run that only reads keeps apart from those that change something.
struct Reading {
    /// It pairs nothing with the gateway.
    link: Link,
    dry_run: Arc<DryRun>,
    memory: Memory,
}

impl Run {
    pub fn pass(&self) -> Pass<'_> {
        let Runner { options, control, shared, .. } = &self.runner;
        let env = Env {
            directory: &self.directory,
            journal: &self.journal,
            stores: &shared.stores,
            link: self.reading.as_ref().map_or(&shared.link, |reading| &reading.link),
            clock: &options.clock,
            control,
            job: &self.name,
            deadline: self.deadline,
            settings_version: self.settings_version,
            yielding_locks: if self.is_scheduled { &self.locks } else { &[] },
            is_command: self.is_command,
            operation: None,
            lookups: None,
            dry_run: self.reading.as_ref().map(|reading| &*reading.dry_run),
        };
        Pass {
            env,
            agent: options.agent.as_ref(),
            may_retain: self.may_retain,
            memory: self.reading.as_ref().map_or(&shared.memory, |reading| &reading.memory),
            is_scheduled: self.is_scheduled,
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let shared = &self.runner.shared;
        if self.reading.is_some() {
            return;
        }
        if let Some(Err(error)) =
            shared.last_seen.get().map(|last_seen| last_seen.record(&self.directory, &self.journal))
        {
            tracing::warn!("cannot record when the gateway was last seen: {}", printable(&error.to_string()));
        }
        if shared.changing.fetch_sub(1, Ordering::SeqCst) == 1 {
            shared.link.close();
        }
    }
}

/// Two of these at once would do the same work twice. The others check each session at the moment of change.
fn sharing(job: JobName) -> Sharing {
    match job {
        JobName::LegacyImport | JobName::SpoolIngest | JobName::Reclaim => Sharing::Exclusive,
        _ => Sharing::Shared,
    }
}

impl Runner {
    pub fn new(options: Options, control: Arc<Control>) -> Self {
        Self { options, control, shared: Arc::default(), logs_new_settings: true }
    }

    /// For a command that changes the settings itself, and says so in its own words.
    pub(crate) fn for_changing_settings(&self) -> Self {
        Self { logs_new_settings: false, ..self.clone() }
    }

    /// Whether a second run of the job has to wait for the first.
    pub(crate) fn runs_alone(job: JobName) -> bool {
        sharing(job) == Sharing::Exclusive
    }

    /// Reads the configs anew, and looks for the gateway.
    pub(crate) fn directory(&self) -> Result<Arc<StateDir>> {
        self.load(StateDir::load).map(|(directory, _)| directory)
    }

    /// As the latest job or command found it.
    pub(crate) fn last_directory(&self) -> Option<Arc<StateDir>> {
        self.shared.last_directory.lock().clone()
    }

    /// As [`Self::directory`], for work that is going to change something.
    pub(crate) fn own_directory(&self) -> Result<Arc<StateDir>> {
        self.load(StateDir::load_as_owner).map(|(directory, _)| directory)
    }

    /// With the version of its settings. If they have changed or gone bad, work in hand ends.
    fn load(&self, read: fn(&Paths, Overrides) -> Result<StateDir>) -> Result<(Arc<StateDir>, u64)> {
        let mut last = self.shared.last_directory.lock();
        let mut directory =
            read(&self.options.paths, self.options.overrides).inspect_err(|_| self.control.note_new_settings())?;
        if let Some(last) = &*last
            && (last.fingerprint != directory.fingerprint || last.config.exists != directory.config.exists)
        {
            self.control.note_new_settings();
            require_same_files(last, &directory)?;
            self.shared.memory.forget();
            if self.logs_new_settings {
                tracing::info!(rules = %directory.settings.rules, gateway_running = directory.gateway.running, "the configuration or the gateway has changed");
            }
        }
        // With 1,000 agents it takes a MiB, and every job may be running.
        if let Some(last) = last.as_ref().filter(|last| last.config == directory.config) {
            directory.config = Arc::clone(&last.config);
        }
        Ok((Arc::clone(last.insert(Arc::new(directory))), self.control.settings_version()))
    }

    pub(crate) fn load_jobs(&self) -> Result<Vec<JobConfig>> {
        crate::config::jobs::read(&self.options.paths)
    }

    fn lock(&self, name: &str, sharing: Sharing) -> Result<Lock> {
        let busy = || Error::try_later(format!("another sessionwarden is busy with {name}; try again shortly"));
        Lock::take(&self.options.paths, name, sharing, lock::PATIENCE, &self.control)?.ok_or_else(busy)
    }

    /// Whoever asks it refreshes it first.
    pub(crate) fn meter(&self) -> &Mutex<Meter> {
        &self.shared.meter
    }

    pub(crate) fn journal(&self) -> Result<Arc<Journal>> {
        let path = self.options.paths.journal();
        let inode = || path.metadata().map_or(0, |file| file.ino());
        let mut open = self.shared.journal.lock();
        if let Some(open) = open.as_ref().filter(|open| open.inode == inode()) {
            return Ok(Arc::clone(&open.journal));
        }
        *open = None;
        // Two processes must not both set up a new file.
        let _held = self.lock("journal", Sharing::Exclusive)?;
        let journal = Arc::new(Journal::open(&path)?);
        *open = Some(OpenJournal { inode: inode(), journal: Arc::clone(&journal) });
        Ok(journal)
    }

    /// It creates nothing, and costs one query where the journal is open already.
    pub(crate) fn has_open_operations(&self) -> Result<bool> {
        let open = self.shared.journal.lock().as_ref().map(|open| Arc::clone(&open.journal));
        let journal = match open {
            Some(journal) => journal,
            None => Arc::new(Journal::open_for_reading(&self.options.paths.journal())?),
        };
        Ok(!journal.open_operations()?.is_empty())
    }

    fn run_on(
        &self,
        name: &str,
        terms: Terms,
        directory: Arc<StateDir>,
        settings_version: u64,
        journal: Arc<Journal>,
    ) -> Run {
        Run {
            runner: self.clone(),
            name: name.to_owned(),
            directory,
            settings_version,
            journal,
            reading: None,
            deadline: None,
            locks: Vec::new(),
            is_scheduled: terms.is_scheduled,
            is_command: terms.is_command,
            may_retain: terms.may_retain,
        }
    }

    /// For work that creates and changes nothing. What it would change is added to `dry_run`.
    pub(crate) fn begin_reading(&self, name: &str, terms: Terms, dry_run: Arc<DryRun>) -> Result<Run> {
        let (directory, version) = self.load(StateDir::load)?;
        let journal = Arc::new(Journal::open_for_reading(&directory.paths.journal())?);
        let mut run = self.run_on(name, terms, directory, version, journal);
        run.reading = Some(Reading { link: Link::for_reading(), dry_run, memory: Memory::default() });
        Ok(run)
    }

    /// For work that may change something.
    pub(crate) fn begin_changing(&self, name: &str, terms: Terms) -> Result<Run> {
        let (mut directory, mut version) = self.load(StateDir::load_as_owner)?;
        let asked_at = Instant::now();
        let locks = terms.jobs.iter().map(|&job| self.lock(job.word(), sharing(job))).collect::<Result<_>>()?;
        if asked_at.elapsed() > Duration::from_millis(20) {
            // Whoever held a lock may have changed the directory.
            (directory, version) = self.load(StateDir::load_as_owner)?;
        }
        let journal = self.journal()?;
        self.shared.changing.fetch_add(1, Ordering::SeqCst);
        let mut run = self.run_on(name, terms, directory, version, journal);
        run.locks = locks;
        run.deadline = terms.budget.and_then(|budget| Instant::now().checked_add(budget));
        let last_seen = self.shared.last_seen.get_or_init(|| LastSeen::start(&run.directory, &self.options.clock));
        let prepared = last_seen
            .record(&run.directory, &run.journal)
            .and_then(|()| routing_changes::record(run.pass().env))
            .and_then(|()| apply::recover(run.pass().env));
        prepared.inspect_err(|_| self.release_files())?;
        Ok(run)
    }

    pub(crate) fn read<T>(&self, name: &str, work: impl FnOnce(Pass) -> Result<T>) -> Result<T> {
        work(self.begin_reading(name, Terms::default(), Arc::default())?.pass())
    }

    /// For a command that does the work of `jobs`, if of any.
    pub(crate) fn change<T>(&self, name: &str, jobs: &[JobName], work: impl FnOnce(Pass) -> Result<T>) -> Result<T> {
        let run = self.begin_changing(name, Terms { jobs, is_command: true, ..Terms::default() })?;
        if jobs.contains(&JobName::Retention) {
            apply::resume_purges(run.pass().env)?;
        }
        work(run.pass())
    }

    /// As `change`, or its dry run.
    pub(crate) fn run<T>(
        &self,
        name: &str,
        dry_run: bool,
        jobs: &[JobName],
        work: impl FnOnce(Pass) -> Result<T>,
    ) -> Result<T> {
        if !dry_run {
            return self.change(name, jobs, work);
        }
        work(self.begin_reading(name, Terms { is_command: true, ..Terms::default() }, Arc::default())?.pass())
    }

    /// The next job asks the plugin afresh, and looks at every store again.
    pub(crate) fn note_new_abilities(&self) {
        self.shared.link.close();
        self.shared.memory.forget();
    }

    pub(crate) fn close_stores(&self) {
        self.shared.stores.close_all();
    }

    /// After a fault. Whatever the operator does about it, the next run starts from the files as they then are.
    pub(crate) fn release_files(&self) {
        self.close_stores();
        self.shared.journal.lock().take();
    }
}

/// An editor or a failed mount can take a file away, and the defaults may be far harsher than it was.
fn require_same_files(last: &StateDir, directory: &StateDir) -> Result<()> {
    let gone = if last.config.exists && !directory.config.exists {
        directory.paths.config.clone()
    } else if last.has_worker_config && !directory.has_worker_config {
        directory.paths.worker_config()
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("{} is gone; put it back, or restart the worker to use the defaults", gone.display())))
}
