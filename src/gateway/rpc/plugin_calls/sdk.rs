//! The plugin's calls that use the SDK alone.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ArchiveIfIdle, Expected, IfIdle, ResetIfIdle, SetHeld, UnarchiveIfIdle};
use crate::gateway::rpc::calls::{Call, SessionName};
use crate::model::{Entry, SessionKey};

#[derive(Serialize)]
pub struct SelfTest {}

#[derive(Deserialize)]
pub struct MissingCalls {
    pub failed: Vec<String>,
}

impl Call for SelfTest {
    const METHOD: &'static str = "sessionwarden.sdk.selfTest";
    type Answer = MissingCalls;
}

#[derive(Serialize)]
pub struct Mark<'a> {
    #[serde(flatten)]
    pub reset: ResetIfIdle<'a>,
    /// From [`crate::policy::live::mark::fields`], as in the calls below.
    pub fields: Map<String, Value>,
}

impl Call for Mark<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.resetIfIdle";
    type Answer = IfIdle;
}

#[derive(Serialize)]
pub struct Archive<'a>(pub ArchiveIfIdle<'a>);

impl Call for Archive<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.archiveIfIdle";
    type Answer = IfIdle;
}

#[derive(Serialize)]
pub struct Unarchive<'a>(pub UnarchiveIfIdle<'a>);

impl Call for Unarchive<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.unarchiveIfIdle";
    type Answer = IfIdle;
}

#[derive(Serialize)]
pub struct Hold<'a>(pub SetHeld<'a>);

impl Call for Hold<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.setHeld";
    type Answer = IfIdle;
}

/// Removes these events, if the transcript ends with them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cut<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub expect: Expected,
    pub event_ids: &'a [String],
    pub fields: Map<String, Value>,
}

impl Call for Cut<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.cutIfIdle";
    type Answer = IfIdle;
}

/// Adds to the events for a [`Replay`].
#[derive(Serialize)]
pub struct Upload<'a> {
    pub id: &'a str,
    /// Each as its JSON text, which keeps half a surrogate pair.
    pub events: &'a [String],
}

impl Call for Upload<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.upload";
    type Answer = IgnoredAny;
}

#[derive(Serialize)]
pub struct Replay<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub upload: &'a str,
    #[serde(flatten)]
    pub into: ReplayInto<'a>,
    pub fields: Map<String, Value>,
}

#[derive(Serialize)]
pub enum ReplayInto<'a> {
    /// Behind a mark, in the transcript of the session that the key has. An event with no parent follows the mark.
    #[serde(rename = "expect")]
    Session(Expected),
    /// The key must have no session.
    #[serde(rename = "entry")]
    NewEntry(&'a Entry),
}

impl Call for Replay<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.replayIfIdle";
    type Answer = IfIdle;
}

/// A message to a chat, with no turn and no trace in any session.
#[derive(Serialize)]
pub struct SendText<'a> {
    /// The plugin sends no second message under it.
    pub id: &'a str,
    pub channel: &'a str,
    pub to: &'a str,
    /// Markdown.
    pub text: &'a str,
}

#[derive(Deserialize)]
pub struct Delivery {
    pub sent: bool,
    #[serde(default)]
    pub error: String,
}

impl Call for SendText<'_> {
    const METHOD: &'static str = "sessionwarden.sdk.send";
    type Answer = Delivery;
}

#[derive(Serialize)]
pub struct DescribePauses {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PauseHooks {
    /// The config that the plugin was loaded with lets it add them.
    pub is_allowed: bool,
    pub is_active: bool,
}

impl Call for DescribePauses {
    const METHOD: &'static str = "sessionwarden.describePauses";
    type Answer = PauseHooks;
}

/// The gateway's own call, for what the SDK does not show. A release that lacks `activeOnly` refuses it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListRunning {
    active_only: bool,
    include_global: bool,
    limit: usize,
}

impl ListRunning {
    pub const LIMIT: usize = 100;
}

impl Default for ListRunning {
    fn default() -> Self {
        Self { active_only: true, include_global: true, limit: Self::LIMIT }
    }
}

#[derive(Deserialize)]
pub struct RunningSessions {
    pub sessions: Vec<RunningSession>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningSession {
    pub key: SessionKey,
    pub spawned_by: Option<String>,
}

impl Call for ListRunning {
    const METHOD: &'static str = "sessions.list";
    type Answer = RunningSessions;
}
