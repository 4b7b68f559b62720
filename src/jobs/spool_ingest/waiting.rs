//! What has to wait for a later round. Once a message waits, so do those behind it in its session, and its file stays.

use std::collections::{HashMap, HashSet};

use crate::model::{AgentId, SessionKey};
use crate::spool::SpoolFile;

#[derive(Default)]
pub struct Waiting {
    everything: bool,
    agents: HashSet<AgentId>,
    sessions: HashMap<AgentId, HashSet<SessionKey>>,
    file_ids: HashSet<u64>,
}

impl Waiting {
    pub fn everything() -> Self {
        Self { everything: true, ..Self::default() }
    }

    pub fn add_agent(&mut self, agent: AgentId) {
        self.agents.insert(agent);
    }

    pub fn add_session(&mut self, agent: &AgentId, key: SessionKey) {
        self.sessions.entry(agent.clone()).or_default().insert(key);
    }

    pub fn has_session(&self, agent: &AgentId, key: &SessionKey) -> bool {
        self.everything
            || self.agents.contains(agent)
            || self.sessions.get(agent).is_some_and(|keys| keys.contains(key))
    }

    pub fn add_file(&mut self, file: &SpoolFile) {
        self.file_ids.insert(file.id);
    }

    pub fn has_file(&self, file: &SpoolFile) -> bool {
        self.file_ids.contains(&file.id)
    }

    /// For a file that has been read to its end. True if a message in it waits.
    pub fn take_file(&mut self, file: &SpoolFile) -> bool {
        self.file_ids.remove(&file.id)
    }
}
