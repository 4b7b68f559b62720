//! Which of the gateway's cron jobs would write to a session or a person.

use std::collections::BTreeSet;

use serde_json::Value;

use super::admission::comparable;
use super::delivery::bare_id;
use crate::model::ids::canonical_channel;
use crate::model::{SessionKey, key};

/// Some sessions, and the people and rooms that they were with.
#[derive(Default)]
pub struct Recipients {
    pub keys: BTreeSet<SessionKey>,
    /// Each channel with an id on it. An empty channel stands for any.
    pub ids: BTreeSet<(String, String)>,
}

impl Recipients {
    /// With the person or room that the key names.
    pub fn add_key(&mut self, key: &SessionKey) {
        let in_room = || key::rest(key).splitn(3, ':').nth(2).filter(|_| key::is_room(key));
        // A thread shares its chat with other sessions.
        if let Some(id) = key::direct(key).map(|dm| dm.peer).or_else(in_room).filter(|_| !key::has_thread(key)) {
            self.ids.insert((key::channel(key).unwrap_or_default().to_owned(), id.to_owned()));
        }
        self.keys.insert(key.clone());
    }

    /// `job` is a row of `cron.list`.
    pub fn are_reached_by(&self, job: &Value) -> bool {
        let target = job["sessionTarget"].as_str().and_then(|target| target.strip_prefix("session:"));
        let mut named = [job["sessionKey"].as_str(), job["owner"]["sessionKey"].as_str(), target].into_iter().flatten();
        let routes = [&job["delivery"], &job["delivery"]["failureDestination"], &job["failureAlert"]];
        named.any(|named| self.has_key(named, job["agentId"].as_str()))
            || routes
                .iter()
                .any(|route| route["to"].as_str().is_some_and(|to| self.has_address(route["channel"].as_str(), to)))
    }

    /// A job that names no agent runs in the default one, which may change.
    fn has_key(&self, named: &str, jobs_agent: Option<&str>) -> bool {
        let is_named = |key: &SessionKey| match key::split(key) {
            Some((agent, _)) => key::canonical(jobs_agent.unwrap_or(agent), named) == *key,
            None => key.as_str() == named,
        };
        self.keys.iter().any(is_named)
    }

    pub fn has_address(&self, on: Option<&str>, to: &str) -> bool {
        let on = on.filter(|channel| *channel != "last").map(canonical_channel);
        self.ids.iter().any(|(channel, id)| {
            let channel = if channel.is_empty() { on.clone().unwrap_or_default() } else { canonical_channel(channel) };
            let whole = bare_id(&channel, to);
            let chat = whole.split_once(":topic:").map_or(whole, |(chat, _)| chat);
            // A key has lost its letter case.
            let is_same = |to| comparable(&channel, to).eq_ignore_ascii_case(&comparable(&channel, id));
            on.as_ref().is_none_or(|on| *on == channel) && (is_same(whole) || is_same(chat))
        })
    }
}

/// The job of `cron:<job>` and of its runs.
pub fn job_of(key: &str) -> Option<&str> {
    key::cron_run_job(key).or_else(|| key::split(key)?.1.strip_prefix("cron:"))
}
