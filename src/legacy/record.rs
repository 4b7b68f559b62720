//! The fields of a transcript line that an import looks at, found in one pass and without copying.

use std::borrow::Cow;

use super::fields::{MEDIA_FIELDS, id_of};
use crate::model::event::Content;
use crate::model::ids;
use crate::model::json::{Field, text};
use crate::model::json_fields::{Fields, Place, is_object, object};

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
    pub kind: Field<'a>,
    pub id: Field<'a>,
    pub parent_id: Field<'a>,
    pub timestamp: Field<'a>,
    pub append_mode: Field<'a>,
    pub first_kept_index: Field<'a>,
    message_json: Field<'a>,
    message: Option<Box<LineFields<'a>>>,
    pub role: Field<'a>,
    pub content: Field<'a>,
    pub text: Field<'a>,
    pub provider: Field<'a>,
    pub api: Field<'a>,
    pub idempotency_key: Field<'a>,
    exclude_from_context: Field<'a>,
    pub has_old_media: bool,
}

/// An id as the gateway indexes it: trimmed, and not blank. A number counts too.
pub(super) fn id(field: Field<'_>) -> Option<Cow<'_, str>> {
    match text(field) {
        Some(Cow::Borrowed(id)) => ids::non_blank(id).map(Cow::Borrowed),
        _ => id_of(field?).map(Cow::Owned),
    }
}

pub(super) fn is(field: Field, word: &str) -> bool {
    text(field).is_some_and(|text| text == word)
}

impl<'a> Fields<'a> for LineFields<'a> {
    fn place_of(&mut self, name: &str) -> Place<'_, 'a> {
        Place::Value(match name {
            "type" => &mut self.kind,
            "id" => &mut self.id,
            "parentId" => &mut self.parent_id,
            "timestamp" => &mut self.timestamp,
            "appendMode" => &mut self.append_mode,
            "firstKeptEntryIndex" => &mut self.first_kept_index,
            "role" => &mut self.role,
            "content" => &mut self.content,
            "text" => &mut self.text,
            "provider" => &mut self.provider,
            "api" => &mut self.api,
            "idempotencyKey" => &mut self.idempotency_key,
            "excludeFromContext" => &mut self.exclude_from_context,
            "message" => return Place::Object(&mut self.message_json, &mut **self.message.insert(Box::default())),
            _ => {
                self.has_old_media |= MEDIA_FIELDS.contains(&name);
                return Place::Unused;
            }
        })
    }
}

impl<'a> LineFields<'a> {
    /// `None` unless the whole text is one valid JSON object.
    pub fn parse(json: &'a str) -> Option<Self> {
        object(json)
    }

    pub fn has_message(&self) -> bool {
        self.message_json.is_some()
    }

    /// Only where `message` is an object.
    pub fn message(&self) -> Option<&Self> {
        self.message.as_deref().filter(|_| is_object(self.message_json))
    }

    pub fn is_excluded(&self) -> bool {
        self.exclude_from_context == Some("true")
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
        let message = self.message().filter(|_| is(self.kind, "message"))?;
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
