//! Finds the agents and stores that the config does not spell out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::databases::{Occupant, StoreLocation, agent_of_folder, agents_with_sessions, is_in_family};
use super::records::{Records, real_path};
use super::{AGENT_PLACEHOLDER, Layout, StorePaths};
use crate::base::{Result, files};
use crate::config::routing::listed_agents;
use crate::config::{ConfigValue, Paths, expand};
use crate::model::AgentId;
use crate::model::ids::{self, MAIN_AGENT};

/// The external coding agents that may have a store without being in the roster.
pub(super) fn acp_agents(root: &ConfigValue) -> Vec<AgentId> {
    let read = || -> Result<Vec<String>> {
        let mut agents = root.get("acp.allowedAgents")?.ids()?;
        agents.extend(root.get("acp.defaultAgent")?.id()?);
        for (_, entry) in listed_agents(&root.get("agents")?)? {
            if entry.raw()["runtime"]["type"] == "acp" {
                agents.extend(entry.get("runtime.acp.agent")?.id()?);
            }
        }
        Ok(agents)
    };
    // A fault in these blocks is the gateway's to report. A store that exists is also found by its folder.
    read().unwrap_or_default().iter().filter(|agent| *agent != "*").map(|agent| ids::agent_id(agent)).collect()
}

/// Makes `session.store` absolute. A relative one starts at the gateway's working directory, which shows in
/// the databases that the gateway has registered. Until there are any, ours stands in for it.
pub(super) fn anchor(store: &str, paths: &Paths, records: &Records) -> Result<String> {
    let agents_dir = real_path(&paths.state.join("agents"));
    let mut bases = vec![None];
    if Path::new(store).is_relative() && !Path::new(store).starts_with("~") {
        let folders = records.databases.iter().flat_map(|database| database.path.ancestors().skip(1));
        bases.extend(folders.filter(|folder| !folder.starts_with(&agents_dir)).map(Some));
    }
    let from = |base: Option<&Path>| -> Result<String> {
        Ok(expand(&base.unwrap_or(Path::new("")).join(store), &paths.home)?.to_string_lossy().into_owned())
    };
    for base in bases {
        let template = from(base)?;
        let leads_to = |agent: &AgentId, database: &Path| match StoreLocation::of(
            template.replace(AGENT_PLACEHOLDER, agent).as_ref(),
        ) {
            StoreLocation::Folder(folder) => real_path(&StorePaths::standard(&folder, agent).database) == database,
            StoreLocation::Database(file) | StoreLocation::Family(file) => {
                real_path(&file).parent() == database.parent()
                    && database.file_name().is_some_and(|name| is_in_family(name, &file))
            }
        };
        if records.databases.iter().any(|database| leads_to(&database.agent, &database.path)) {
            return Ok(template);
        }
    }
    from(None)
}

/// The gateway follows no link here, and takes no folder for `main` whose name merely falls back on that id.
pub(super) fn agent_folders(root: &Path) -> Result<Vec<PathBuf>> {
    let is_agents = |folder: &PathBuf| {
        let name = folder.file_name().unwrap_or_default();
        agent_of_folder(folder) != MAIN_AGENT || name.eq_ignore_ascii_case(MAIN_AGENT)
    };
    let folders = files::list(root)?.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders: Vec<_> = folders.map(|entry| entry.path()).filter(is_agents).collect();
    // Where two names give one id, the one that is the id comes first.
    folders.sort_by_cached_key(|folder| (!folder.ends_with(agent_of_folder(folder).as_str()), folder.clone()));
    Ok(folders)
}

/// A copy of another agent's folder does not count: the gateway refuses its database.
fn has_own_sessions(store: &StorePaths) -> bool {
    if let Occupant::Agent(owner) = Occupant::recorded_in(&store.database) {
        return owner == store.agent && (store.index.exists() || !agents_with_sessions(&store.database).is_empty());
    }
    store.index.exists() || has_archives(store)
}

fn has_archives(store: &StorePaths) -> bool {
    let is_archive = |file: std::fs::DirEntry| ids::split_archive_name(&file.file_name().to_string_lossy()).is_some();
    files::list(&store.artifacts).is_ok_and(|mut files| files.any(is_archive))
}

impl Layout {
    /// Fills in `occupants`, `known`, `folders` and `misnamed_folders`.
    pub(super) fn discover(&mut self) -> Result<()> {
        let folders = self.all_folders()?;
        let mut candidates = self.known.clone();
        candidates.extend(folders.iter().map(|folder| agent_of_folder(folder)));
        candidates.extend(self.records.databases.iter().map(|database| database.agent.clone()));

        let places: BTreeSet<_> = candidates.iter().filter_map(|agent| self.configured_path(agent)).collect();
        for path in &places {
            self.occupants.look_at(&StoreLocation::of(path), &self.records);
        }
        candidates.extend(self.occupants.owners().cloned());
        let home = self.store(&self.home_agent);
        let sharers = if home.is_shared { agents_with_sessions(&home.database) } else { Vec::new() };
        candidates.extend(sharers.iter().cloned());
        candidates.retain(|agent| !self.known.contains(agent) && !self.records.deleted_agents.contains(agent));

        for agent in candidates {
            let store = self.store(&agent);
            let is_in_its_place = if store.is_shared {
                sharers.contains(&agent) || store.database_owner == agent
            } else {
                store.database.exists()
                    || (store.index_owners.others.is_empty() && store.index.exists())
                    || (self.answers_for_archives(&store) && has_archives(&store))
            };
            let mut own_folders = folders.iter().filter(|folder| agent_of_folder(folder) == agent);
            if is_in_its_place {
                self.known.insert(agent);
            } else if let Some(folder) =
                own_folders.find(|folder| has_own_sessions(&StorePaths::standard(folder, &agent)))
            {
                self.folders.insert(agent.clone(), folder.clone());
                self.known.insert(agent);
            }
        }
        let named = folders.into_iter().map(|folder| (agent_of_folder(&folder), folder));
        self.misnamed_folders = named.filter(|(agent, folder)| !folder.ends_with(agent.as_str())).collect();
        self.known = self.agents()?;
        Ok(())
    }

    /// An archive's file does not say whose it is. In a folder that all agents use, it is taken for the home agent's.
    pub fn answers_for_archives(&self, store: &StorePaths) -> bool {
        store.agent == self.home_agent || store.artifacts != self.store(&self.home_agent).artifacts
    }

    /// Those in the state directory, and in the `agents` folder that `session.store` leads into.
    fn all_folders(&self) -> Result<Vec<PathBuf>> {
        let usual = self.state.join("agents");
        let mut folders = agent_folders(&usual)?;
        if let Some(StoreLocation::Folder(folder)) =
            self.configured_path(&self.home_agent).as_deref().map(StoreLocation::of)
            && let Some(root) = folder.parent().filter(|root| real_path(root) != real_path(&usual))
        {
            folders.extend(agent_folders(root)?);
        }
        Ok(folders)
    }

    /// Stores with sessions that are not their agent's current store, as after a change of `session.store`.
    pub fn former_stores(&self) -> Result<Vec<StorePaths>> {
        let mut former = Vec::new();
        for folder in self.all_folders()? {
            let store = StorePaths::standard(&folder, &agent_of_folder(&folder));
            if self.known.contains(&store.agent)
                && real_path(&self.store(&store.agent).database) != real_path(&store.database)
                && agents_with_sessions(&store.database).contains(&store.agent)
            {
                former.push(store);
            }
        }
        Ok(former)
    }
}
