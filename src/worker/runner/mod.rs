//! Sets the stage for a job or command: fresh configs, the pass lock, the journal, and recovery.

mod lookout;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lookout::Lookout;

use super::lock;
use crate::apply::{self, Control, Env, Link};
use crate::base::text::printable;
use crate::base::{Clock, Error, Result};
use crate::config::Paths;
use crate::config::jobs::{JobConfig, JobName};
use crate::jobs::{self, Memory, Pass, Report};
use crate::journal::Journal;
use crate::owner::{Overrides, Site};
use crate::policy::Worded;
use crate::store::Stores;

/// How long a command waits for the daemon, or another command, to finish what it is doing.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Options {
    pub paths: Paths,
    pub overrides: Overrides,
    /// Only this agent's store.
    pub agent: Option<String>,
    pub clock: Clock,
}

pub struct Runner {
    pub options: Options,
    pub control: Arc<Control>,
    pub(super) jobs: RefCell<Vec<JobConfig>>,
    stores: Stores,
    link: Link,
    memory: Memory,
    /// Starts with the first work that may change something.
    lookout: OnceCell<Lookout>,
    /// With its inode, to notice when the operator replaces it.
    journal: RefCell<Option<(u64, Rc<Journal>)>>,
    pass_lock: RefCell<Weak<File>>,
    last_site: RefCell<Option<Rc<Site>>>,
    /// What each job last had to complain of, so that the log says it once.
    last_trouble: RefCell<HashMap<JobName, Vec<String>>>,
    /// Whether each run logs its result. A command prints its own.
    pub(super) logs_results: Cell<bool>,
}

impl Runner {
    pub fn new(options: Options, control: Arc<Control>) -> Self {
        Self {
            options,
            control,
            jobs: RefCell::default(),
            stores: Stores::default(),
            link: Link::default(),
            memory: Memory::default(),
            lookout: OnceCell::new(),
            journal: RefCell::default(),
            pass_lock: RefCell::default(),
            last_site: RefCell::default(),
            last_trouble: RefCell::default(),
            logs_results: Cell::new(false),
        }
    }

    /// Reads the configs anew, and looks for the gateway.
    pub fn site(&self) -> Result<Rc<Site>> {
        self.adopt(Site::load(&self.options.paths, self.options.overrides)?)
    }

    /// As [`Self::site`], for work that is going to change something.
    pub fn own_site(&self) -> Result<Rc<Site>> {
        self.adopt(Site::load_as_owner(&self.options.paths, self.options.overrides)?)
    }

    fn adopt(&self, site: Site) -> Result<Rc<Site>> {
        let site = Rc::new(site);
        let mut last = self.last_site.borrow_mut();
        if let Some(last) = last
            .as_ref()
            .filter(|last| last.fingerprint != site.fingerprint || last.config.exists != site.config.exists)
        {
            // An editor or a failed mount can take a file away, and the defaults may be far harsher than it was.
            let vanished = [
                (last.config.exists && !site.config.exists, site.paths.config.clone()),
                (last.has_worker_config && !site.has_worker_config, site.paths.worker_config()),
            ];
            if let Some((_, path)) = vanished.iter().find(|(gone, _)| *gone) {
                return Err(Error::usage(format!(
                    "{} is gone; put it back, or restart the worker to use the defaults",
                    path.display()
                )));
            }
            self.memory.forget();
            tracing::info!(rules = %site.settings.rules, gateway_running = site.gateway.running, "the configuration or the gateway has changed");
        }
        *last = Some(Rc::clone(&site));
        Ok(site)
    }

    pub fn load_jobs(&self) -> Result<Vec<JobConfig>> {
        let jobs = crate::config::jobs::read(&self.options.paths)?;
        self.jobs.replace(jobs.clone());
        Ok(jobs)
    }

    /// Holds the pass lock for as long as the result lives, and gives the site as it is under that lock.
    pub fn lock(&self) -> Result<(Rc<File>, Rc<Site>)> {
        let site = self.own_site()?;
        if let Some(held) = self.pass_lock.borrow().upgrade() {
            return Ok((held, site));
        }
        let (held, site) = match lock::take(&site.paths, lock::PASS, Duration::ZERO)? {
            Some(held) => (held, site),
            None => {
                let busy =
                    || Error::try_later("another sessionwarden pass is changing this directory; try again shortly");
                (lock::take(&site.paths, lock::PASS, LOCK_PATIENCE)?.ok_or_else(busy)?, self.own_site()?)
            }
        };
        let held = Rc::new(held);
        self.pass_lock.replace(Rc::downgrade(&held));
        Ok((held, site))
    }

    fn journal(&self) -> Result<Rc<Journal>> {
        let path = self.options.paths.journal();
        let inode = || path.metadata().map_or(0, |file| file.ino());
        let kept = self.journal.take().filter(|(known, _)| *known == inode());
        let journal = kept.map_or_else(|| Journal::open(&path).map(Rc::new), |(_, journal)| Ok(journal))?;
        self.journal.replace(Some((inode(), Rc::clone(&journal))));
        Ok(journal)
    }

    fn env<'a>(&'a self, site: &'a Site, journal: &'a Journal, job: &'a str, budget: Option<Duration>) -> Env<'a> {
        let deadline = budget.and_then(|budget| Instant::now().checked_add(budget));
        Env {
            site,
            journal,
            stores: &self.stores,
            link: &self.link,
            clock: &self.options.clock,
            control: &self.control,
            job,
            deadline,
        }
    }

