//! The message in an event.

use std::borrow::Cow;

use super::content::Content;
use super::usage::spend_in;
use super::{Event, instant, model_name, number};
use crate::model::Timestamp;
use crate::model::json::text;
use crate::model::json_fields::{json_fields, member, object};
use crate::model::spend::Spend;

json_fields! {
    pub struct Message {
        role: "role",
        content: "content",
        timestamp: "timestamp",
        tool_call_id: "toolCallId",
        is_error: "isError",
        provider: "provider",
        model: "model",
        stop_reason: "stopReason",
        error_message: "errorMessage",
        idempotency_key: "idempotencyKey",
        response_id: "responseId",
        usage: "usage",
        provenance: "provenance",
        about: "__openclaw",
    }
}

json_fields! {
    /// The gateway's record of a message's sender.
    struct About {
        sender_name: "senderName",
        sender_username: "senderUsername",
        sender_id: "senderId",
        sender_is_owner: "senderIsOwner",
        transport: "transport",
    }
}

/// Who wrote a message, as far as the gateway recorded it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sender<'a> {
    pub name: Option<Cow<'a, str>>,
    pub username: Option<Cow<'a, str>>,
    pub id: Option<Cow<'a, str>>,
    pub channel: Option<Cow<'a, str>>,
    pub is_owner: bool,
}

/// Why the model gave no answer, or only a part of one.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure<'a> {
    Error(Option<Cow<'a, str>>),
    Aborted,
}

impl<'a> Message<'a> {
    pub fn role(&self) -> Option<Cow<'a, str>> {
        text(self.role)
    }

    /// The time in the message itself. One before 2001 is in another unit, or no time at all.
    pub fn own_time(&self) -> Option<Timestamp> {
        let in_millis = number(self.timestamp).filter(|millis| *millis >= 1e12);
        in_millis.map(|millis| Timestamp::from_millis(millis as i64)).or_else(|| instant(self.timestamp))
    }

    /// The event's time is that of its writing, which for a copy is long after. Nothing is said after it is written.
    pub fn said_at(&self, event: &Event) -> Option<Timestamp> {
        self.own_time().into_iter().chain(event.at()).min()
    }

    /// The call that a tool's output answers.
    pub fn tool_call_id(&self) -> Option<Cow<'a, str>> {
        text(self.tool_call_id)
    }

    /// For a tool's output.
    pub fn is_error(&self) -> bool {
        self.is_error == Some("true")
    }

    /// As `provider/model`.
    pub fn model(&self) -> Option<String> {
        model_name(self.provider, self.model)
    }

    /// Whatever the reason for which it stopped. A timeout is an aborted answer with an error.
    pub fn error(&self) -> Option<Cow<'a, str>> {
        text(self.error_message)
    }

    pub fn stop_reason(&self) -> Option<Cow<'a, str>> {
        text(self.stop_reason)
    }

    /// A copy of something that the gateway sent, a note of its own, or a plugin's reply. No model wrote it.
    pub fn is_gateways_own(&self) -> bool {
        // Releases after 2026.9.6 store a plugin's reply under the model's name (read, not run).
        text(self.provider).is_some_and(|provider| provider == "openclaw")
            || self.idempotency_key().is_some_and(|key| key.starts_with("before-agent-reply:"))
    }

    pub fn idempotency_key(&self) -> Option<Cow<'a, str>> {
        text(self.idempotency_key)
    }

    /// It has a user's role, but another session sent it.
    pub fn is_from_another_session(&self) -> bool {
        text(member(self.provenance, "kind")).is_some_and(|kind| kind == "inter_session")
    }

    /// By the gateway's record alone.
    pub fn sender_fields(&self) -> Sender<'a> {
        let Some(about) = self.about.and_then(object::<About>) else { return Sender::default() };
        let as_number = || about.sender_id.filter(|id| number(Some(id)).is_some()).map(Cow::from);
        Sender {
            name: text(about.sender_name),
            username: text(about.sender_username),
            id: text(about.sender_id).or_else(as_number),
            channel: text(member(about.transport, "channel")),
            is_owner: about.sender_is_owner == Some("true"),
        }
    }

    pub fn content(&self) -> Content<'a> {
        Content(self.content)
    }

    pub fn run_id(&self) -> Option<Cow<'a, str>> {
        text(member(self.about, "runId"))
    }

    /// A prompt that the gateway wrote itself, such as a heartbeat's.
    pub fn has_no_human_sender(&self) -> bool {
        text(member(self.provenance, "kind")).is_some_and(|kind| kind == "internal_system")
    }

    /// The gateway recorded its sender, and nothing to say that a program sent it.
    pub fn is_from_recorded_person(&self) -> bool {
        self.sender_fields().id.is_some() && !self.has_no_human_sender() && !self.is_from_another_session()
    }

    /// For a prompt that the gateway wrote: `heartbeat`, `cron` or the like.
    pub fn source(&self) -> Option<Cow<'a, str>> {
        text(member(self.provenance, "sourceTool"))
    }

    /// What the gateway put in front of a cron job's prompt.
    pub fn prompt_prefix(&self) -> Option<Cow<'a, str>> {
        text(member(self.provenance, "sourcePromptPrefix"))
    }

    /// The provider's id for an answer.
    pub fn response_id(&self) -> Option<Cow<'a, str>> {
        text(self.response_id)
    }

    /// As one call to a model.
    pub fn usage(&self) -> Spend {
        spend_in(self.usage)
    }

    pub fn failure(&self) -> Option<Failure<'a>> {
        match text(self.stop_reason).as_deref() {
            Some("error") => Some(Failure::Error(text(self.error_message))),
            Some("aborted") => Some(Failure::Aborted),
            _ => None,
        }
    }
}
