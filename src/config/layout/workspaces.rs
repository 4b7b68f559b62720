//! The folder in which each agent works.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::base::Result;
use crate::config::routing::listed_agents;
use crate::config::{ConfigValue, Document, Paths, expand};
use crate::model::AgentId;

#[derive(Clone, Debug)]
pub struct Workspaces {
    /// Those that the agents' own entries name.
    named: BTreeMap<AgentId, PathBuf>,
    /// The agent that has the main workspace without naming it. Under explicit ownership, only a sole agent does.
    pub heir: Option<AgentId>,
    /// It is one of several, and has that workspace only because of its `default: true`.
    pub heir_is_by_mark: bool,
    main: PathBuf,
    /// `agents.defaults.workspace`, below which the other agents then have theirs.
    parent: Option<PathBuf>,
    state: PathBuf,
}

impl Workspaces {
    pub(super) fn read(document: &Document, paths: &Paths, default_agent: Option<&AgentId>) -> Result<Self> {
        let folder = |path: &str| expand(path.as_ref(), &paths.home).ok();
        // No change depends on a workspace, so one with an unset variable must not stop the worker.
        let named_in = |entry: &ConfigValue| folder(&entry.get("workspace").ok()?.id().ok()??);
        let block = document.root().get("agents")?;
        let roster = listed_agents(&block)?;
        let named: BTreeMap<_, _> =
            roster.iter().filter_map(|(id, entry)| Some((id.clone(), named_in(entry)?))).collect();
        let is_explicit = block.get("ownership")?.id()?.as_deref() == Some("explicit") && roster.len() > 1;
        let heir = default_agent.cloned().unwrap_or_else(AgentId::main);
        let parent = named_in(&block.get("defaults")?);
        let main = parent.clone().or_else(|| folder(&document.variable("OPENCLAW_WORKSPACE_DIR")?));
        Ok(Self {
            heir: (!is_explicit && !named.contains_key(&heir)).then_some(heir),
            heir_is_by_mark: roster.len() > 1 && roster.iter().any(|(_, entry)| entry.raw()["default"] == true),
            named,
            main: main.unwrap_or_else(|| paths.state.join("workspace")),
            parent,
            state: paths.state.clone(),
        })
    }

    pub fn of(&self, agent: &AgentId) -> PathBuf {
        match self.named.get(agent) {
            Some(named) => named.clone(),
            None if self.heir.as_ref() == Some(agent) => self.main.clone(),
            None => self.by_id(agent),
        }
    }

    /// The workspace of an agent that names none and does not have the main one.
    pub fn by_id(&self, agent: &AgentId) -> PathBuf {
        match &self.parent {
            Some(parent) => parent.join(agent.as_str()),
            None => self.state.join(format!("workspace-{agent}")),
        }
    }
}
