//! `send`: puts one message in the spool.

use std::path::PathBuf;

use serde::Serialize;

use super::Runner;
use crate::apply::lock;
use crate::base::{Error, Result};
use crate::gateway::Router;
use crate::legacy::lossy;
use crate::model::ids::non_blank;
use crate::model::time::iso;
use crate::model::{AgentId, SessionKey};
use crate::policy::arrival::notices;
use crate::spool::{self, Item, Queue};

/// The message, with the spool's names for its fields. Its agent is the runner's.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: Option<String>,
    pub channel: Option<String>,
    pub account_id: Option<String>,
    pub peer: Option<Peer>,
    pub thread_id: Option<String>,
    pub sender: Option<Sender>,
    pub job_id: Option<String>,
    pub hook_id: Option<String>,
    pub event: Option<String>,
    pub session_key: Option<String>,
    /// Now, if it is not set.
    pub timestamp: Option<String>,
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct Peer {
    pub kind: String,
    pub id: String,
}

#[derive(Debug, Serialize)]
pub struct Sender {
    pub id: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Queued {
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    pub agent_id: AgentId,
    pub session_key: SessionKey,
    /// Otherwise the message waits for `--run-once`.
    #[serde(skip)]
    pub daemon_runs: bool,
}

impl Request {
    fn kind(&self) -> Option<&'static str> {
        if self.job_id.is_some() {
            Some("cron")
        } else if self.hook_id.is_some() {
            Some("hook")
        } else if self.event.is_some() {
            Some("system")
        } else {
            None
        }
    }
}

pub fn send(runner: &Runner, request: &Request) -> Result<Queued> {
    let (directory, now) = (runner.own_directory()?, runner.options.clock.now());
    if non_blank(&request.text).is_none() {
        return Err(Error::usage("the text is blank; give it as an argument or on standard input"));
    }
    let mut fields: serde_json::Map<String, serde_json::Value> =
        serde_json::from_value(serde_json::to_value(request)?)?;
    fields.insert("kind".into(), request.kind().into());
    fields.insert("agentId".into(), runner.options.agent.as_deref().into());
    fields.retain(|_, value| !value.is_null());
    fields.entry("timestamp").or_insert_with(|| iso(now).into());

    // What the ingest would set aside unrouted is refused now.
    let item = Item::Json(serde_json::to_string(&fields)?);
    let json = item.json().map_err(Error::usage)?;
    let mut message = spool::parse_message(json, &directory.settings.zone).map_err(Error::usage)?;
    notices::check_size(&message).map_err(Error::usage)?;
    let route = Router::new(&directory).route(&mut message, now, || "<run>".into())?.map_err(Error::usage)?;
    let file = Queue::at(&directory.paths).put(format!("{json}\n").as_bytes(), now)?;
    Ok(Queued {
        file,
        agent_id: route.agent,
        session_key: route.key,
        daemon_runs: lock::is_daemon_running(&directory.paths),
    })
}
