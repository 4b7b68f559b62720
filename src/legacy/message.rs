//! Old forms of a message, which the gateway converts only while it imports or upgrades.

use serde_json::value::RawValue;

use super::fields::{MEDIA_FIELDS, word};
use super::record::{LineFields, is};
use crate::model::json::text_of;
use crate::model::{Entry, ids};

/// Words that stand where a MIME type should.
const MEDIA_KINDS: [&str; 6] = ["image", "audio", "video", "document", "sticker", "unknown"];

fn has_bare_content(message: &LineFields) -> bool {
    match message.content.and_then(|content| content.bytes().next()) {
        Some(b'"') => is(message.role, "assistant") || is(message.role, "toolResult"),
        Some(b'{') => is(message.role, "toolResult"),
        _ => false,
    }
}

fn has_old_provider(message: &LineFields) -> bool {
    is(message.provider, "openai-codex") || is(message.provider, "codex")
}

fn has_old_api(message: &LineFields) -> bool {
    is(message.api, "openai-codex-responses")
}

pub(super) fn is_old(message: &LineFields) -> bool {
    has_bare_content(message)
        || is(message.role, "hookMessage")
        || has_old_provider(message)
        || has_old_api(message)
        || message.has_old_media
}

/// `message` and `fields` are two views of the same object.
pub(super) fn modernise(message: &LineFields, fields: &mut Entry) {
    if let Some(content) = fields.raw("content").filter(|_| has_bare_content(message)).map(RawValue::to_owned) {
        if content.get().starts_with('"') {
            let mut block = Entry::default();
            block.set("type", "text");
            block.set("text", content);
            fields.set("content", [block]);
        } else {
            fields.set("content", [content]);
        }
    }
    if is(message.role, "hookMessage") {
        fields.set("role", "custom");
        if word(fields, "customType").is_none() {
            fields.set("customType", "hook");
        }
    }
    if has_old_provider(message) {
        fields.set("provider", "openai");
    }
    if has_old_api(message) {
        fields.set("api", "openai-chatgpt-responses");
    }
    if message.has_old_media {
        gather_media(fields);
    }
}

/// A list's items, or else the one value that the field without an `s` has.
fn column(fields: &Entry, singular: &str) -> Vec<Option<String>> {
    let listed: Vec<Box<RawValue>> = fields.get(&format!("{singular}s")).unwrap_or_default();
    let value = |raw: &RawValue| text_of(raw).as_deref().and_then(ids::non_blank).map(str::to_owned);
    if listed.is_empty() {
        return word(fields, singular).into_iter().map(Some).collect();
    }
    listed.iter().map(|raw| value(raw)).collect()
}

fn gather_media(fields: &mut Entry) {
    let mut notes: Entry = fields.get("__openclaw").unwrap_or_default();
    let mut media: Vec<Entry> = notes.get("media").unwrap_or_default();
    let (paths, urls) = (column(fields, "MediaPath"), column(fields, "MediaUrl"));
    let mut types = column(fields, "MediaType");
    // With fewer types than files there is no telling which belongs to which.
    if types.len() < paths.len().max(urls.len()) {
        types.clear();
    }
    let transcribed: Vec<usize> = fields.get("MediaTranscribedIndexes").unwrap_or_default();
    let (workspace, is_staged) = (word(fields, "MediaWorkspaceDir"), fields.get("MediaStaged") == Some(true));
    media.resize_with(media.len().max(paths.len()).max(urls.len()).max(types.len()), Entry::default);
    for (position, item) in media.iter_mut().enumerate() {
        let [path, url, kind] = [&paths, &urls, &types].map(|column| column.get(position).and_then(Option::as_ref));
        let kind_field =
            if kind.is_some_and(|kind| MEDIA_KINDS.contains(&kind.as_str())) { "kind" } else { "contentType" };
        for (field, value) in [("path", path), ("url", url), (kind_field, kind), ("workspaceDir", workspace.as_ref())] {
            if let Some(value) = value.filter(|_| item.raw(field).is_none()) {
                item.set(field, value);
            }
        }
        if transcribed.contains(&position) {
            item.set("transcribed", true);
        }
        if is_staged && (path.is_some() || paths.is_empty()) {
            item.set("staged", true);
        }
    }
    MEDIA_FIELDS.iter().for_each(|field| drop(fields.remove(field)));
    if !media.is_empty() {
        notes.set("media", media);
        fields.set("__openclaw", notes);
    }
}