    fn enabled(&self, name: JobName) -> Option<JobConfig> {
        self.jobs.borrow().iter().find(|job| job.name == name && job.enabled).cloned()
    }

    fn pass<'a>(&'a self, env: Env<'a>, dry_run: bool, between_batches: &'a dyn Fn()) -> Pass<'a> {
        let may_retain = self.enabled(JobName::Retention).is_some();
        Pass { env, dry_run, agent: self.options.agent.as_deref(), may_retain, memory: &self.memory, between_batches }
    }

    /// For work that creates and changes nothing.
    pub fn read<T>(&self, name: &str, work: impl FnOnce(Pass) -> Result<T>) -> Result<T> {
        let site = self.site()?;
        let journal = Journal::open_for_reading(&site.paths.journal())?;
        let link = Link::for_reading();
        work(self.pass(Env { link: &link, ..self.env(&site, &journal, name, None) }, true, &|| {}))
    }

    /// For work that may change something.
    pub fn change<T>(&self, name: &str, budget: Option<Duration>, work: impl FnOnce(Pass) -> Result<T>) -> Result<T> {
        let (_held, site) = self.lock()?;
        let journal = self.journal()?;
        let env = self.env(&site, &journal, name, budget);
        let deliver_waiting = || self.deliver_waiting(&site, &journal);
        let lookout = self.lookout.get_or_init(|| Lookout::start(&site, &self.options.clock));
        let prepare = || {
            lookout.record(&site, &journal)?;
            apply::recover(env, name != JobName::SpoolIngest.word())
        };
        let result = prepare().and_then(|()| work(self.pass(env, false, &deliver_waiting)));
        if let Err(error) = lookout.record(&site, &journal) {
            tracing::warn!("cannot record when the gateway was last seen: {}", printable(&error.to_string()));
        }
        self.link.close();
        self.control.set_outdated(false);
        if result.is_err() {
            self.release_files();
        }
        result
    }

    /// Between two batches of a long job. If the settings have changed, that job ends and the spool gets a fresh run.
    fn deliver_waiting(&self, site: &Site, journal: &Journal) {
        if !self.control.is_woken(JobName::SpoolIngest) {
            return;
        } else if !Site::load(&site.paths, self.options.overrides).is_ok_and(|now| now.fingerprint == site.fingerprint)
        {
            return self.control.set_outdated(true);
        }
        self.control.take(JobName::SpoolIngest);
        if let Some(ingest) = self.enabled(JobName::SpoolIngest) {
            let env = self.env(site, journal, ingest.name.word(), Some(ingest.budget));
            let report = self.perform(ingest.name, Pass { may_retain: false, ..self.pass(env, false, &|| {}) });
            self.log(ingest.name, &report);
        }
    }

    /// `read` for a dry run, else `change`.
    pub fn run<T>(&self, name: &str, dry_run: bool, work: impl FnOnce(Pass) -> Result<T>) -> Result<T> {
        if dry_run { self.read(name, work) } else { self.change(name, None, work) }
    }

    /// An error means that the job could not start.
    pub fn run_job(&self, job: &JobConfig, dry_run: bool) -> Result<Report> {
        let work = |pass: Pass| {
            if let Some(agent) = pass.agent.filter(|_| job.name != JobName::SpoolIngest) {
                pass.env.site.stores(Some(agent))?;
            }
            Ok(self.perform(job.name, pass))
        };
        if dry_run { self.read(job.name.word(), work) } else { self.change(job.name.word(), Some(job.budget), work) }
    }

    fn perform(&self, job: JobName, pass: Pass) -> Report {
        let (env, started, mut report) = (pass.env, pass.env.now(), Report::default());
        if let Err(error) = jobs::run(job, pass, &mut report) {
            report.any_success = report.changed;
            report.error(&error);
        }
        if !pass.dry_run
            && let Err(error) = env.journal.record_run(
                job,
                started..env.now(),
                report.outcome(),
                report.problems.is_empty(),
                &report.summary(),
            )
        {
            report.error(&error);
        }
        if !report.problems.is_empty() {
            // Whatever the operator does about it, the next run starts from the files as they then are.
            self.release_files();
        }
        report
    }

    pub(super) fn log(&self, job: JobName, report: &Report) {
        if !self.logs_results.get() {
            return;
        }
        if report.changed {
            tracing::info!(%job, "{}", report.tally());
        }
        let mut last = self.last_trouble.borrow_mut();
        let before = last.remove(&job).unwrap_or_default();
        let is_new = |text: &&String| !before.contains(text);
        report.problems.iter().filter(is_new).for_each(|problem| tracing::error!(%job, "{}", printable(problem)));
        report.waiting.iter().filter(is_new).for_each(|reason| tracing::warn!(%job, "waiting: {}", printable(reason)));
        report.notes.iter().filter(is_new).for_each(|note| tracing::info!(%job, "{}", printable(note)));
        last.insert(job, report.problems.iter().chain(&report.waiting).chain(&report.notes).cloned().collect());
    }

    pub(super) fn close_stores(&self) {
        self.stores.close_all();
    }

    fn release_files(&self) {
        self.close_stores();
        self.journal.take();
    }
}
