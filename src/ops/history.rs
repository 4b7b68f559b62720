//! `history`: what the worker did, when and why, and which sessions the gateway deleted.

use std::cmp::Reverse;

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

    /// Its session has the spooled message, but no reply was made or sent.
    pub fn is_failed_turn(&self) -> bool {
        self.action == ChangeKind::SetAside && self.cause.as_deref() == Some("failed")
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
        let mut newest =
            pass.env.journal.history_as(agent.as_ref(), key.as_ref(), limit.checked_add(1), HistoryRow::new)?;
        for store in pass.env.directory.stores(agent.as_ref())? {
            // The journal is worth seeing even if a store cannot be read, which `status` reports.
            let removals = pass.env.catalog(&store).removals_by_gateway().unwrap_or_default().into_iter();
            let asked_for = removals.filter(|record| key.as_ref().is_none_or(|key| *key == record.key));
            newest.extend(asked_for.map(|record| HistoryRow::new(AgentRecord { agent: store.agent.clone(), record })));
        }
        let mut newest = with_removals_in_place(newest);
        let has_more = newest.len() > limit;
        newest.truncate(limit);
        newest.reverse();
        Ok(History { history: newest, has_more, key, zone: pass.env.directory.settings.zone.clone() })
    })
}

/// A removal is noticed later than it happens, so it goes by its time. The rest keep the journal's order, which holds
/// even if the clock was wrong. Both lists are newest first.
fn with_removals_in_place(mut ours: Vec<HistoryRow>) -> Vec<HistoryRow> {
    let mut removals: Vec<_> = ours.extract_if(.., |row| row.action == ChangeKind::Remove).collect();
    if removals.is_empty() {
        return ours;
    }
    removals.sort_by_key(|row| Reverse(row.at));
    let (mut removals, mut merged) = (removals.into_iter().peekable(), Vec::new());
    for row in ours {
        merged.extend(std::iter::from_fn(|| removals.next_if(|removal| removal.at > row.at)));
        merged.push(row);
    }
    merged.extend(removals);
    merged
}
