//! `history`: what the worker did, when and why, and which sessions the gateway deleted.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;

use super::{Filter, Runner, locate};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::{AgentRecord, ChangeKind, Record, Selection};
use crate::model::time::Zone;
use crate::model::{AgentId, CauseWord, SessionId, SessionKey, Span, Timestamp};
use crate::policy::rules::Selector;
use crate::policy::{Facts, Session};

/// The records of one import follow each other more closely than this.
const WITHIN_ONE_IMPORT: Span = Span::minutes(10);

#[derive(Default)]
pub struct Request<'a> {
    /// Only this session, with or without `agent:<id>:`.
    pub key: Option<&'a str>,
    pub selection: Selection,
    pub filter: Filter,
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
    /// Some filter was given.
    #[serde(skip)]
    pub is_narrowed: bool,
    #[serde(skip)]
    pub zone: Zone,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryRow {
    pub at: Timestamp,
    pub job: Arc<str>,
    pub agent_id: AgentId,
    /// `None` for an import of several sessions.
    pub key: Option<SessionKey>,
    /// How many the row stands for.
    pub sessions: usize,
    pub action: ChangeKind,
    /// `None` if the record is from before the journal kept causes.
    pub cause: Option<CauseWord>,
    /// The retention or reset rule that decided it.
    pub rule: Option<String>,
    pub reason: Arc<str>,
    pub session_id: Option<SessionId>,
}

impl HistoryRow {
    fn new(AgentRecord { agent: agent_id, record }: AgentRecord) -> Self {
        let Record { at, job, key, change_kind, cause, reason, session_id, rule, .. } = record;
        let cause = if cause.as_str().is_empty() { None } else { Some(cause) };
        let (job, reason) = (job.into(), reason.into());
        Self { at, job, agent_id, key: Some(key), sessions: 1, action: change_kind, cause, rule, reason, session_id }
    }

    /// Its key, or how many sessions it stands for.
    pub fn session(&self) -> String {
        self.key.as_ref().map_or_else(|| count(self.sessions, "session"), ToString::to_string)
    }

    /// Its session has the spooled message, but no reply was made or sent.
    pub fn is_failed_turn(&self) -> bool {
        self.action == ChangeKind::SetAside && self.cause == Some(CauseWord::TURN_FAILED)
    }

    /// The operator retried or dropped a file that the spool had set aside.
    pub fn is_about_spool_file(&self) -> bool {
        &*self.job == super::spool::COMMAND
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
        let stores = pass.env.directory.stores(agent.as_ref())?;
        let mut chosen = ChosenSessions { selector: request.filter.selector(), by_entry: HashMap::new() };
        if !request.filter.kinds.is_empty() || !request.filter.channels.is_empty() {
            for store in &stores {
                let sessions = match &key {
                    Some(key) => pass.env.catalog(store).sessions_of(&[key]),
                    None => pass.env.catalog(store).sessions().map(|listing| listing.sessions),
                };
                // The journal is worth seeing even if a store cannot be read, which `status` reports.
                chosen.judge(&store.agent, sessions.unwrap_or_default());
            }
        }
        let is_asked_for = |found: &AgentRecord| request.selection.has(&found.record) && chosen.has(found);
        let mut rows = Rows { joins_imports: key.is_none() && request.filter.keys.is_empty(), ..Rows::default() };
        pass.env.journal.each_record(agent.as_ref(), key.as_ref(), request.selection.since, |found| {
            // One more than is shown tells whether there are more.
            let is_full = rows.newest.len() > limit;
            if is_full && !rows.may_be_in_an_import(found.record.at) {
                return Ok(ControlFlow::Break(()));
            }
            if is_asked_for(&found) && !rows.join_import(&found) && !is_full {
                rows.push(found);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        for store in &stores {
            let removals = pass.env.catalog(store).removals_by_gateway(key.as_ref()).unwrap_or_default();
            let found = removals.into_iter().map(|record| AgentRecord { agent: store.agent.clone(), record });
            rows.newest.extend(found.filter(is_asked_for).map(HistoryRow::new));
        }
        let mut newest = with_removals_in_place(rows.newest);
        let has_more = newest.len() > limit;
        newest.truncate(limit);
        newest.reverse();
        let is_narrowed = request.selection != Selection::default() || request.filter != Filter::default();
        Ok(History { history: newest, has_more, key, is_narrowed, zone: pass.env.directory.settings.zone.clone() })
    })
}

/// The sessions that the filters select.
struct ChosenSessions {
    selector: Selector,
    /// The verdict on those that exist. A key alone does not always tell its kind or its channel.
    by_entry: HashMap<AgentId, HashMap<SessionKey, bool>>,
}

impl ChosenSessions {
    fn judge(&mut self, agent: &AgentId, sessions: Vec<Session>) {
        let verdicts = sessions.iter().map(|session| (session.key.clone(), self.selector.matches(agent, session)));
        self.by_entry.insert(agent.clone(), verdicts.collect());
    }

    fn has(&self, AgentRecord { agent, record }: &AgentRecord) -> bool {
        let by_record = || {
            let facts = record.undo.as_ref().map(|undo| Facts::of(&undo.entry)).unwrap_or_default();
            self.selector.matches(agent, &Session::new(record.key.clone(), facts))
        };
        let by_entry = || self.by_entry.get(agent)?.get(&record.key).copied();
        self.selector.selects_all() || by_entry().unwrap_or_else(by_record)
    }
}

/// The rows so far, in which an import takes one.
#[derive(Default)]
struct Rows {
    newest: Vec<HistoryRow>,
    joins_imports: bool,
    /// For each agent, the earliest that has been met.
    imports: HashMap<AgentId, Import>,
}

struct Import {
    row: usize,
    began_at: Timestamp,
    keys: HashSet<SessionKey>,
}

impl Import {
    fn reaches(&self, at: Timestamp) -> bool {
        (self.began_at - at).abs() < WITHIN_ONE_IMPORT
    }
}

impl Rows {
    fn push(&mut self, found: AgentRecord) {
        let AgentRecord { agent, record } = &found;
        if self.joins_imports && record.change_kind == ChangeKind::Import {
            let keys = HashSet::from([record.key.clone()]);
            self.imports.insert(agent.clone(), Import { row: self.newest.len(), began_at: record.at, keys });
        }
        let mut row = HistoryRow::new(found);
        // One job can leave a row for every session, and those then share their words.
        if let Some(last) = self.newest.last() {
            for (words, before) in [(&mut row.job, &last.job), (&mut row.reason, &last.reason)] {
                if words == before {
                    *words = Arc::clone(before);
                }
            }
        }
        self.newest.push(row);
    }

    fn may_be_in_an_import(&self, at: Timestamp) -> bool {
        self.imports.values().any(|import| import.reaches(at))
    }

    /// False if the record is no part of an import that has a row.
    fn join_import(&mut self, AgentRecord { agent, record }: &AgentRecord) -> bool {
        let is_its_own = |import: &&mut Import| record.change_kind == ChangeKind::Import && import.reaches(record.at);
        let Some(import) = self.imports.get_mut(agent).filter(is_its_own) else { return false };
        import.began_at = record.at;
        if import.keys.insert(record.key.clone()) {
            let row = &mut self.newest[import.row];
            (row.key, row.session_id, row.sessions) = (None, None, import.keys.len());
            (row.cause, row.reason) =
                (Some("session".into()), format!("they were in the legacy files of agent {agent}").into());
        }
        true
    }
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
