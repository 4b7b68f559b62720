//! Where each agent's sessions are kept.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Document, Paths, paths};
use crate::base::{Result, files};
use crate::policy::RuleSet;
use crate::policy::ids::{self, MAIN_AGENT};

const DATABASE_STEM: &str = "openclaw-agent";
const AGENT_PLACEHOLDER: &str = "{agentId}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StorePaths {
    pub agent: String,
    /// `sessions.json`: a file-backed gateway's store, which for later ones only locates the database.
    pub index: PathBuf,
    pub database: PathBuf,
    /// The folder of transcript archives.
    pub artifacts: PathBuf,
}

impl StorePaths {
    /// The store in an agent's folder, `agents/<id>`.
    pub fn standard(folder: &Path, agent: &str) -> Self {
        let (index, database) = (folder.join("sessions/sessions.json"), folder.join("agent/openclaw-agent.sqlite"));
        Self { agent: agent.into(), index, database, artifacts: folder.join("sessions") }
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    agents_dir: PathBuf,
    workspace_root: PathBuf,
    /// `session.store`, absolute.
    template: Option<String>,
    default_agent: String,
    configured: BTreeSet<String>,
}

impl Layout {
    pub fn read(document: &Document, paths: &Paths) -> Result<Self> {
        // The most lenient rules: the layout is needed to find out which rules apply.
        let routing = super::routing::read(&document.root(), RuleSet::V7)?;
        let template =
            document.root().get("session.store")?.id()?.map(|path| paths::expand(path.as_ref(), &paths.home));
        let default_agent = routing.default_agent.clone().unwrap_or_else(|| MAIN_AGENT.to_owned());
        let bound = routing.bindings.iter().map(|binding| &binding.agent);
        Ok(Self {
            agents_dir: paths.state.join("agents"),
            workspace_root: paths.state.clone(),
            template: template.transpose()?.map(|path| path.to_string_lossy().into_owned()),
            configured: routing.agents.iter().chain(bound).chain(&routing.default_agent).cloned().collect(),
            default_agent,
        })
    }

    pub fn is_configured(&self, agent: &str) -> bool {
        self.configured.contains(agent)
    }

    /// Whether a store made for an unconfigured agent would be found again.
    pub fn finds_unconfigured_agents(&self) -> bool {
        self.template.is_none()
    }

    /// The configured agents and those with a folder, whether or not they have a store.
    pub fn agents(&self) -> Result<BTreeSet<String>> {
        let on_disk = files::list(&self.agents_dir)?.filter_map(|entry| entry.file_name().into_string().ok());
        Ok(on_disk.filter(|name| *name == ids::agent_id(name)).chain(self.configured.iter().cloned()).collect())
    }

    /// The agent's default working folder, which a transcript's header names.
    pub fn workspace(&self, agent: &str) -> PathBuf {
        self.workspace_root.join(if agent == self.default_agent {
            "workspace".to_owned()
        } else {
            format!("workspace-{agent}")
        })
    }

    /// Where the agent's legacy index may be. Installs from before there were agents kept theirs at the top.
    pub fn indexes(&self, agent: &str) -> Vec<PathBuf> {
        let usual = self.usual_store(agent).index;
        let oldest = self.oldest_index(agent).filter(|oldest| *oldest != usual);
        [usual].into_iter().chain(oldest).collect()
    }

    fn oldest_index(&self, agent: &str) -> Option<PathBuf> {
        (agent == self.default_agent).then(|| self.workspace_root.join("sessions/sessions.json"))
    }

    pub fn store(&self, agent: &str) -> StorePaths {
        let store = self.usual_store(agent);
        match self.oldest_index(agent).filter(|oldest| oldest.exists() && !store.index.exists()) {
            Some(index) => StorePaths { index, ..store },
            None => store,
        }
    }

    fn usual_store(&self, agent: &str) -> StorePaths {
        let index = match &self.template {
            Some(template) => template.replace(AGENT_PLACEHOLDER, agent).into(),
            None => self.agents_dir.join(agent).join("sessions/sessions.json"),
        };
        let database = self.database(agent, &index);
        let folder = database.parent().unwrap_or(Path::new("/"));
        let artifacts = if folder.ends_with("agent") { folder.with_file_name("sessions") } else { folder.to_owned() };
        let index = if index == database { artifacts.join("sessions.json") } else { index };
        StorePaths { agent: agent.to_owned(), index, database, artifacts }
    }

    fn database(&self, agent: &str, index: &Path) -> PathBuf {
        let standard =
            |tail: &str| index.ancestors().nth(2).filter(|_| index.ends_with(format!("agents/{agent}/{tail}")));
        if let Some(agent_dir) = standard("sessions/sessions.json").or_else(|| standard("agent/openclaw-agent.sqlite"))
        {
            return agent_dir.join(format!("agent/{DATABASE_STEM}.sqlite"));
        }
        let stem = if index.ends_with("sessions.json") {
            DATABASE_STEM.into()
        } else {
            index.file_stem().unwrap_or_default().to_string_lossy()
        };
        let (plain, own) =
            (index.with_file_name(format!("{stem}.sqlite")), index.with_file_name(format!("{stem}.{agent}.sqlite")));
        // Outside the standard layout only the default agent gets the plain name, unless another already has it.
        let has_own_path = self.template.as_ref().is_some_and(|template| template.contains(AGENT_PLACEHOLDER));
        if !own.exists() && (agent == self.default_agent || (has_own_path && plain.exists())) { plain } else { own }
    }
}
