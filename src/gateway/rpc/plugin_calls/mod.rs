//! The calls that our plugin adds to the gateway. What [`super::calls`] says of missing fields holds here too.

pub mod sdk;

use std::marker::PhantomData;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::calls::{Call, GatewayRun, SessionName, WaitForTurn};
use super::{Dialect, Rights};
use crate::base::Result;
use crate::gateway::plugin::Build;
use crate::model::{AgentId, Entry, SessionId, Timestamp};
use crate::policy::carry::Note;
use crate::policy::commands::ResetHook;
use crate::policy::message::PeerKind;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SelfTest<'a> {
    pub agent_id: &'a AgentId,
}

/// A missing field fails the test.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SelfTestResult {
    pub version: String,
    pub digest: String,
    pub ok: bool,
    pub failed: Vec<String>,
}

impl Call for SelfTest<'_> {
    const METHOD: &'static str = "sessionwarden.selfTest";
    type Answer = SelfTestResult;
}

#[derive(Serialize)]
pub struct DescribeBuild {}

#[derive(Deserialize)]
pub struct BuildDescription {
    /// The plugin's.
    pub version: String,
    /// Of the plugin's code. An older plugin gives none.
    #[serde(default)]
    pub digest: String,
    id: String,
    node: PathBuf,
    program: PathBuf,
}

impl BuildDescription {
    pub fn of_release(self, release: &str) -> Build {
        Build { release: release.to_owned(), id: self.id, node: self.node, program: self.program }
    }
}

impl Call for DescribeBuild {
    const METHOD: &'static str = "sessionwarden.describeBuild";
    type Answer = BuildDescription;
}

/// The plugin refuses a session that differs from this. Null means that the entry has no such field.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expected {
    session_id: Option<SessionId>,
    updated_at: Option<Timestamp>,
    last_interaction_at: Option<Timestamp>,
    lifecycle_revision: Option<String>,
}

impl Expected {
    pub fn of(entry: &Entry) -> Self {
        Self {
            session_id: entry.session_id(),
            updated_at: entry.time("updatedAt"),
            last_interaction_at: entry.time("lastInteractionAt"),
            lifecycle_revision: entry.text("lifecycleRevision"),
        }
    }
}

#[derive(Serialize)]
pub struct ResetIfIdle<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub expect: Expected,
    pub reason: ResetHook,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'a Note>,
}

impl Call for ResetIfIdle<'_> {
    const METHOD: &'static str = "sessionwarden.resetIfIdle";
    type Answer = IfIdle;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveIfIdle<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub expect: Expected,
    pub archive_reason: &'a str,
}

impl Call for ArchiveIfIdle<'_> {
    const METHOD: &'static str = "sessionwarden.archiveIfIdle";
    type Answer = IfIdle;
}

/// It leaves the session's times as they are.
#[derive(Serialize)]
pub struct UnarchiveIfIdle<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub expect: Expected,
    /// The same write pins it.
    pub held: bool,
}

impl Call for UnarchiveIfIdle<'_> {
    const METHOD: &'static str = "sessionwarden.unarchiveIfIdle";
    type Answer = IfIdle;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IfIdle {
    pub done: bool,
    pub reason: Option<NotDone>,
    /// Whether a turn runs in any session. The SDK cannot tell.
    pub has_turns: Option<bool>,
    /// A reset's note is in the new conversation.
    #[serde(default)]
    pub carried: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotDone {
    Busy,
    Changed,
    Missing,
    Protected,
    /// A replay was cut short by a turn, with a part of its events written.
    Interrupted,
    /// A replay goes on. The same call waits for it again.
    Working,
    #[serde(other)]
    Unsupported,
}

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

/// Pins or unpins a session. It moves none of its times, and disturbs no turn.
#[derive(Serialize)]
pub struct SetHeld<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub held: bool,
}

impl Call for SetHeld<'_> {
    const METHOD: &'static str = "sessionwarden.setHeld";
    type Answer = IfIdle;
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartSendersTurn<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub run_id: String,
    pub message: String,
    /// Null gives a stranger's rights.
    pub sender: Option<Sender<'a>>,
    pub chat: SendersChat<'a>,
    /// Otherwise the reply stays in the transcript.
    pub deliver: bool,
    pub tool_policy: Option<&'a Value>,
    pub system_prompt: Option<&'a str>,
    pub skills: Option<&'a [String]>,
}

#[derive(Serialize)]
pub struct Sender<'a> {
    pub id: &'a str,
    pub name: Option<&'a str>,
    pub username: Option<&'a str>,
    pub e164: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SendersChat<'a> {
    pub channel: String,
    pub account_id: &'a str,
    pub kind: PeerKind,
    /// The gateway reads a room's id from it.
    pub from: String,
    pub to: &'a str,
    pub thread_id: Option<&'a str>,
    /// The guild or team.
    pub space: Option<&'a str>,
    /// What the gateway calls the conversation. Without it, the turn would rename it to its address.
    pub label: Option<String>,
}

impl Call for StartSendersTurn<'_> {
    const METHOD: &'static str = "sessionwarden.startTurn";
    type Answer = GatewayRun;
}

#[derive(Serialize)]
pub struct WaitForSendersTurn(pub WaitForTurn);

impl Call for WaitForSendersTurn {
    const METHOD: &'static str = "sessionwarden.waitForTurn";
    type Answer = GatewayRun;
}

#[derive(Serialize)]
pub struct RouteIfIdle<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub expect: Expected,
    /// The entry's field of that name.
    pub delivery: Value,
}

impl Call for RouteIfIdle<'_> {
    const METHOD: &'static str = "sessionwarden.routeIfIdle";
    type Answer = IfIdle;
}

/// A call's parameters, from which some can be taken out.
#[derive(Serialize)]
#[serde(transparent, bound = "")]
pub struct Params<C>(Map<String, Value>, #[serde(skip)] PhantomData<C>);

impl<C: Call> Params<C> {
    pub fn of(request: &C) -> Result<Self> {
        Ok(Self(serde_json::from_value(serde_json::to_value(request)?)?, PhantomData))
    }

    /// Whether it was there.
    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }
}

impl<C: Call> Call for Params<C> {
    const METHOD: &'static str = C::METHOD;
    type Answer = C::Answer;

    fn rights(dialect: Dialect) -> Rights {
        C::rights(dialect)
    }
}
