//! The calls of a restore beside a running gateway.

use serde::Serialize;
use serde::de::IgnoredAny;

use super::calls::{Call, Expected, IfIdle, SessionName};
use crate::model::{AgentId, Entry, SessionKey, Timestamp};

/// Gives a key this entry, if it is idle and as expected.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreIfIdle<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    /// Null if the key must have no session.
    pub expect: Option<Expected>,
    pub entry: &'a Entry,
    /// From this time on the plugin refuses the call.
    pub expires_at: Timestamp,
}

impl Call for RestoreIfIdle<'_> {
    const METHOD: &'static str = "sessionwarden.restoreIfIdle";
    type Answer = IfIdle;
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
