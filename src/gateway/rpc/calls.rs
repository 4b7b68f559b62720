//! Each of the gateway's own calls that the worker makes, and what it reads of the answer.
//!
//! A field that a decision rests on is required, or its absence means "busy" or "not done". An answer that lacks a
//! required field counts as lost, and the store then tells what happened.

use std::collections::HashMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Dialect, Rights};
use crate::model::{AgentId, Entry, SessionId, SessionKey, Timestamp};
use crate::policy::commands::ResetHook;

pub trait Call: Serialize {
    const METHOD: &'static str;
    type Answer: DeserializeOwned;

    fn rights(_: Dialect) -> Rights {
        Rights::Admin
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionName<'a> {
    pub key: &'a SessionKey,
    pub agent_id: &'a AgentId,
}

/// The gateway's own calls refuse a session that has moved on from this conversation.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Guard {
    expected_session_id: SessionId,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_lifecycle_revision: Option<String>,
}

impl Guard {
    pub fn of(entry: &Entry) -> Self {
        Self {
            expected_session_id: entry.session_id().unwrap_or_default(),
            expected_lifecycle_revision: entry.text("lifecycleRevision"),
        }
    }
}

/// Lists neither archived sessions nor single cron runs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListSessions<'a> {
    pub agent_id: &'a AgentId,
    pub search: &'a str,
    pub include_global: bool,
    pub include_unknown: bool,
}

#[derive(Deserialize)]
pub struct SessionList {
    pub sessions: Vec<ListedSession>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedSession {
    pub key: SessionKey,
    /// Required, but null for an entry that has no such time.
    #[serde(deserialize_with = "Option::deserialize")]
    pub updated_at: Option<f64>,
    pub has_active_run: bool,
    /// The gateway leaves it out for a session that has had no sub-agent.
    #[serde(default)]
    pub has_active_subagent_run: bool,
}

impl Call for ListSessions<'_> {
    const METHOD: &'static str = "sessions.list";
    type Answer = SessionList;
}

/// A page of whole rows, archived sessions included.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListRows<'a> {
    agent_id: &'a AgentId,
    #[serde(skip_serializing_if = "Option::is_none")]
    search: Option<&'a str>,
    limit: u32,
    pub offset: u32,
    archived: &'static str,
    include_global: bool,
    include_unknown: bool,
}

impl<'a> ListRows<'a> {
    pub fn first(agent_id: &'a AgentId, search: Option<&'a str>, limit: u32) -> Self {
        Self { agent_id, search, limit, offset: 0, archived: "all", include_global: true, include_unknown: true }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageOfRows {
    pub sessions: Vec<Entry>,
    pub next_offset: Option<u32>,
}

impl Call for ListRows<'_> {
    const METHOD: &'static str = ListSessions::METHOD;
    type Answer = PageOfRows;
}

/// The last messages of a session's conversation, oldest first.
#[derive(Serialize)]
pub struct ReadMessages<'a>(pub ReadHistory<'a>);

#[derive(Deserialize)]
pub struct Messages {
    pub messages: Vec<Box<serde_json::value::RawValue>>,
}

impl Call for ReadMessages<'_> {
    const METHOD: &'static str = ReadHistory::METHOD;
    type Answer = Messages;
}

/// Aborts any turn in the session.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResetSession<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub reason: ResetHook,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_session_id: Option<&'a SessionId>,
}

impl Call for ResetSession<'_> {
    const METHOD: &'static str = "sessions.reset";
    type Answer = IgnoredAny;
}

/// Aborts any turn in the session.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeleteSession<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    #[serde(flatten)]
    pub guard: Guard,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_session_updated_at: Option<Timestamp>,
    /// The gateway's word for moving the transcript to an archive. Otherwise it is left unreferenced.
    pub delete_transcript: bool,
    pub archived_only: bool,
}

#[derive(Deserialize)]
pub struct Deletion {
    pub deleted: bool,
    /// The paths of the transcripts' archives.
    #[serde(default)]
    pub archived: Vec<String>,
}

impl Call for DeleteSession<'_> {
    const METHOD: &'static str = "sessions.delete";
    type Answer = Deletion;
}

/// Its answer holds users' text, and is not read.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadHistory<'a> {
    pub session_key: &'a SessionKey,
    pub agent_id: &'a AgentId,
    pub limit: u32,
    #[serde(flatten)]
    pub earlier: Option<EarlierTranscript<'a>>,
}

/// The gateway takes a transcript's id only together with a message's.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EarlierTranscript<'a> {
    pub session_id: &'a SessionId,
    pub message_id: &'a str,
}

