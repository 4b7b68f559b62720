//! One line of a transcript, read without copying. A field of the wrong type counts as absent.

mod content;
mod message;
mod usage;

use std::borrow::Cow;
use std::sync::LazyLock;

pub use content::{Block, Content};
pub use message::{Failure, Message, Sender};

use super::Timestamp;
use super::json::{Field, text};
use super::json_fields::{Fields, Place, is_object, member, object};
use super::time::{self, Zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Header,
    Message,
    Notice,
    /// A new conversation begins here, in the same transcript.
    Reset,
    /// A compaction.
    Summary,
    /// Chooses the event from which the conversation goes on, as a rewind does.
    Leaf,
    /// A change of model, a label or the like. It has a place among the messages.
    Setting,
    Unknown,
}

/// How one event names another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference<'a> {
    NotGiven,
    /// The start of the transcript.
    Start,
    Event(Cow<'a, str>),
}

#[derive(Default)]
pub struct Event<'a> {
    r#type: Field<'a>,
    id: Field<'a>,
    timestamp: Field<'a>,
    parent_id: Field<'a>,
    target_id: Field<'a>,
    append_parent_id: Field<'a>,
    append_mode: Field<'a>,
    parent_session: Field<'a>,
    content: Field<'a>,
    reason: Field<'a>,
    summary: Field<'a>,
    custom_type: Field<'a>,
    details: Field<'a>,
    data: Field<'a>,
    message: Field<'a>,
    message_fields: Message<'a>,
}

impl<'a> Fields<'a> for Event<'a> {
    fn place_of(&mut self, name: &str) -> Place<'_, 'a> {
        Place::Value(match name {
            "type" => &mut self.r#type,
            "id" => &mut self.id,
            "timestamp" => &mut self.timestamp,
            "parentId" => &mut self.parent_id,
            "targetId" => &mut self.target_id,
            "appendParentId" => &mut self.append_parent_id,
            "appendMode" => &mut self.append_mode,
            "parentSession" => &mut self.parent_session,
            "content" => &mut self.content,
            "reason" => &mut self.reason,
            "summary" => &mut self.summary,
            "customType" => &mut self.custom_type,
            "details" => &mut self.details,
            "data" => &mut self.data,
            "message" => {
                self.message_fields = Message::default();
                return Place::Object(&mut self.message, &mut self.message_fields);
            }
            _ => return Place::Unused,
        })
    }
}

fn number(field: Field) -> Option<f64> {
    let json = field?;
    // Nearly all are whole, and those are quicker to read.
    let whole = json.parse::<u64>().ok().map(|whole| whole as f64);
    whole.or_else(|| json.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0))
}

/// A time that names no zone is in UTC.
fn instant(field: Field) -> Option<Timestamp> {
    static UTC: LazyLock<Zone> = LazyLock::new(Zone::utc);
    time::parse(&text(field)?, &UTC)
}

fn kind_of(field: Field) -> EventKind {
    match text(field).as_deref() {
        Some("session") => EventKind::Header,
        Some("message") => EventKind::Message,
        Some("custom_message") => EventKind::Notice,
        Some("reset") => EventKind::Reset,
        Some("compaction") => EventKind::Summary,
        Some("leaf") => EventKind::Leaf,
        Some("branch_summary" | "model_change" | "thinking_level_change" | "custom" | "label" | "session_info") => {
            EventKind::Setting
        }
        _ => EventKind::Unknown,
    }
}

