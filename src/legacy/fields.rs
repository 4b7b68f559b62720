//! Single fields of the old files, in whatever spelling they have.

use crate::model::json::text;
use crate::model::time::{self, Zone};
use crate::model::{Entry, SessionId, Timestamp, ids};

/// Smaller numbers are marks, such as the 0 that asks for a reset. As seconds this is in 1973.
const LEAST_EPOCH: f64 = 1e8;

/// Parallel lists that became one `__openclaw.media`.
pub(super) const MEDIA_FIELDS: [&str; 9] = [
    "MediaPath",
    "MediaPaths",
    "MediaUrl",
    "MediaUrls",
    "MediaType",
    "MediaTypes",
    "MediaTranscribedIndexes",
    "MediaStaged",
    "MediaWorkspaceDir",
];

/// An id, be it a string or a number, trimmed and not blank.
pub(super) fn id_of(json: &str) -> Option<String> {
    let number = || json.starts_with(|c: char| c.is_ascii_digit() || c == '-').then_some(json.into());
    text(Some(json)).or_else(number).as_deref().and_then(ids::non_blank).map(str::to_owned)
}

pub(super) fn word(entry: &Entry, field: &str) -> Option<String> {
    entry.text(field).as_deref().and_then(ids::non_blank).map(str::to_owned)
}

/// `None` if it has none that the gateway would accept.
pub(super) fn session_id(entry: &Entry) -> Option<SessionId> {
    id_of(entry.raw("sessionId")?.get()).filter(|id| ids::is_safe_session_id(id)).map(SessionId::new)
}

/// The names that its transcript may have, the likeliest first. None of them is a path.
pub(super) fn file_names(entry: &Entry) -> impl Iterator<Item = String> {
    let named = word(entry, "sessionFile").and_then(|file| file.rsplit(['/', '\\']).next().map(str::to_owned));
    named.into_iter().chain(session_id(entry).map(|id| format!("{id}.jsonl"))).filter(|name| is_transcript_name(name))
}

/// A time in any spelling: milliseconds or seconds, as a number or digits, or a date.
pub(super) fn instant(json: &str) -> Option<Timestamp> {
    match json.parse::<f64>() {
        Ok(mark) if (0.0..LEAST_EPOCH).contains(&mark) => Some(Timestamp::from_millis(mark as i64)),
        _ => time::parse(text(Some(json)).as_deref().unwrap_or(json), &Zone::utc()),
    }
}

/// Whether an entry may name this as its transcript. That keeps it from naming a database or a config.
pub(super) fn is_transcript_name(name: &str) -> bool {
    name.ends_with(".jsonl") && !name.ends_with(".trajectory.jsonl") && !name.contains('\0')
}
