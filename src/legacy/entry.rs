//! An index entry brought into the form that the SQLite gateways read.

use std::path::Path;

use super::fields::{instant, word};
use super::{Findings, Transcript, delivery};
use crate::config::layout::Owners;
use crate::model::{Entry, SessionId, Timestamp, time};

/// `updatedAt` comes first: an unreadable mark borrows it.
const TIMES: [&str; 10] = [
    "updatedAt",
    "sessionStartedAt",
    "lastInteractionAt",
    "lastActivityAt",
    "lastReadAt",
    "createdAt",
    "startedAt",
    "endedAt",
    "archivedAt",
    "pinnedAt",
];

/// Fields that SQLite gateways no longer have, once what they said has been carried over.
const RETIRED: [&str; 18] = [
    "transcriptPath",
    "memoryFlushAt",
    "memoryFlushCompactionCount",
    "memoryFlushContextHash",
    "memoryFlushFailureCount",
    "memoryFlushLastFailedAt",
    "memoryFlushLastFailureError",
    "fallbackNoticeSelectedModel",
    "fallbackNoticeActiveModel",
    "fallbackNoticeReason",
    "pendingFinalDeliveryText",
    "pendingFinalDeliveryCreatedAt",
    "pendingFinalDeliveryContext",
    "pendingFinalDeliveryIntentId",
    "pendingFinalDeliveryLastAttemptAt",
    "pendingFinalDeliveryAttemptCount",
    "pendingFinalDeliveryLastError",
    "createdBy",
];

/// Makes each time a whole number of milliseconds, and tells `note` of each change.
pub(super) fn mend_times(entry: &mut Entry, mut note: impl FnMut(String)) {
    for field in TIMES {
        let Some(raw) = entry.raw(field) else { continue };
        let is_unset = matches!(raw.get(), "null" | "false" | "\"\"");
        // To drop one of these would unpin or revive the session.
        let is_mark = !is_unset && matches!(field, "archivedAt" | "pinnedAt");
        match instant(raw.get())
            .or_else(|| is_mark.then(|| entry.time("updatedAt").unwrap_or(Timestamp::EPOCH.just_after())))
        {
            Some(at) if raw.get().parse() == Ok(at.millis()) => {}
            Some(at) => {
                note(format!("{field} is not in whole milliseconds; read as {}", time::iso(at)));
                entry.set(field, at);
            }
            None => {
                if !is_unset {
                    note(format!("{field} is not a time; left out"));
                }
                entry.remove(field);
            }
        }
    }
}

/// Gives an entry without `updatedAt` the time of its last event, and returns that.
/// Never the present: that would make a stale session look like the newest.
pub(super) fn date_if_undated(
    entry: &mut Entry,
    transcript: Option<&Path>,
    index_time: Timestamp,
) -> Option<Timestamp> {
    if entry.raw("updatedAt").is_some() {
        return None;
    }
    let mut last = None;
    if let Some(Ok(mut transcript)) =
        transcript.map(|path| Transcript::open(path, &SessionId::default(), Timestamp::EPOCH))
    {
        // The import itself reports a file that cannot be read.
        let _ = transcript.read(&mut Findings::default(), |event| {
            last = event.head.at.filter(|at| *at > Timestamp::EPOCH).or(last);
            Ok(true)
        });
    }
    let at = last.or(entry.time("lastInteractionAt")).or(entry.time("sessionStartedAt")).unwrap_or(index_time);
    entry.set("updatedAt", at);
    Some(at)
}

