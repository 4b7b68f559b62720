//! A JSONL transcript as a stream of events that a gateway accepts: one header first, and ids that are unique.
//!
//! The stream depends on nothing but the file's bytes and the arguments of `open`. That is what lets an
//! interrupted import go on where it was, and `--verify` repeat it. A line that needs no repair keeps its bytes.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::fields::{id_of, instant};
use super::lines::{Lines, Piece};
use super::record::{self, LineFields};
use super::seen::{Fact, Seen};
use super::{Findings, Flaw, message};
use crate::base::{Error, Result};
use crate::model::json::text;
use crate::model::{Entry, SessionId, Timestamp, ids, time};
use crate::store::{EventHead, PathStep};

/// The version that every gateway with ids in its transcripts reads.
pub(super) const VERSION: u32 = 3;

/// For comparing texts within one run.
pub fn digest(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
}

/// How many events, and a digest of them in order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sum {
    pub events: i64,
    digest: u64,
}

impl Sum {
    pub fn add(&mut self, digest: u64) {
        self.events += 1;
        self.digest = self.digest.wrapping_mul(0x100_0000_01b3).wrapping_add(digest);
    }
}

pub struct Event<'a> {
    pub json: &'a str,
    pub digest: u64,
    pub line: u64,
    /// It always has an id and a time.
    pub head: EventHead<'a>,
    record: &'a LineFields<'a>,
}

impl Event<'_> {
    pub fn is_header(&self) -> bool {
        self.record.is_header()
    }

    /// `None` for an event whose place on the active path only the gateway can work out.
    pub fn path_step(&self) -> Option<PathStep<'_>> {
        let record = self.record;
        (record.is_in_tree() && record.parent_id.is_some() && record.append_mode.is_none()).then(|| PathStep {
            has_message: record.has_message(),
            in_context: !record.message().is_some_and(LineFields::is_excluded),
            searchable: record.searchable(),
        })
    }
}

/// What the start of a file tells.
pub(super) struct Opening {
    /// From the header, if the gateway would accept it.
    pub session_id: Option<SessionId>,
    pub at: Option<Timestamp>,
    /// There is something after the header.
    pub has_events: bool,
}

/// `None` if the file holds something other than a transcript.
pub(super) fn opening(path: &Path) -> Result<Option<Opening>> {
    let mut lines = Lines::open(path)?;
    let mut opening = Opening { session_id: None, at: None, has_events: false };
    let (mut is_transcript, mut is_blank) = (false, true);
    while !opening.has_events {
        let more = lines.next(path, |_, piece| {
            is_blank = false;
            let Piece::Object(json, record) = piece else { return Ok(()) };
            if record.is_header() && !is_transcript {
                let header = Entry::parse(json).unwrap_or_default();
                let id = header.raw("id").or(header.raw("sessionId")).and_then(|id| id_of(id.get()));
                opening.session_id = id.filter(|id| ids::is_safe_session_id(id)).map(SessionId::new);
            }
            opening.at = opening.at.or(record.timestamp.and_then(instant));
            is_transcript |= record.is_header() || record.is_event() || record.message().is_some();
            opening.has_events |= is_transcript && !record.is_header();
            Ok(())
        })?;
        if !more {
            break;
        }
    }
    Ok((is_transcript || is_blank).then_some(opening))
}

pub struct Transcript {
    path: PathBuf,
    lines: Lines,
    mender: Mender,
}

/// Takes each event, and each finding.
struct Output<'a> {
    path: &'a Path,
    line: u64,
    findings: &'a mut Findings,
    visit: &'a mut dyn FnMut(&Event) -> Result<()>,
}

impl Output<'_> {
    fn note(&mut self, flaw: Flaw, message: &str) {
        self.findings.add_line(self.path, self.line, flaw, message);
    }
}

#[derive(Default)]
struct Mender {
    session_id: SessionId,
    /// The id that the files give the session. It differs from `session_id` for a copy kept beside a stored one.
    source_id: SessionId,
    /// The objects so far. A version 1 compaction refers to events by this count.
    records: u64,
    has_header: bool,
    /// Version 1 has no ids, so their absence is no news.
    expects_ids: bool,
    has_lost_lines: bool,
    has_renamed: bool,
    last_id: Option<String>,
    last_time: Timestamp,
    seen: Seen,
}

impl Transcript {
    /// `undated` is the time of events before the first that has one.
    pub fn open(path: &Path, session_id: &SessionId, undated: Timestamp) -> Result<Self> {
        let (session_id, source_id) = (session_id.clone(), session_id.clone());
        let mender = Mender { session_id, source_id, last_time: undated, ..Mender::default() };
        Ok(Self { path: path.to_owned(), lines: Lines::open(path)?, mender })
    }

