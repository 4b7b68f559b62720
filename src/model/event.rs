//! One line of a transcript, read without copying. A field of the wrong type counts as absent.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Timestamp;
use super::json::text;
use super::time::{self, Zone};

type Field<'a> = Option<&'a RawValue>;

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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(borrow)]
    r#type: Field<'a>,
    id: Field<'a>,
    timestamp: Field<'a>,
    #[serde(default, deserialize_with = "even_if_null")]
    parent_id: Field<'a>,
    #[serde(default, deserialize_with = "even_if_null")]
    target_id: Field<'a>,
    #[serde(default, deserialize_with = "even_if_null")]
    append_parent_id: Field<'a>,
    append_mode: Field<'a>,
    message: Field<'a>,
    content: Field<'a>,
    reason: Field<'a>,
    summary: Field<'a>,
    custom_type: Field<'a>,
    details: Field<'a>,
    data: Field<'a>,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Field<'de>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

/// Serde would also fill a struct from an array.
fn object<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    if json.trim_start().starts_with('{') { serde_json::from_str(json).ok() } else { None }
}

/// One field of an object.
fn member<'a>(parent: Field<'a>, name: &str) -> Field<'a> {
    object::<HashMap<Cow<str>, &RawValue>>(parent?.get())?.remove(name)
}

fn number(field: Field) -> Option<f64> {
    field?.get().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

fn reference(field: Field<'_>) -> Reference<'_> {
    match field {
        Some(raw) if raw.get() == "null" => Reference::Start,
        _ => text(field).map_or(Reference::NotGiven, Reference::Event),
    }
}

impl<'a> Event<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        object(json)
    }

    pub fn kind(&self) -> EventKind {
        match text(self.r#type).as_deref() {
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

    /// A time that names no zone is in UTC.
    pub fn at(&self) -> Option<Timestamp> {
        time::parse(&self.timestamp()?, &Zone::utc())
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
        object(self.message?.get())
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

fn model_name(provider: Field, model: Field) -> Option<String> {
    let model = text(model)?;
    Some(format!("{}/{model}", text(provider).unwrap_or_default()))
}

/// What one call to the model took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub tokens: u64,
    /// 0 where the gateway knows no price.
    pub cost_usd: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message<'a> {
    #[serde(borrow)]
    role: Field<'a>,
    content: Field<'a>,
    timestamp: Field<'a>,
    tool_call_id: Field<'a>,
    provider: Field<'a>,
    model: Field<'a>,
    stop_reason: Field<'a>,
    error_message: Field<'a>,
    idempotency_key: Field<'a>,
    usage: Field<'a>,
    provenance: Field<'a>,
    #[serde(rename = "__openclaw")]
    about: Field<'a>,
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
        let as_text = || time::parse(&text(self.timestamp)?, &Zone::utc());
        in_millis.map(|millis| Timestamp::from_millis(millis as i64)).or_else(as_text)
    }

    /// The event's time is that of its writing, which for a copy is long after. Nothing is said after it is written.
    pub fn said_at(&self, event: &Event) -> Option<Timestamp> {
        self.own_time().into_iter().chain(event.at()).min()
    }

    /// The call that a tool's output answers.
    pub fn tool_call_id(&self) -> Option<Cow<'a, str>> {
        text(self.tool_call_id)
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

    /// A copy of something that the gateway sent, or a note of its own. No model wrote it.
    pub fn is_gateways_own(&self) -> bool {
        text(self.provider).is_some_and(|provider| provider == "openclaw")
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
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct About<'a> {
            #[serde(borrow)]
            sender_name: Field<'a>,
            sender_username: Field<'a>,
            sender_id: Field<'a>,
            sender_is_owner: Field<'a>,
            transport: Field<'a>,
        }
        let Some(about) = self.about.and_then(|raw| object::<About>(raw.get())) else { return Sender::default() };
        let as_number = || about.sender_id.filter(|id| number(Some(id)).is_some()).map(|id| id.get().into());
        Sender {
            name: text(about.sender_name),
            username: text(about.sender_username),
            id: text(about.sender_id).or_else(as_number),
            channel: text(member(about.transport, "channel")),
            is_owner: about.sender_is_owner.is_some_and(|flag| flag.get() == "true"),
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

    pub fn usage(&self) -> Usage {
        let count = |name| number(member(self.usage, name));
        let sum_of_parts = || ["input", "output", "cacheRead", "cacheWrite"].into_iter().filter_map(count).sum();
        Usage {
            tokens: count("totalTokens").unwrap_or_else(sum_of_parts) as u64,
            cost_usd: number(member(member(self.usage, "cost"), "total")).unwrap_or(0.0),
        }
    }

    pub fn failure(&self) -> Option<Failure<'a>> {
        match text(self.stop_reason).as_deref() {
            Some("error") => Some(Failure::Error(text(self.error_message))),
            Some("aborted") => Some(Failure::Aborted),
            _ => None,
        }
    }
}

/// What a message or a notice holds: a string, or a list of blocks.
#[derive(Clone, Copy)]
pub struct Content<'a>(pub Field<'a>);

#[derive(Debug, PartialEq, Eq)]
pub enum Block<'a> {
    Text(Cow<'a, str>),
    /// An image, a tool call or the like.
    Other {
        kind: Cow<'a, str>,
        name: Option<Cow<'a, str>>,
    },
}

impl<'a> Block<'a> {
    fn parse(raw: &'a RawValue) -> Option<Self> {
        #[derive(Deserialize)]
        struct Fields<'a> {
            #[serde(borrow)]
            r#type: Field<'a>,
            text: Field<'a>,
            name: Field<'a>,
        }
        let fields: Fields = object(raw.get())?;
        let kind = text(fields.r#type)?;
        match &*kind {
            "text" | "input_text" | "output_text" => text(fields.text).map(Self::Text),
            _ => Some(Self::Other { kind, name: text(fields.name) }),
        }
    }
}

impl<'a> Content<'a> {
    pub fn blocks(self) -> Vec<Block<'a>> {
        if let Some(whole) = text(self.0) {
            return vec![Block::Text(whole)];
        }
        let Some(list) = self.0 else { return Vec::new() };
        let blocks: Vec<&RawValue> = serde_json::from_str(list.get()).unwrap_or_default();
        blocks.into_iter().filter_map(Block::parse).collect()
    }

    pub fn texts(self) -> impl Iterator<Item = Cow<'a, str>> {
        self.blocks().into_iter().filter_map(|block| match block {
            Block::Text(text) => Some(text),
            Block::Other { .. } => None,
        })
    }

    pub fn text(self) -> String {
        self.texts().collect::<Vec<_>>().join("\n")
    }
}
