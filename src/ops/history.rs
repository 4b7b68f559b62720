//! `history`: what the worker did, when and why.

use serde::Serialize;

use super::{Runner, locate};
use crate::base::Result;
use crate::journal::{AgentRecord, ChangeKind, Record};
use crate::model::time::Zone;
use crate::model::{AgentId, SessionId, SessionKey, Timestamp};

#[derive(Default)]
pub struct Request<'a> {
    /// Only this session, with or without `agent:<id>:`.
    pub key: Option<&'a str>,
    /// Only the latest changes.
    pub limit: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// Oldest first.
    pub history: Vec<HistoryRow>,
    pub has_more: bool,
    /// The key that was asked for, as it is stored.
    #[serde(skip)]
    pub key: Option<SessionKey>,
    #[serde(skip)]
    pub zone: Zone,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryRow {
    pub at: Timestamp,
    pub job: String,
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub action: ChangeKind,
    /// `None` if the record is from before the journal kept causes.
    pub cause: Option<String>,
    pub reason: String,
    pub session_id: Option<SessionId>,
}

impl HistoryRow {
    fn new(AgentRecord { agent: agent_id, record }: AgentRecord) -> Self {
        let Record { at, job, key, change_kind, cause, reason, session_id, .. } = record;
        let cause = if cause.is_empty() { None } else { Some(cause) };
        Self { at, job, agent_id, key, action: change_kind, cause, reason, session_id }
    }
}

pub fn history(runner: &Runner, request: &Request) -> Result<History> {
    runner.read("history", |pass| {
        let mut agent = pass.agent.cloned();
        let mut key = None;
        if let Some(typed) = request.key {
            let located = locate(pass, typed)?;
            agent = Some(located.store.agent);
            key = Some(located.key);
        }
        let limit = request.limit.unwrap_or(usize::MAX);
        // One more than is shown tells whether there are more.
        let newest = pass.env.journal.history(agent.as_ref(), key.as_ref(), limit.checked_add(1))?;
        let has_more = newest.len() > limit;
        let rows = newest.into_iter().take(limit).rev().map(HistoryRow::new);
        Ok(History { history: rows.collect(), has_more, key, zone: pass.env.directory.settings.zone.clone() })
    })
}
