//! `send`: puts one message in the spool, and may wait for its reply.

use std::path::PathBuf;

use serde::Serialize;

use super::Runner;
use super::spool::without_origin;
use crate::apply::{lock, said_since};
use crate::base::{Clock, Error, Result};
use crate::gateway::Router;
use crate::journal::Identity;
use crate::legacy::lossy;
use crate::model::ids::non_blank;
use crate::model::time::iso;
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::arrival::notices;
use crate::policy::turn_end::{self, RunReport, TurnEnd};
use crate::spool::{self, Item, Place, Queue, short_name};

/// The message, with the spool's names for its fields. Its agent is the runner's.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub id: Option<String>,
    pub channel: Option<String>,
    pub account_id: Option<String>,
    pub peer: Option<Peer>,
    pub thread_id: Option<String>,
    pub sender: Option<Sender>,
    pub to: Option<String>,
    pub job_id: Option<String>,
    pub hook_id: Option<String>,
    pub event: Option<String>,
    pub session_key: Option<String>,
    /// Now, if it is not set.
    pub timestamp: Option<String>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Peer {
    pub kind: String,
    pub id: String,
}

#[derive(Clone, Debug, Serialize)]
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

/// A message in the spool whose reply someone waits for.
#[derive(Debug)]
pub struct Awaited {
    pub queued: Queued,
    identity: Identity,
    /// No transcript held it before this.
    since: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Standing {
    Waiting,
    /// With the reply, unless it was a command that needs no turn.
    Answered(Option<String>),
    /// Why it has no reply.
    Unanswered(String),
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
    enqueue(runner, request).map(|awaited| awaited.queued)
}

/// Queues nothing unless a gateway is there to answer. Ask [`standing`] for the reply.
pub fn send_for_reply(runner: &Runner, request: &Request) -> Result<Awaited> {
    if request.event.is_some() {
        return Err(Error::usage("a system event gets no reply; leave out --wait"));
    }
    runner.read("send", |pass| {
        if !pass.env.capabilities().is_live() {
            return Err(Error::try_later(
                "only a running gateway can reply, so nothing was queued; start it, or leave out --wait",
            ));
        }
        pass.env.link.connect(pass.env.directory).map(drop)
    })?;
    if request.id.as_deref().and_then(non_blank).is_some() {
        // With an id of the caller's, it may have been answered long ago.
        return enqueue(runner, request).map(|awaited| Awaited { since: Timestamp::EPOCH, ..awaited });
    }
    // Only a message with an id keeps its receipt.
    enqueue(runner, &Request { id: Some(crate::store::new_id()), ..request.clone() })
}

pub fn standing(runner: &Runner, awaited: &Awaited) -> Result<Standing> {
    runner.read("send", |pass| {
        let (env, Awaited { queued, identity, since }) = (pass.env, awaited);
        // The file leaves the queue last, so what is read after this is final.
        if queued.file.exists() {
            return Ok(Standing::Waiting);
        }
        let has_receipt = env.journal.digests([*identity].into_iter())?[0].is_some();
        let stem = queued.file.file_stem().unwrap_or_default().to_string_lossy();
        let set_aside = Queue::at(&env.directory.paths).list_set_aside()?;
        if let Some(copy) = set_aside.iter().find(|copy| copy.name.starts_with(&*stem)) {
            let reason = without_origin(&copy.reason);
            let name = short_name(&copy.name);
            return Ok(Standing::Unanswered(format!("{reason}; `sessionwarden spool retry {name}` tries it again")));
        } else if !has_receipt {
            return Ok(Standing::Unanswered("it left the queue undelivered; see `sessionwarden spool list`".into()));
        }
        let said = said_since(env, &env.directory.layout.store(&queued.agent_id), &queued.session_key, *since)?;
        let marker = identity.to_string();
        Ok(match turn_end::judge(&RunReport::Forgotten, &said, &marker) {
            Some(TurnEnd::Failed(reason)) => Standing::Unanswered(reason),
            Some(TurnEnd::Unknown(reason)) => Standing::Unanswered(reason.to_owned()),
            _ => Standing::Answered(turn_end::reply(&said, &marker).map(str::to_owned)),
        })
    })
}

fn enqueue(runner: &Runner, request: &Request) -> Result<Awaited> {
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
    let identity = spool::receipt(&message, Place { file_id: 0, number: 1 }, json).0;
    let since = Clock::System.now();
    let route = Router::new(&directory).look_up(&mut message, now)?.map_err(Error::usage)?;
    let file = Queue::at(&directory.paths).put(format!("{json}\n").as_bytes(), now)?;
    let daemon_runs = lock::is_daemon_running(&directory.paths);
    Ok(Awaited { queued: Queued { file, agent_id: route.agent, session_key: route.key, daemon_runs }, identity, since })
}
