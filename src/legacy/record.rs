//! The fields of a transcript line that an import looks at, found in one pass and without copying.

use std::borrow::Cow;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fields::{MEDIA_FIELDS, id_of};
use crate::model::event::Content;
use crate::model::ids;
use crate::model::json::text;

type RawField<'a> = Option<&'a RawValue>;

/// The types that form a conversation's tree, apart from the `leaf` that moves its tip.
const TREE_TYPES: [&str; 10] = [
    "message",
    "compaction",
    "branch_summary",
    "model_change",
    "thinking_level_change",
    "custom",
    "custom_message",
    "label",
    "session_info",
    "reset",
];

/// An event, or the message in one, or a block of that message's content.
#[derive(Default)]
pub(super) struct LineFields<'a> {
    pub kind: RawField<'a>,
    pub id: RawField<'a>,
    pub parent_id: RawField<'a>,
    pub timestamp: RawField<'a>,
    pub append_mode: RawField<'a>,
    pub first_kept_index: RawField<'a>,
    pub has_message: bool,
    /// Only where `message` is an object.
    pub message: Option<Box<LineFields<'a>>>,
    pub role: RawField<'a>,
    pub content: RawField<'a>,
    pub text: RawField<'a>,
    pub provider: RawField<'a>,
    pub api: RawField<'a>,
    pub idempotency_key: RawField<'a>,
    pub is_excluded: bool,
    pub has_old_media: bool,
}

/// An id as the gateway indexes it: trimmed, and not blank. A number counts too.
pub(super) fn id(field: RawField<'_>) -> Option<Cow<'_, str>> {
    match text(field) {
        Some(Cow::Borrowed(id)) => ids::non_blank(id).map(Cow::Borrowed),
        _ => id_of(field?).map(Cow::Owned),
    }
}

pub(super) fn is(field: RawField, word: &str) -> bool {
    text(field).is_some_and(|text| text == word)
}

#[derive(Clone, Copy)]
struct Fields {
    into_message: bool,
}

impl<'de> DeserializeSeed<'de> for Fields {
    type Value = LineFields<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<LineFields<'de>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = LineFields<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    // Keys and values stay raw, since a `str` cannot hold the half surrogates that JavaScript writes.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<LineFields<'de>, A::Error> {
        let mut record = LineFields::default();
        while let Some(name) = map.next_key::<&RawValue>()? {
            let name = text(Some(name)).unwrap_or_default();
            record.has_message |= name == "message";
            if name == "message" && self.into_message {
                record.message = Some(Box::new(map.next_value_seed(Self { into_message: false })?));
                continue;
            }
            let value = Some(map.next_value::<&RawValue>()?);
            match &*name {
                "type" => record.kind = value,
                "id" => record.id = value,
                "parentId" => record.parent_id = value,
                "timestamp" => record.timestamp = value,
                "appendMode" => record.append_mode = value,
                "firstKeptEntryIndex" => record.first_kept_index = value,
                "role" => record.role = value,
                "content" => record.content = value,
                "text" => record.text = value,
                "provider" => record.provider = value,
                "api" => record.api = value,
                "idempotencyKey" => record.idempotency_key = value,
                "excludeFromContext" => record.is_excluded = value.is_some_and(|flag| flag.get() == "true"),
                name => record.has_old_media |= MEDIA_FIELDS.contains(&name),
            }
        }
        Ok(record)
    }
}

impl<'a> LineFields<'a> {
    /// `None` unless the whole text is one valid JSON object.
    pub fn parse(json: &'a str) -> Option<Self> {
        let attempt = |into_message| {
            let mut parser = serde_json::Deserializer::from_str(json);
            let record = Fields { into_message }.deserialize(&mut parser)?;
            parser.end().map(|()| record)
        };
        match attempt(true) {
            Err(error) if error.is_data() => attempt(false).ok(),
            first => first.ok(),
        }
    }

    pub fn is_header(&self) -> bool {
        is(self.kind, "session")
    }

    pub fn is_in_tree(&self) -> bool {
        text(self.kind).is_some_and(|kind| TREE_TYPES.contains(&&*kind))
    }

    /// Whether this is surely a line of a transcript, and not a part of one or something else altogether.
    pub fn is_event(&self) -> bool {
        (self.is_in_tree() || self.is_header() || is(self.kind, "leaf")) && self.timestamp.is_some()
    }

    /// The role and text that the gateway's search holds for this event.
    pub fn searchable(&self) -> Option<(&'static str, Cow<'a, str>)> {
        let message = self.message.as_ref().filter(|_| is(self.kind, "message"))?;
        let role = ["user", "assistant"].into_iter().find(|role| is(message.role, role))?;
        if let Some(whole) = text(message.content).or_else(|| text(message.text)) {
            return Some((role, ids::non_blank(&whole)?.to_owned().into()));
        }
        let texts = Content(message.content).texts();
        let joined = texts.filter(|text| ids::non_blank(text).is_some()).reduce(|mut all, next| {
            all.to_mut().extend(["\n", &next]);
            all
        });
        Some((role, joined?))
    }
}
