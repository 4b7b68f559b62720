//! One line of a transcript, read without copying. A field of the wrong type counts as absent.

use std::borrow::Cow;
use std::sync::LazyLock;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Timestamp;
use super::json::text;
use super::spend::Spend;
use super::time::{self, Zone};

type Field<'a> = Option<&'a RawValue>;

/// No call to a model comes near these. A greater figure counts as not recorded, or it alone would use up a budget.
const MOST_TOKENS: f64 = 1e10;
const MOST_DOLLARS: f64 = 1e6;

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
    struct Named<'n>(&'n str);
    impl<'de> Visitor<'de> for Named<'_> {
        type Value = Field<'de>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Field<'de>, A::Error> {
            let mut found = None;
            while let Some((name, value)) = fields.next_entry::<&RawValue, &RawValue>()? {
                if text(Some(name)).is_some_and(|name| name == self.0) {
                    found = Some(value);
                }
            }
            Ok(found)
        }
    }
    serde_json::Deserializer::from_str(parent?.get()).deserialize_map(Named(name)).ok()?
}

fn number(field: Field) -> Option<f64> {
    field?.get().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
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
        Some(raw) if raw.get() == "null" => Reference::Start,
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

/// An event and its message, read in one pass. [`Event`] takes two, and has the other fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageEvent<'a> {
    #[serde(borrow)]
    r#type: Field<'a>,
    id: Field<'a>,
    timestamp: Field<'a>,
    parent_session: Field<'a>,
    pub message: Option<Message<'a>>,
}

impl<'a> MessageEvent<'a> {
    pub fn parse(json: &'a str) -> Option<Self> {
        object(json)
    }

    pub fn kind(&self) -> EventKind {
        kind_of(self.r#type)
    }

    pub fn id(&self) -> Option<Cow<'a, str>> {
        text(self.id)
    }

    pub fn at(&self) -> Option<Timestamp> {
        instant(self.timestamp)
    }

    /// As [`Message::said_at`].
    pub fn said_at(&self, message: &Message) -> Option<Timestamp> {
        message.own_time().into_iter().chain(self.at()).min()
    }

    /// A header does if its transcript began as a fork.
    pub fn names_parent_session(&self) -> bool {
        self.parent_session.is_some()
    }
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

/// A message's `usage`. Old transcripts can have it in a provider's own words.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage<'a> {
    #[serde(borrow)]
    input: Field<'a>,
    output: Field<'a>,
    cache_read: Field<'a>,
    cache_write: Field<'a>,
    total_tokens: Field<'a>,
    cost: Field<'a>,
    #[serde(alias = "input_tokens", alias = "prompt_tokens")]
    input_tokens: Field<'a>,
    #[serde(alias = "output_tokens", alias = "completion_tokens")]
    output_tokens: Field<'a>,
    #[serde(rename = "cache_read_input_tokens")]
    read_from_cache: Field<'a>,
    #[serde(rename = "cache_creation_input_tokens")]
    written_to_cache: Field<'a>,
    #[serde(alias = "total_tokens")]
    total: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cost<'a> {
    #[serde(borrow)]
    total: Field<'a>,
    total_origin: Field<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message<'a> {
    #[serde(borrow)]
    role: Field<'a>,
    content: Field<'a>,
    timestamp: Field<'a>,
    tool_call_id: Field<'a>,
    is_error: Field<'a>,
    provider: Field<'a>,
    model: Field<'a>,
    stop_reason: Field<'a>,
    error_message: Field<'a>,
    idempotency_key: Field<'a>,
    response_id: Field<'a>,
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
        self.is_error.is_some_and(|flag| flag.get() == "true")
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
        let usage: Usage = self.usage.and_then(|raw| object(raw.get())).unwrap_or_default();
        let count = |field: Field, other: Field| {
            number(field.or(other)).filter(|tokens| *tokens <= MOST_TOKENS).unwrap_or(0.0) as u64
        };
        let (input, output) = (count(usage.input, usage.input_tokens), count(usage.output, usage.output_tokens));
        let cache_read = count(usage.cache_read, usage.read_from_cache);
        let cache_write = count(usage.cache_write, usage.written_to_cache);
        let tokens = match count(usage.total_tokens, usage.total) {
            0 => [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add),
            total => total,
        };
        // The gateway records 0 for a model with no prices. Only a provider's own bill can say that a call was free.
        let cost: Cost = usage.cost.and_then(|raw| object(raw.get())).unwrap_or_default();
        let recorded = number(cost.total).filter(|dollars| *dollars <= MOST_DOLLARS);
        let cost_usd = recorded.unwrap_or(0.0);
        let is_billed =
            || recorded.is_some() && text(cost.total_origin).is_some_and(|origin| origin == "provider-billed");
        let unpriced_tokens = if cost_usd > 0.0 || is_billed() { 0 } else { tokens };
        Spend { calls: 1, tokens, input, output, cache_read, cache_write, unpriced_tokens, cost_usd }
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

    /// Each tool's name, and the JSON of its arguments.
    pub fn tool_calls(self) -> impl Iterator<Item = (Cow<'a, str>, &'a str)> {
        let blocks: Vec<&RawValue> = self.0.and_then(|list| serde_json::from_str(list.get()).ok()).unwrap_or_default();
        blocks.into_iter().map(Some).filter_map(|block| {
            text(member(block, "type")).filter(|kind| matches!(&**kind, "toolCall" | "toolUse" | "tool_use"))?;
            let arguments = member(block, "arguments").or_else(|| member(block, "input"));
            Some((text(member(block, "name"))?, arguments.map_or("", RawValue::get)))
        })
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
