//! The calls that only a trial makes. `plugin-trial/index.js` answers all but the last.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::gateway::rpc::calls::Call;
use crate::model::SessionKey;

/// Starts the model.
#[derive(Serialize)]
pub struct Begin {}

impl Call for Begin {
    const METHOD: &'static str = "trial.begin";
    type Answer = IgnoredAny;
}

/// Where a message or a change can be kept waiting.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    /// A message, at its first hook.
    Dispatch,
    /// A message, in the model.
    Model,
    /// A change, before it writes.
    Commit,
    /// A change, between the transcript and the entry.
    Entry,
}

#[derive(Serialize)]
pub struct SetStop<'a> {
    pub key: &'a SessionKey,
    pub step: Stop,
}

impl Call for SetStop<'_> {
    const METHOD: &'static str = "trial.setStop";
    type Answer = IgnoredAny;
}

#[derive(Serialize)]
pub struct Release<'a> {
    pub key: &'a SessionKey,
}

impl Call for Release<'_> {
    const METHOD: &'static str = "trial.release";
    type Answer = IgnoredAny;
}

#[derive(Serialize)]
pub struct Look<'a> {
    pub key: &'a SessionKey,
    pub tag: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Seen {
    pub is_stopped: bool,
    pub has_run: bool,
    pub reset_hooks: u32,
    /// What the model was shown for the message with that tag.
    pub prompts: Vec<String>,
}

impl Call for Look<'_> {
    const METHOD: &'static str = "trial.look";
    type Answer = Seen;
}

/// A channel's message. It is answered when the gateway has done with it.
#[derive(Serialize)]
pub struct Say<'a> {
    pub key: &'a SessionKey,
    pub tag: &'a str,
    pub text: &'a str,
}

impl Call for Say<'_> {
    const METHOD: &'static str = "trial.say";
    type Answer = IgnoredAny;
}

/// A message from the gateway's web page or terminal.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChatSend<'a> {
    pub session_key: &'a SessionKey,
    pub message: &'a str,
    pub idempotency_key: &'a str,
}

impl Call for ChatSend<'_> {
    const METHOD: &'static str = "chat.send";
    type Answer = IgnoredAny;
}
