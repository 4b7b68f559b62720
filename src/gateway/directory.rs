//! A state directory as one job or command finds it: its configs, its gateway, and its stores.

use std::sync::{Arc, OnceLock};

use super::filesystem::unsafe_for_wal;
use super::user::{require_gateways_user, require_owner_of};
use super::{Gateway, Ties};
use crate::base::{Error, Fault, Result, sqlite};
use crate::config::{self, Document, Layout, Offline, Paths, StorePaths, WorkerConfig};
use crate::model::AgentId;
use crate::policy::{Release, RuleSet, Settings};
use crate::store::{Format, IN_POSTGRES, Reader, Shape, Stores, archive_files};

pub struct StateDir {
    pub paths: Paths,
    /// `openclaw.json`.
    pub config: Arc<Document>,
    pub worker: WorkerConfig,
    pub settings: Settings,
    /// Why `settings.rules` is in force.
    pub rules_reason: String,
    pub layout: Layout,
    pub gateway: Gateway,
    pub fingerprint: Fingerprint,
    pub has_worker_config: bool,
    ties: OnceLock<Result<Ties>>,
}

/// Changes when either config, or what we know of the gateway, does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    gateway_config: u64,
    worker_config: u64,
    release: Option<Release>,
    running: bool,
    file_backed: bool,
}

/// What the command line says in place of the worker's config.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    pub rules: Option<RuleSet>,
    pub offline: Option<Offline>,
}

/// How a store may be changed at this moment.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Direct,
    Live,
    /// Neither, for this reason.
    Wait(String),
}

impl StateDir {
    pub fn load(paths: &Paths, overrides: Overrides) -> Result<Self> {
        let loaded = Self::read(paths, overrides);
        // Being the wrong user is the likelier cause of an unreadable file, and the more useful thing to say.
        if loaded.as_ref().is_err_and(|error| error.fault == Fault::NoAccess) {
            require_owner_of(&paths.shared_database())?;
            require_owner_of(&paths.config)?;
        }
        loaded
    }

    /// Nothing may be changed or created, the worker's own files included, until this has succeeded.
    pub fn load_as_owner(paths: &Paths, overrides: Overrides) -> Result<Self> {
        require_gateways_user(paths)?;
        require_owner_of(&paths.journal())?;
        let directory = Self::load(paths, overrides)?;
        for store in directory.each_store(None)? {
            require_owner_of(&store.database)?;
            require_owner_of(&store.index)?;
        }
        Ok(directory)
    }

    fn read(paths: &Paths, overrides: Overrides) -> Result<Self> {
        let config = Document::gateway(paths)?;
        let worker_file = Document::load(&paths.worker_config())?;
        let mut worker = WorkerConfig::read(&worker_file, paths)?;
        worker.offline = overrides.offline.or(worker.offline);
        let layout = Layout::read(&config, paths)?;
        let has_index =
            || layout.agents().is_ok_and(|agents| agents.iter().any(|agent| layout.store(agent).has_pending_index()));
        let gateway = Gateway::inspect(paths, &config, &worker.login, &layout.records, has_index)?;
        let (rules, rules_reason) = match (overrides.rules, worker.rules) {
            (Some(rules), _) => (rules, "--rules says so".to_owned()),
            (None, Some(rules)) => (rules, "the worker's config says so".to_owned()),
            (None, None) => gateway.rules(),
        };
        let settings = config::settings(&config, &worker, rules, gateway.release)?;
        config::check_rule_names(&worker_file, &config, &layout, &settings)?;
        let fingerprint = Fingerprint {
            gateway_config: config.fingerprint(),
            worker_config: worker_file.fingerprint(),
            release: gateway.release,
            running: gateway.running,
            file_backed: gateway.file_backed,
        };
        tracing::trace!(%rules, gateway_running = gateway.running, "read the configs");
        Ok(Self {
            paths: paths.clone(),
            config: Arc::new(config),
            worker,
            settings,
            rules_reason,
            layout,
            gateway,
            fingerprint,
            has_worker_config: worker_file.exists,
            ties: OnceLock::new(),
        })
    }

    /// Read at the first call.
    pub fn ties(&self) -> Result<&Ties> {
        self.ties.get_or_init(|| Ties::read(&self.paths.shared_database())).as_ref().map_err(Error::clone)
    }

    /// The stores that exist, as a database or a legacy index: all of them, or one agent's.
    pub fn stores(&self, only: Option<&AgentId>) -> Result<Vec<StorePaths>> {
        Ok(self.each_store(only)?.collect())
    }

    /// As [`Self::stores`], with one in memory at a time.
    pub fn each_store(&self, only: Option<&AgentId>) -> Result<impl Iterator<Item = StorePaths>> {
        let agents = self.layout.agents()?;
        if let Some(agent) = only.filter(|agent| !agents.contains(*agent)) {
            let known: Vec<_> = agents.iter().take(10).map(AgentId::as_str).collect();
            return Err(Error::usage(format!(
                "there is no agent {agent} in {}; try {}",
                self.paths.state.display(),
                known.join(", ")
            )));
        }
        let chosen = agents.into_iter().filter(move |agent| only.is_none_or(|only| only == agent));
        let stores = chosen.map(|agent| self.layout.store(&agent));
        // One that cannot even be looked at is listed, so that its error gets reported.
        Ok(stores
            .filter(|store| is_present(&store.database) || is_present(&store.index) || self.has_own_archives(store)))
    }

    /// An import that finds only deleted sessions makes no database.
    fn has_own_archives(&self, store: &StorePaths) -> bool {
        self.layout.answers_for_archives(store) && archive_files(store).is_ok_and(|archives| !archives.is_empty())
    }

    /// A snapshot of a SQLite store; `None` if it has no session tables.
    pub fn read_store(&self, stores: &Stores, store: &StorePaths) -> Result<Option<Reader>> {
        if self.gateway.uses_postgres {
            return Err(Error::failed(IN_POSTGRES));
        }
        stores.read(store, self.locking(store)?)
    }

    /// The structure of a store's file, whatever that holds.
    pub fn shape_of(&self, stores: &Stores, store: &StorePaths) -> Result<Arc<Shape>> {
        stores.shape(store, self.locking(store)?)
    }

    /// By the config, the shared database or the store's own stub.
    pub fn is_in_postgres(&self, stores: &Stores, store: &StorePaths) -> bool {
        // Whoever reads a damaged store reports that.
        self.gateway.uses_postgres || self.shape_of(stores, store).is_ok_and(|shape| shape.format == Format::Postgres)
    }

    fn locking(&self, store: &StorePaths) -> Result<sqlite::Locking> {
        let filesystem = unsafe_for_wal(&store.database);
        if let Some(name) = filesystem
            && !self.gateway.running
            && sqlite::wal_of(&store.database).exists()
        {
            let path = store.database.display();
            return Err(Error::failed(format!(
                "{path} is on {name} and may be open on another host, so reading it is unsafe; use a local volume"
            )));
        }
        Ok(if filesystem.is_some() { sqlite::Locking::Never } else { sqlite::Locking::Allowed })
    }
}

fn is_present(path: &std::path::Path) -> bool {
    !matches!(crate::base::files::if_exists(path.metadata()), Ok(None))
}