/// Renames and regroups old fields. Unknown ones stay as they are.
pub(super) fn modernise(entry: &mut Entry, owners: &Owners) {
    for (old, new) in [("provider", "channel"), ("lastProvider", "lastChannel"), ("room", "groupChannel")] {
        if let Some(value) = entry.text(old).filter(|_| entry.text(new).is_none()) {
            entry.set(new, value);
            entry.remove(old);
        }
    }
    entry.remove("room");
    delivery::gather(entry);
    group_families(entry);
    name_creator(entry);
    if let Some(mut skills) = entry.get::<Entry>("skillsSnapshot")
        && skills.remove("resolvedSkills").is_some()
    {
        entry.set("skillsSnapshot", skills);
    }
    // One key of the wrong form here makes the gateway refuse to list the whole store.
    let mend_key = |holder: &mut Entry, field| match word(holder, field) {
        Some(key) => holder.set(field, owners.related_key(&key)),
        None => drop(holder.remove(field)),
    };
    mend_key(entry, "spawnedBy");
    mend_key(entry, "parentSessionKey");
    if let Some(mut source) = entry.get::<Entry>("forkSource") {
        mend_key(&mut source, "sessionKey");
        entry.set("forkSource", source);
    }
    RETIRED.iter().for_each(|field| drop(entry.remove(field)));
}

/// `kind`, and those of the old fields that are set, under their new names.
fn family(entry: &Entry, kind: &str, fields: &[(&str, &str)]) -> Entry {
    let mut family = Entry::default();
    family.set("kind", kind);
    for (old, new) in fields {
        if let Some(value) = entry.raw(old).filter(|value| !matches!(value.get(), "null" | "\"\"")) {
            family.set(new, value);
        }
    }
    family
}

fn group_families(entry: &mut Entry) {
    let is_open = |entry: &Entry, field| entry.get::<Entry>(field).is_none();
    let (flushes, failures) = ("memoryFlushCompactionCount", "memoryFlushFailureCount");
    if is_open(entry, "memoryFlush") {
        if entry.get::<u64>(failures) > Some(0) {
            let fields = [(flushes, "compactionCount"), (failures, "failureCount")];
            entry.set("memoryFlush", family(entry, "failed", &fields));
        } else if entry.get::<u64>(flushes).is_some() {
            entry.set("memoryFlush", family(entry, "succeeded", &[(flushes, "compactionCount")]));
        }
    }

    let (selected, active) = ("fallbackNoticeSelectedModel", "fallbackNoticeActiveModel");
    if is_open(entry, "fallbackNotice") && word(entry, selected).and(word(entry, active)).is_some() {
        let fields = [(selected, "selectedModel"), (active, "activeModel"), ("fallbackNoticeReason", "reason")];
        entry.set("fallbackNotice", family(entry, "active", &fields));
    }

    if is_open(entry, "pendingFinalDelivery") {
        let is_pending = entry.remove("pendingFinalDelivery").is_some_and(|flag| flag.get() == "true");
        let has_text = word(entry, "pendingFinalDeliveryText").is_some();
        let fields = [
            ("pendingFinalDeliveryText", "text"),
            ("updatedAt", "createdAt"),
            ("pendingFinalDeliveryCreatedAt", "createdAt"),
            ("pendingFinalDeliveryContext", "context"),
            ("pendingFinalDeliveryIntentId", "intentId"),
        ];
        if is_pending || has_text {
            let kind = if has_text { "replayable" } else { "transport-only" };
            entry.set("pendingFinalDelivery", family(entry, kind, &fields));
        }
    }
}

/// A person who made a session is recorded with how the gateway came to know them.
fn name_creator(entry: &mut Entry) {
    if let Some(mut person) = entry.get::<Entry>("createdBy").filter(|_| entry.get::<Entry>("createdActor").is_none()) {
        person.set("type", "human");
        person.set("source", "unknown");
        entry.set("createdActor", person);
    }
    let lacks_source = |actor: &Entry| actor.text("type").as_deref() == Some("human") && actor.raw("source").is_none();
    if let Some(mut person) = entry.get("createdActor").filter(lacks_source) {
        let source = match entry.text("createdVia").as_deref() {
            Some("operator" | "run") => "profile",
            Some("channel") => "channel",
            _ => "unknown",
        };
        person.set("source", source);
        entry.set("createdActor", person);
    }
}
