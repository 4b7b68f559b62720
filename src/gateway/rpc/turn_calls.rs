//! The plugin's calls for spooled messages: a turn under its sender's id, and a new route.

use serde::Serialize;
use serde_json::Value;

use super::calls::{Call, Expected, IfIdle, Run, SessionName, WaitForTurn};
use crate::policy::message::PeerKind;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StartSendersTurn<'a> {
    #[serde(flatten)]
    pub session: SessionName<'a>,
    pub run_id: String,
    pub message: String,
    pub sender: Sender<'a>,
    pub chat: SendersChat<'a>,
    /// Otherwise the reply stays in the transcript.
    pub deliver: bool,
    pub tool_policy: Option<&'a Value>,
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
}

impl Call for StartSendersTurn<'_> {
    const METHOD: &'static str = "sessionwarden.startTurn";
    type Answer = Run;
}

#[derive(Serialize)]
pub struct WaitForSendersTurn(pub WaitForTurn);

impl Call for WaitForSendersTurn {
    const METHOD: &'static str = "sessionwarden.waitForTurn";
    type Answer = Run;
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
