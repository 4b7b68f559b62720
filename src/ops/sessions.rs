//! `sessions`: the list, in the JSON envelope of the gateway's own command.

use indexmap::IndexMap;
use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::value::RawValue;

use super::{Filter, Runner, chosen_stores};
use crate::base::Result;
pub use crate::catalog::Order;
use crate::catalog::{Query, Ranked, Snapshot};
use crate::config::StorePaths;
use crate::journal::Outcome;
use crate::model::spend::Spend;
use crate::model::{AgentId, SessionKey, Span, Timestamp, key};
use crate::policy::search::Place;
use crate::policy::{Session, Settings};
use crate::store::Reader;

const EARLIEST: Timestamp = Timestamp::from_millis(i64::MIN);

/// Copied into a row as they are stored.
const FIELDS: [&str; 22] = [
    "sessionId",
    "label",
    "displayName",
    "chatType",
    "status",
    "systemSent",
    "abortedLastRun",
    "thinkingLevel",
    "verboseLevel",
    "reasoningLevel",
    "responseUsage",
    "groupActivation",
    "inputTokens",
    "outputTokens",
    "totalTokens",
    "totalTokensFresh",
    "contextTokens",
    "estimatedCostUsd",
    "model",
    "modelProvider",
    "providerOverride",
    "modelOverride",
];

