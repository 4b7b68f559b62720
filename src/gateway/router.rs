//! Where a message goes in this state directory. The spool, `send` and `route` all ask here, so they agree.

use std::collections::BTreeSet;

use super::StateDir;
use super::bindings::bound_conversations;
use crate::base::Result;
use crate::model::ids;
use crate::model::{AgentId, Timestamp};
use crate::policy::message::Message;
use crate::policy::routing::{Diversion, Route, Unroutable, refuse_diverted};

/// With no roster, messages can create agents' stores until there are this many.
const MAX_AGENTS: usize = 2000;

/// Reads what it needs from disk once, when it first needs it.
pub struct Router<'a> {
    directory: &'a StateDir,
    agents: Option<BTreeSet<AgentId>>,
    bound: Option<Vec<Diversion>>,
}

impl<'a> Router<'a> {
    pub fn new(directory: &'a StateDir) -> Self {
        Self { directory, agents: None, bound: None }
    }

    /// A fault, or else either the route or the reason for refusing the message, with its fix.
    /// See [`Settings::route`](crate::policy::Settings::route) for `message` and `run_id`.
    pub fn route(
        &mut self,
        message: &mut Message,
        now: Timestamp,
        run_id: impl FnOnce() -> String,
    ) -> Result<Result<Route, Unroutable>> {
        if let Err(reason) = message.written_at(now) {
            return Ok(Err(reason.into()));
        }
        let route = match self.directory.settings.route(message, run_id) {
            Ok(route) => route,
            refused => return Ok(refused),
        };
        if message.chat().is_some() {
            let bound = match &mut self.bound {
                Some(bound) => bound,
                empty => empty.insert(bound_conversations(&self.directory.paths, now)?),
            };
            if let Err(reason) = refuse_diverted(bound, message) {
                return Ok(Err(reason.into()));
            }
        }
        // A key's own agent wins over `agentId`, but a mistake in either is a mistake.
        let requested = message.agent_id.as_deref().map(ids::agent_id);
        for agent in requested.iter().chain([&route.agent]) {
            if let Err(reason) = self.check_agent(agent)? {
                return Ok(Err(reason.into()));
            }
        }
        Ok(Ok(route))
    }

    /// As [`Self::route`], for a message that is not being delivered, and so has no run id yet.
    pub fn look_up(&mut self, message: &mut Message, now: Timestamp) -> Result<Result<Route, Unroutable>> {
        self.route(message, now, || "<run>".into())
    }

    fn check_agent(&mut self, agent: &AgentId) -> Result<Result<(), String>> {
        let directory = self.directory;
        if directory.layout.is_configured(agent) {
            return Ok(Ok(()));
        }
        let agents = match &mut self.agents {
            Some(agents) => agents,
            empty => empty.insert(directory.layout.agents()?),
        };
        Ok(if agents.contains(agent) {
            Ok(())
        } else if !directory.settings.routing.agents.is_empty() || !directory.layout.finds_unconfigured_agents() {
            Err(format!("there is no agent {agent}; correct agentId or sessionKey, or add the agent to openclaw.json"))
        } else if agents.len() >= MAX_AGENTS {
            Err(format!(
                "there are {MAX_AGENTS} agents already, and the spool creates no more; add the agent to openclaw.json"
            ))
        } else {
            agents.insert(agent.clone());
            Ok(())
        })
    }
}