impl Call for ReadHistory<'_> {
    const METHOD: &'static str = "chat.history";
    type Answer = IgnoredAny;
}

#[derive(Serialize)]
pub struct SetArchived<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    #[serde(flatten)]
    pub guard: Option<Guard>,
    pub archived: bool,
}

impl Call for SetArchived<'_> {
    const METHOD: &'static str = "sessions.patch";
    type Answer = IgnoredAny;

    fn rights(_: Dialect) -> Rights {
        Rights::Stranger
    }
}

#[derive(Serialize)]
pub struct SetModel<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    /// `provider/name`.
    pub model: String,
}

impl Call for SetModel<'_> {
    const METHOD: &'static str = "sessions.patch";
    type Answer = IgnoredAny;

    /// From 2026.8 on, an admin's choice could become the agent's default. Before, only an admin may choose.
    fn rights(dialect: Dialect) -> Rights {
        if dialect == Dialect::V7 { Rights::Admin } else { Rights::Stranger }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartTurn<'a> {
    pub agent_id: &'a AgentId,
    pub session_key: &'a SessionKey,
    pub message: String,
    /// It becomes the run's id.
    pub idempotency_key: String,
    #[serde(flatten)]
    pub route: ReplyRoute<'a>,
    /// The guild or team, under which the gateway finds a room's tool rules. It takes the room's id from the key, and
    /// would drop this beside a `groupId` that is spelt otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_space: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_system_prompt: Option<&'a str>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplyRoute<'a> {
    pub deliver: bool,
    pub channel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_id: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct GatewayRun {
    pub status: RunStatus,
    /// Text, in the releases that are known.
    #[serde(default)]
    pub error: serde_json::Value,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Accepted,
    InFlight,
    Ok,
    Error,
    #[serde(other)]
    Other,
}

impl Call for StartTurn<'_> {
    const METHOD: &'static str = "agent";
    type Answer = GatewayRun;

    fn rights(_: Dialect) -> Rights {
        Rights::Stranger
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitForTurn {
    pub run_id: String,
    pub timeout_ms: u32,
}

impl Call for WaitForTurn {
    const METHOD: &'static str = "agent.wait";
    type Answer = GatewayRun;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListCronJobs {
    pub include_disabled: bool,
    pub limit: usize,
    pub offset: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageOfCronJobs {
    pub jobs: Vec<serde_json::Value>,
    pub has_more: bool,
}

impl Call for ListCronJobs {
    const METHOD: &'static str = "cron.list";
    type Answer = PageOfCronJobs;
}

#[derive(Serialize)]
pub struct ListChannels {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Channels {
    channel_accounts: HashMap<String, Vec<ListedAccount>>,
}

/// The gateway's schema makes both flags optional, and an account that it lists without them works.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedAccount {
    account_id: String,
    configured: Option<bool>,
    enabled: Option<bool>,
}

impl Channels {
    pub fn can_send(&self, channel: &str, account_id: &str) -> bool {
        let is_usable = |account: &ListedAccount| account.configured != Some(false) && account.enabled != Some(false);
        let mut accounts = self.channel_accounts.get(channel).into_iter().flatten();
        accounts.any(|account| account.account_id == account_id && is_usable(account))
    }
}

impl Call for ListChannels {
    const METHOD: &'static str = "channels.status";
    type Answer = Channels;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SystemEvent<'a> {
    pub session_key: &'a SessionKey,
    pub text: String,
}

#[derive(Deserialize)]
pub struct Queued {
    pub ok: bool,
}

impl Call for SystemEvent<'_> {
    const METHOD: &'static str = "system-event";
    type Answer = Queued;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wake<'a> {
    pub mode: &'static str,
    pub agent_id: &'a AgentId,
    pub text: &'a str,
    /// Naming one also brings its heartbeat forward, if it has one. `None` is the main session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_key: Option<&'a SessionKey>,
}

impl Call for Wake<'_> {
    const METHOD: &'static str = "wake";
    type Answer = Queued;

    fn rights(_: Dialect) -> Rights {
        Rights::Stranger
    }
}

/// A search makes the gateway index every transcript that it has not indexed yet. The answer is not read.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Search<'a> {
    pub agent_id: &'a AgentId,
    pub session_keys: [&'a SessionKey; 1],
    pub query: &'a str,
}

impl Call for Search<'_> {
    const METHOD: &'static str = "sessions.search";
    type Answer = IgnoredAny;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddMember<'a> {
    pub agent_id: &'a AgentId,
    pub session_key: &'a SessionKey,
    pub identity_id: &'a str,
}

impl Call for AddMember<'_> {
    const METHOD: &'static str = "session.members.add";
    type Answer = IgnoredAny;
}