#[derive(Default)]
pub struct Request {
    pub filter: Filter,
    pub order: Order,
    /// Only those active in so many minutes.
    pub active_minutes: Option<u32>,
    pub limit: Option<usize>,
    pub all_agents: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionList {
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stores: Option<Vec<ListedStore>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_agents: bool,
    pub count: usize,
    pub total_count: usize,
    pub limit_applied: Option<usize>,
    pub has_more: bool,
    pub active_minutes: Option<u32>,
    /// In the order that was asked for.
    pub sessions: Vec<SessionRow>,
    #[serde(skip)]
    pub state_dir: String,
    #[serde(skip)]
    pub now: Timestamp,
    #[serde(skip)]
    pub errors: Vec<String>,
    #[serde(skip)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedStore {
    pub agent_id: AgentId,
    pub path: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionRow {
    pub key: SessionKey,
    pub agent_id: AgentId,
    #[serde(rename = "kind")]
    pub gateway_kind: &'static str,
    pub updated_at: Option<Timestamp>,
    pub age_ms: Option<Span>,
    /// As `updated_at`, but a reset by the worker does not move it.
    pub last_active_at: Option<Timestamp>,
    pub session_started_at: Option<Timestamp>,
    pub last_interaction_at: Option<Timestamp>,
    pub archived_at: Option<Timestamp>,
    /// The size of the prompt at the last turn; `None` if the entry's count is stale.
    pub tokens: Option<u64>,
    /// `tokens` as a share of the context window, where 1 is full.
    pub context_share: Option<f64>,
    /// What the current transcript takes up, as stored.
    pub size_bytes: u64,
    /// The name of the person whose DMs these are, which they chose themselves.
    pub person: Option<String>,
    #[serde(skip)]
    pub stale_tokens: Option<u64>,
    /// In its current conversation.
    #[serde(flatten, serialize_with = "as_cost")]
    pub spend: Spend,
    #[serde(skip)]
    rank: f64,
    #[serde(flatten)]
    pub stored_fields: StoredFields,
    #[serde(skip)]
    pub kind: key::Kind,
    #[serde(skip)]
    pub state: &'static str,
    /// Its label, or else what the channel calls it.
    #[serde(skip)]
    pub title: Option<String>,
}

fn as_cost<S: serde::Serializer>(spend: &Spend, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_map(None)?;
    fields.serialize_entry("cost", &spend.cost().filter(|_| !spend.is_empty()))?;
    fields.serialize_entry("unpricedTokens", &spend.unpriced_tokens)?;
    fields.end()
}

/// Some of an entry's fields, as one JSON object: a map in each of 100,000 rows would take three times the memory.
pub struct StoredFields(Box<str>);

impl Serialize for StoredFields {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields: IndexMap<&str, &RawValue> = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        fields.serialize(serializer)
    }
}

pub fn sessions(runner: &Runner, request: &Request) -> Result<SessionList> {
    runner.read("sessions", |pass| {
        let (env, now, stores) = (pass.env, pass.env.now(), chosen_stores(pass, request.all_agents)?);
        let since = request.active_minutes.map_or(EARLIEST, |minutes| now - Span::minutes(minutes.into()));
        let limit = request.limit.unwrap_or(usize::MAX);
        let query = Query { since, selector: &request.filter.selector(), order: request.order, limit };
        let (mut rows, mut total_count, mut errors, mut outcome) =
            (Vec::<SessionRow>::new(), 0, Vec::new(), Outcome::Done);
        for store in &stores {
            let row = |ranked, snapshot: Option<&Snapshot>| {
                SessionRow::of(&store.agent, ranked, snapshot, &env.directory.settings, now)
            };
            match env.catalog(store).ranked(&query, row) {
                Ok(ranking) => {
                    total_count += ranking.total;
                    errors.extend(ranking.problems);
                    // The check reads the whole table, so it is kept for a list that passes for all there is.
                    if request.active_minutes.is_none()
                        && ranking.sessions.len() < limit
                        && let Ok(Some(damage)) = env.catalog(store).damage(Reader::check_listing)
                    {
                        errors.push(damage);
                        outcome = Outcome::Partial;
                    }
                    rows = if rows.is_empty() {
                        ranking.sessions
                    } else {
                        rows.into_iter().chain(ranking.sessions).collect()
                    };
                    rows.sort_by(|a, b| b.rank.total_cmp(&a.rank));
                    rows.truncate(limit);
                }
                Err(error) if stores.len() == 1 => return Err(error),
                Err(error) => {
                    errors.push(error);
                    outcome = Outcome::Partial;
                }
            }
        }
        let path = |store: &StorePaths| env.catalog(store).path().to_string_lossy().into_owned();
        let listed = |store: &StorePaths| ListedStore { agent_id: store.agent.clone(), path: path(store) };
        Ok(SessionList {
            path: if request.all_agents { None } else { stores.first().map(path) },
            stores: request.all_agents.then(|| stores.iter().map(listed).collect()),
            all_agents: request.all_agents,
            count: rows.len(),
            total_count,
            limit_applied: request.limit,
            has_more: total_count > rows.len(),
            active_minutes: request.active_minutes,
            sessions: rows,
            state_dir: env.directory.paths.state.display().to_string(),
            now,
            errors: errors.iter().map(ToString::to_string).collect(),
            outcome,
        })
    })
}

impl SessionRow {
    fn of(agent: &AgentId, ranked: Ranked, snapshot: Option<&Snapshot>, settings: &Settings, now: Timestamp) -> Self {
        let Ranked { session, entry, bytes, spend, rank } = ranked;
        let (facts, consumption) = (&session.facts, session.facts.consumption);
        let (rules, place) = (settings.rules, Place::new(Some(&session.key), &settings.routing));
        // A DM that came through the spool or from an older gateway has the name only in its messages.
        let in_messages = || snapshot.filter(|_| place.person().is_some())?.last_name_in(&facts.session_id, &place);
        let person = place.name_in_entry(&session.key, &entry).map(|called| called.name).or_else(in_messages);
        let tokens = consumption.fresh_tokens(rules);
        let stored_field = |field: &'static str| Some(format!("\"{field}\":{}", entry.raw(field)?));
        let stored_fields: Vec<_> = FIELDS.into_iter().filter_map(stored_field).collect();
        Self {
            key: session.key.clone(),
            agent_id: agent.clone(),
            gateway_kind: gateway_kind(&session),
            updated_at: facts.updated_at,
            age_ms: facts.updated_at.map(|at| now - at),
            last_active_at: session.updated_at(),
            session_started_at: facts.started_at,
            last_interaction_at: facts.last_interaction_at,
            archived_at: facts.archived_at,
            tokens,
            context_share: consumption.context_share(rules),
            size_bytes: bytes,
            person,
            stale_tokens: consumption.tokens.filter(|_| tokens.is_none()),
            spend,
            rank,
            stored_fields: StoredFields(format!("{{{}}}", stored_fields.join(",")).into()),
            kind: session.kind(),
            state: state(&session),
            title: ["label", "subject", "displayName"].into_iter().find_map(|field| entry.text(field)),
        }
    }
}

fn state(session: &Session) -> &'static str {
    match &session.facts {
        facts if facts.is_archived() => "archived",
        facts if facts.running => "running",
        facts if facts.pinned => "pinned",
        facts if facts.held => "held",
        _ => "active",
    }
}

/// The gateway's coarser kinds, so that scripts written for its output work on ours.
fn gateway_kind(session: &Session) -> &'static str {
    match session.key.as_str() {
        key::GLOBAL => "global",
        "unknown" => "unknown",
        key if key::automation(key) == Some(key::Kind::Cron) => "cron",
        _ if session.facts.spawned_by.is_some() => "spawn-child",
        key if session.facts.in_room() || key.contains(":group:") || key.contains(":channel:") => "group",
        _ => "direct",
    }
}
