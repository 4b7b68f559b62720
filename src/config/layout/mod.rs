//! Where each agent's sessions are kept.

mod databases;
mod discovery;
mod records;
mod workspaces;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use databases::is_database_name;
use databases::{Occupants, StoreLocation, agent_of_folder};
pub use records::{Imported, Records, real_path};
pub use workspaces::Workspaces;

use super::{Document, Paths};
use crate::base::Result;
use crate::model::ids::{self, MAIN_AGENT};
use crate::model::{AgentId, SessionKey, key};
use crate::policy::RuleSet;

const AGENT_PLACEHOLDER: &str = "{agentId}";

/// The agents whose sessions an index may hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owners {
    /// Takes the keys that name no agent.
    pub home: AgentId,
    /// All that share the index; empty if it is one agent's own.
    pub others: BTreeSet<AgentId>,
}

impl Owners {
    pub fn only(agent: &AgentId) -> Self {
        Self { home: agent.clone(), others: BTreeSet::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorePaths {
    pub agent: AgentId,
    /// `sessions.json`: a file-backed gateway's store, which for later ones only locates the database.
    pub index: PathBuf,
    pub index_owners: Owners,
    pub index_imported: Imported,
    pub database: PathBuf,
    /// The agent that the database's own record names. It differs from `agent` only where `session.store` names a database.
    pub database_owner: AgentId,
    /// The database holds the sessions of every agent.
    pub is_shared: bool,
    /// The folder of transcript archives.
    pub artifacts: PathBuf,
}

impl StorePaths {
    /// The store in an agent's folder, `agents/<id>`.
    pub fn standard(folder: &Path, agent: &AgentId) -> Self {
        Self {
            agent: agent.clone(),
            index: folder.join("sessions/sessions.json"),
            index_owners: Owners::only(agent),
            index_imported: Imported::No,
            database: folder.join("agent/openclaw-agent.sqlite"),
            database_owner: agent.clone(),
            is_shared: false,
            artifacts: folder.join("sessions"),
        }
    }

    /// Whether the store has a legacy index that has not been imported.
    pub fn has_pending_index(&self) -> bool {
        self.index.exists() && self.index_imported != Imported::Kept
    }

    /// Whether a key in the database is this agent's. In a shared one, `global` is the database's owner's.
    pub fn holds(&self, key: &SessionKey) -> bool {
        !self.is_shared || self.agent == key::split(key).map_or(self.database_owner.as_str(), |(agent, _)| agent)
    }

    fn with_database(self, database: PathBuf) -> Self {
        let folder = database.parent().unwrap_or(Path::new("/"));
        let artifacts = if folder.ends_with("agent") { folder.with_file_name("sessions") } else { folder.to_owned() };
        Self { database, artifacts, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub records: Records,
    pub workspaces: Workspaces,
    state: PathBuf,
    /// `session.store`, absolute.
    template: Option<String>,
    /// Where agents share a file, this one has the keys that name no agent.
    home_agent: AgentId,
    configured: BTreeSet<AgentId>,
    /// The configured agents, and those that had a store or a folder when the layout was read.
    known: BTreeSet<AgentId>,
    /// For agents that the config does not name, and whose store is not where theirs would be.
    folders: BTreeMap<AgentId, PathBuf>,
    /// The agents' folders whose names are not their ids, such as `Ops`.
    misnamed_folders: Vec<(AgentId, PathBuf)>,
    occupants: Occupants,
}

impl Layout {
    pub fn read(document: &Document, paths: &Paths) -> Result<Self> {
        let root = document.root();
        // The most lenient rules: the layout is needed to find out which rules apply.
        let routing = super::routing::read(&root, &RuleSet::V7.traits())?;
        let records = Records::read(paths)?;
        let store = root.get("session.store")?.text()?.filter(|store| ids::non_blank(store).is_some());
        let bound = routing.bindings.iter().map(|binding| &binding.agent);
        let configured: BTreeSet<_> =
            routing.agents.iter().chain(bound).chain(&routing.default_agent).cloned().collect();
        let named_home = root.get("agents.defaults.sessionStore.agentId")?.id()?.map(|agent| ids::agent_id(&agent));
        let first_agent = match configured.first() {
            Some(first) if !configured.contains(MAIN_AGENT) => first.clone(),
            _ => AgentId::main(),
        };
        let home_agent = named_home.or(routing.default_agent.clone()).unwrap_or(first_agent);
        let mut layout = Self {
            workspaces: Workspaces::read(document, paths, routing.default_agent.as_ref())?,
            state: paths.state.clone(),
            template: store.map(|store| discovery::anchor(&store, paths, &records)).transpose()?,
            known: configured.iter().cloned().chain(discovery::acp_agents(&root)).chain([home_agent.clone()]).collect(),
            home_agent,
            configured,
            folders: BTreeMap::new(),
            misnamed_folders: Vec::new(),
            occupants: Occupants::default(),
            records,
        };
        layout.discover()?;
        Ok(layout)
    }

    pub fn is_configured(&self, agent: &AgentId) -> bool {
        self.configured.contains(agent)
    }

    /// Whether a store made for an unconfigured agent would be found again.
    pub fn finds_unconfigured_agents(&self) -> bool {
        self.template.is_none()
    }

    /// The configured agents, and those with a store or a folder.
    pub fn agents(&self) -> Result<BTreeSet<AgentId>> {
        let mut agents = self.known.clone();
        for folder in discovery::agent_folders(&self.state.join("agents"))? {
            let agent = agent_of_folder(&folder);
            if folder.ends_with(agent.as_str()) && !self.records.deleted_agents.contains(&agent) {
                agents.insert(agent);
            }
        }
        Ok(agents)
    }

    /// The agent's working folder, which a transcript's header names.
    pub fn workspace(&self, agent: &AgentId) -> PathBuf {
        self.workspaces.of(agent)
    }

    /// `session.store` for this agent.
    fn configured_path(&self, agent: &AgentId) -> Option<PathBuf> {
        self.template.as_ref().map(|template| template.replace(AGENT_PLACEHOLDER, agent).into())
    }

    /// `session.store`, if it is the same for all agents.
    fn fixed_path(&self) -> Option<&Path> {
        self.template.as_ref().filter(|template| !template.contains(AGENT_PLACEHOLDER)).map(Path::new)
    }

    /// Installs from before there were agents kept their index at the top.
    fn oldest_index(&self) -> PathBuf {
        self.state.join("sessions/sessions.json")
    }

    fn in_folder(&self, agent: &AgentId) -> StorePaths {
        let folder = self.folders.get(agent).cloned().unwrap_or_else(|| self.state.join("agents").join(agent.as_str()));
        StorePaths::standard(&folder, agent)
    }

    /// Where the agent's legacy index may be, the usual place first. A file at any of them stops a SQLite gateway.
    pub fn indexes(&self, agent: &AgentId) -> Vec<PathBuf> {
        let configured = self.configured_path(agent).filter(|path| !is_database_name(path));
        let oldest = (*agent == self.home_agent).then(|| self.oldest_index());
        let misnamed = self.misnamed_folders.iter().filter(|(owner, _)| owner == agent);
        let misnamed = misnamed.map(|(_, folder)| StorePaths::standard(folder, agent).index);
        let mut indexes: Vec<PathBuf> = Vec::new();
        for index in configured.into_iter().chain([self.in_folder(agent).index]).chain(misnamed).chain(oldest) {
            if !indexes.iter().any(|known| *known == index || (index.exists() && real_path(known) == real_path(&index)))
            {
                indexes.push(index);
            }
        }
        indexes
    }

    pub fn imported(&self, index: &Path) -> Imported {
        self.records.imported(index)
    }

    /// Every agent's indexes, each once. An old index can hold other agents' sessions, so a search needs them all.
    pub fn all_indexes(&self) -> Result<Vec<(PathBuf, Owners)>> {
        let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
        for agent in self.agents()? {
            for index in self.indexes(&agent).into_iter().filter(|index| seen.insert(index.clone())) {
                let owners = self.owners(&agent, &index);
                all.push((index, owners));
            }
        }
        Ok(all)
    }

    /// Whose sessions are in this one of the agent's indexes.
    pub fn owners(&self, agent: &AgentId, index: &Path) -> Owners {
        if Some(index) != self.fixed_path() && index != self.oldest_index() {
            return Owners::only(agent);
        }
        let home = match StoreLocation::of(index) {
            StoreLocation::Folder(folder) => agent_of_folder(&folder),
            StoreLocation::Database(_) | StoreLocation::Family(_) => self.home_agent.clone(),
        };
        Owners { home, others: self.known.clone() }
    }

    /// Its `index` is the first that is still to be imported, else the usual one.
    pub fn store(&self, agent: &AgentId) -> StorePaths {
        let mut indexes = self.indexes(agent);
        let pending = indexes.iter().position(|index| index.exists() && self.imported(index) != Imported::Kept);
        let index = indexes.swap_remove(pending.unwrap_or(0));
        let (index_owners, index_imported) = (self.owners(agent, &index), self.imported(&index));
        StorePaths { index, index_owners, index_imported, ..self.with_database(agent) }
    }

    fn with_database(&self, agent: &AgentId) -> StorePaths {
        let in_folder = self.in_folder(agent);
        let path = match self.configured_path(agent) {
            Some(path) if !self.folders.contains_key(agent) => path,
            _ => return in_folder,
        };
        match StoreLocation::of(&path) {
            StoreLocation::Folder(folder) if agent_of_folder(&folder) == *agent => StorePaths::standard(&folder, agent),
            // The gateway lets no agent into another's folder.
            StoreLocation::Folder(_) => in_folder,
            StoreLocation::Database(database) => {
                let is_shared = self.fixed_path().is_some();
                let first = if is_shared { &self.home_agent } else { agent };
                let database_owner = self.occupants.owner(&database).unwrap_or(first).clone();
                StorePaths { database_owner, is_shared, ..in_folder.with_database(database) }
            }
            StoreLocation::Family(plain) => {
                let has_own_family = self.fixed_path().is_none() && plain.exists();
                let first = if has_own_family { agent } else { &self.home_agent };
                in_folder.with_database(self.occupants.file_of(agent, &plain, first))
            }
        }
    }
}