fn reference(field: Field<'_>) -> Reference<'_> {
    match field {
        Some("null") => Reference::Start,
        _ => text(field).map_or(Reference::NotGiven, Reference::Event),
    }
}

impl<'a> Event<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        object(json)
    }

    pub fn kind(&self) -> EventKind {
        kind_of(self.r#type)
    }

    /// As it is stored, where [`Self::kind`] is not exact enough.
    pub fn type_name(&self) -> Option<Cow<'a, str>> {
        text(self.r#type)
    }

    pub fn custom_type(&self) -> Option<Cow<'a, str>> {
        text(self.custom_type)
    }

    pub fn id(&self) -> Option<Cow<'a, str>> {
        text(self.id)
    }

    pub fn timestamp(&self) -> Option<Cow<'a, str>> {
        text(self.timestamp)
    }

    pub fn at(&self) -> Option<Timestamp> {
        instant(self.timestamp)
    }

    pub fn parent(&self) -> Reference<'a> {
        reference(self.parent_id)
    }

    /// Where a [`EventKind::Leaf`] makes the conversation go on.
    pub fn target(&self) -> Reference<'a> {
        reference(self.target_id)
    }

    /// What the event after a [`EventKind::Leaf`] will name as its parent, if not the target.
    pub fn next_parent(&self) -> Reference<'a> {
        reference(self.append_parent_id)
    }

    /// It was recorded beside the conversation, which does not go on from it.
    pub fn is_aside(&self) -> bool {
        text(self.append_mode).is_some_and(|mode| mode == "side")
    }

    pub fn message(&self) -> Option<Message<'a>> {
        is_object(self.message).then_some(self.message_fields)
    }

    /// A header does if its transcript began as a fork.
    pub fn names_parent_session(&self) -> bool {
        self.parent_session.is_some_and(|parent| parent != "null")
    }

    /// A notice's.
    pub fn content(&self) -> Content<'a> {
        Content(self.content)
    }

    /// A reset's.
    pub fn reason(&self) -> Option<Cow<'a, str>> {
        text(self.reason)
    }

    pub fn summary(&self) -> Option<Cow<'a, str>> {
        text(self.summary)
    }

    /// The error in the notice that 2026.9 leaves in place of an answer, when a run fails before it reaches the model.
    pub fn failure_before_reply(&self) -> Option<Cow<'a, str>> {
        if text(self.custom_type)? != "run-failed-before-reply" {
            return None;
        }
        Some(text(member(self.details, "error")).unwrap_or_else(|| self.content().text().into()))
    }

    pub fn prompt_error(&self) -> Option<PromptError<'a>> {
        if text(self.custom_type)? != "openclaw:prompt-error" {
            return None;
        }
        Some(PromptError {
            error: text(member(self.data, "error"))?,
            run_id: text(member(self.data, "runId")),
            model: model_name(member(self.data, "provider"), member(self.data, "model")),
        })
    }
}

/// The gateway's record of a call to the model that threw, and so left no answer.
pub struct PromptError<'a> {
    pub error: Cow<'a, str>,
    pub run_id: Option<Cow<'a, str>>,
    /// As `provider/model`.
    pub model: Option<String>,
}

impl PromptError<'_> {
    /// A stop or a timeout cut the call off. The gateway stores only the exception's text, so nothing else tells.
    pub fn is_abort(&self) -> bool {
        self.error.to_lowercase().contains("abort")
    }
}

fn model_name(provider: Field, model: Field) -> Option<String> {
    let model = text(model)?;
    Some(format!("{}/{model}", text(provider).unwrap_or_default()))
}

/// An event's bytes from its message's role on, if its fields are in the order in which the gateway writes them.
fn from_role(json: &[u8]) -> Option<&[u8]> {
    let fields = json.get(1..)?;
    let (before, inner) = fields.split_at(memchr::memchr(b'{', fields)?);
    inner.strip_prefix(br#"{"role":"#).filter(|_| before.ends_with(br#","message":"#))
}

/// Told without parsing. False says nothing.
pub fn is_tool_output(json: &[u8]) -> bool {
    from_role(json).is_some_and(|role| role.starts_with(br#""toolResult""#))
}

/// As [`is_tool_output`], for a message in a user's role.
pub fn is_in_users_role(json: &[u8]) -> bool {
    from_role(json).is_some_and(|role| role.starts_with(br#""user""#))
}