    /// Gives the header another id than the one that the file is expected to have.
    pub fn stored_as(mut self, session_id: &SessionId) -> Self {
        session_id.clone_into(&mut self.mender.session_id);
        self
    }

    pub fn bytes_read(&self) -> u64 {
        self.lines.bytes_read
    }

    /// Calls `visit` with each event. Once it returns false, reading pauses at the end of that line.
    /// True if the file is finished.
    pub fn read(&mut self, findings: &mut Findings, visit: impl FnMut(&Event) -> Result<bool>) -> Result<bool> {
        self.read_with_torn(findings, visit, |_| Ok(()))
    }

    /// As [`Self::read`], and calls `visit_torn` with the text between the events that is none.
    pub fn read_with_torn(
        &mut self,
        findings: &mut Findings,
        mut visit: impl FnMut(&Event) -> Result<bool>,
        mut visit_torn: impl FnMut(&str) -> Result<()>,
    ) -> Result<bool> {
        let Self { path, lines, mender } = self;
        let mut go_on = true;
        while go_on {
            let mut visit = |event: &Event| visit(event).map(|more| go_on &= more);
            let take = |line, piece: Piece| {
                if let Piece::Torn(text) = piece {
                    visit_torn(text)?;
                }
                mender.take(piece, &mut Output { path, line, findings, visit: &mut visit })
            };
            if !lines.next(path, take)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Mender {
    fn take(&mut self, piece: Piece, out: &mut Output) -> Result<()> {
        let (json, record) = match piece {
            Piece::Object(json, record) => (json, record),
            Piece::Torn(_) => {
                return self.take(Piece::Damage(Flaw::UnreadableLine, "is not a whole JSON object; left out"), out);
            }
            Piece::Damage(flaw, message) => {
                self.has_lost_lines |= matches!(flaw, Flaw::UnreadableLine | Flaw::Padding);
                out.note(flaw, message);
                return Ok(());
            }
        };
        match (record.is_header(), self.has_header) {
            (true, false) => self.header(json, record, out)?,
            (true, true) => out.note(Flaw::Header, "is a second header; left out"),
            (false, true) => self.event(json, record, out)?,
            (false, false) => {
                out.note(Flaw::Header, "the header is missing; added");
                let at = time::iso(record.timestamp.and_then(instant).unwrap_or(self.last_time));
                let header =
                    json!({"type": "session", "version": VERSION, "id": self.session_id, "timestamp": at, "cwd": ""});
                self.expects_ids = record.id.is_some();
                self.emit_text(&header.to_string(), 0, out)?;
                self.event(json, record, out)?;
            }
        }
        self.records += 1;
        Ok(())
    }

    fn header(&mut self, json: &str, record: &LineFields, out: &mut Output) -> Result<()> {
        let mut header = Entry::parse(json).unwrap_or_default();
        let before = header.to_json();
        let version = header
            .raw("version")
            .and_then(|raw| id_of(raw.get())?.parse::<f64>().ok())
            .map_or(1, |version| version as u32);
        self.expects_ids = version > 1;
        if version < VERSION {
            out.note(Flaw::OldVersion, &format!("is in format {version}; upgraded to {VERSION}"));
        }
        let other_spelling = header.remove("sessionId");
        if header.raw("id").or(other_spelling.as_deref()).and_then(|id| id_of(id.get())).as_deref()
            != Some(self.source_id.as_str())
        {
            out.note(Flaw::Header, &format!("the header names another session; changed to {}", self.source_id));
        }
        header.set("type", "session");
        header.set("version", version.max(VERSION));
        header.set("id", &self.session_id);
        if header.text("timestamp").is_none_or(|text| chrono::DateTime::parse_from_rfc3339(&text).is_err()) {
            header.set("timestamp", time::iso(record.timestamp.and_then(instant).unwrap_or(self.last_time)));
        }
        if header.text("cwd").is_none() {
            header.set("cwd", "");
        }
        match header.to_json() {
            after if after == before => self.emit(json, record, digest(json), 0, out),
            after => self.emit_text(&after, 0, out),
        }
    }

    /// An id for the event with this number. It is the same wherever the file lies.
    fn made_id(&self, number: u64) -> String {
        format!("{}-{number:x}", hex::encode(&Sha256::digest(self.source_id.as_str())[..8]))
    }

    /// The number of a made id that no event has.
    fn free_number(&self) -> Result<u64> {
        let mut number = self.records;
        while self.seen.get(Fact::Id(&self.made_id(number)))?.is_some() {
            number += 1 << 32;
        }
        Ok(number)
    }

    /// The parent to write, if it is not the one that the event gives.
    fn mended_parent(&self, record: &LineFields, out: &mut Output) -> Result<Option<Option<String>>> {
        let Some(parent) = record::id(record.parent_id) else {
            let is_unlinked = record.parent_id.is_none() && record::id(record.id).is_none() && record.is_in_tree();
            return Ok(is_unlinked.then(|| self.last_id.clone()));
        };
        if self.has_renamed
            && let Some(number) = self.seen.get(Fact::Renamed(&parent))?
        {
            return Ok(Some(Some(self.made_id(number))));
        }
        // Without a lost line to explain it, a missing parent is how the gateway left the file when it trimmed it.
        if self.has_lost_lines && self.seen.get(Fact::Id(&parent))?.is_none() {
            out.note(Flaw::Relinked, "its parent was lost; linked to the event before it");
            return Ok(Some(self.last_id.clone()));
        }
        Ok(text(record.parent_id).is_none().then(|| Some(parent.into_owned())))
    }

    fn event(&mut self, json: &str, record: &LineFields, out: &mut Output) -> Result<()> {
        let (line_digest, id) = (digest(json), record::id(record.id));
        let earlier = id.as_ref().map(|id| self.seen.get(Fact::Id(id))).transpose()?.flatten();
        if earlier == Some(line_digest)
            || (earlier.is_some() && self.seen.get(Fact::RenamedLine(line_digest))?.is_some())
        {
            out.note(Flaw::RepeatedLine, "repeats an earlier line; left out");
            return Ok(());
        }
        let parent = self.mended_parent(record, out)?;
        let new_id = match &id {
            Some(id) if earlier.is_none() => text(record.id).is_none().then(|| id.to_string()),
            _ => {
                let number = self.free_number()?;
                if let Some(id) = &id {
                    out.note(Flaw::EventId, "has the id of an earlier, different event; given a new one");
                    self.has_renamed = true;
                    self.seen.set(Fact::Renamed(id), number)?;
                    self.seen.set(Fact::RenamedLine(line_digest), 0)?;
                } else if self.expects_ids {
                    out.note(Flaw::EventId, "has no id; given one");
                }
                Some(self.made_id(number))
            }
        };
        let old_message = record.message().filter(|old| record::is(record.kind, "message") && message::is_old(old));
        let first_kept = record.first_kept_index.and_then(|index| index.parse().ok());
        let first_kept = first_kept.filter(|_| id.is_none()).map(|number| self.made_id(number));
        if new_id.is_none() && parent.is_none() && old_message.is_none() {
            return self.emit(json, record, line_digest, line_digest, out);
        }

        let Ok(mut fields) = Entry::parse(json) else {
            return self.take(Piece::Damage(Flaw::UnreadableLine, "has a field name that is not text; left out"), out);
        };
        if let Some(id) = new_id {
            fields.set("id", id);
        }
        if let Some(parent) = parent {
            fields.set("parentId", parent);
        }
        if let Some(kept) = first_kept {
            fields.remove("firstKeptEntryIndex");
            if self.seen.get(Fact::Id(&kept))?.is_some() {
                fields.set("firstKeptEntryId", kept);
            }
        }
        if let Some((old, mut message)) = old_message.and_then(|old| Some((old, fields.get::<Entry>("message")?))) {
            message::modernise(old, &mut message);
            fields.set("message", message);
        }
        let mended = fields.to_json();
        drop(fields);
        self.emit_text(&mended, line_digest, out)
    }

    fn emit_text(&mut self, json: &str, line_digest: u64, out: &mut Output) -> Result<()> {
        let record = LineFields::parse(json).ok_or_else(|| Error::failed("a repaired line cannot be read back"))?;
        self.emit(json, &record, digest(json), line_digest, out)
    }

    fn emit(&mut self, json: &str, record: &LineFields, digest: u64, line_digest: u64, out: &mut Output) -> Result<()> {
        let id = record::id(record.id).unwrap_or_default();
        self.seen.set(Fact::Id(&id), line_digest)?;
        // The store takes a key once. A later message with the same one is kept, but not indexed by it.
        let mut idempotency_key = record.message().and_then(|message| record::id(message.idempotency_key));
        if let Some(key) = &idempotency_key {
            match self.seen.get(Fact::IdempotencyKey(key))? {
                Some(_) => idempotency_key = None,
                None => self.seen.set(Fact::IdempotencyKey(key), 0)?,
            }
        }
        self.last_time = record.timestamp.and_then(instant).unwrap_or(self.last_time);
        self.has_header = true;
        if record.is_in_tree() || (record.parent_id.is_some() && !record.is_header()) {
            id.as_ref().clone_into(self.last_id.get_or_insert_default());
        }
        let head = EventHead {
            id: Some(Cow::Borrowed(&id)),
            kind: text(record.kind),
            parent_id: text(record.parent_id),
            idempotency_key,
            at: Some(self.last_time),
        };
        (out.visit)(&Event { json, digest, line: out.line, head, record })
    }
}
