//! Reading a transcript's events, and adding to them.

use std::borrow::Cow;

use rusqlite::{Row, ToSql, params};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::indexes::Found;
use super::{Reader, Writer};
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result};
use crate::journal::Extent;
use crate::model::json::text_of;
use crate::model::time::{self, Zone};
use crate::model::{Entry, SessionId, Timestamp};
use crate::policy::carry::NOTE_MARK;
use crate::policy::schedule::Tail;

/// The gateway compresses no event larger than this.
const MAX_COMPRESSED_EVENT_BYTES: usize = 4 * 1024 * 1024;

pub(super) const INSERT_IDENTITY: &str = "
    INSERT INTO transcript_event_identities (session_id, event_id, seq, event_type, parent_id, message_idempotency_key, created_at)
    VALUES (?, ?, ?, ?, ?, ?, ?)";

/// What the store indexes of an event.
#[derive(Clone, Debug, Default)]
pub struct EventHead<'a> {
    pub id: Option<Cow<'a, str>>,
    pub kind: Option<Cow<'a, str>>,
    pub parent_id: Option<Cow<'a, str>>,
    pub idempotency_key: Option<Cow<'a, str>>,
    pub at: Option<Timestamp>,
}

impl EventHead<'_> {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields<'a> {
            #[serde(borrow)]
            id: Option<&'a RawValue>,
            r#type: Option<&'a RawValue>,
            parent_id: Option<&'a RawValue>,
            timestamp: Option<&'a RawValue>,
            message: Option<&'a RawValue>,
            idempotency_key: Option<&'a RawValue>,
        }
        let event: Fields = serde_json::from_str(json)?;
        let text = |raw: Option<&RawValue>| raw.and_then(text_of).map(Cow::Owned);
        let message = event.message.and_then(|raw| serde_json::from_str::<Fields>(raw.get()).ok());
        Ok(Self {
            id: text(event.id),
            kind: text(event.r#type),
            parent_id: text(event.parent_id),
            idempotency_key: text(message.and_then(|message| message.idempotency_key)),
            at: event.timestamp.and_then(|raw| time::parse(raw.get().trim_matches('"'), &Zone::utc())),
        })
    }
}

/// The end of a transcript that is being added to. Give it to [`Writer::close_transcript`] afterwards.
#[derive(Debug)]
pub struct Cursor {
    pub session_id: SessionId,
    pub next_seq: i64,
    /// The parent of the next event.
    pub leaf: Option<String>,
}

impl Cursor {
    pub fn at_start(session_id: &SessionId) -> Self {
        Self { session_id: session_id.clone(), next_seq: 0, leaf: None }
    }
}

/// The JSON of a row of `seq, event_json, event_zstd`.
pub(super) fn decode<'a>(row: &'a Row) -> Result<Cow<'a, str>> {
    let unreadable = |problem: &dyn std::fmt::Display| {
        Error::failed(format!("event {} cannot be read: {problem}", row.get(0).unwrap_or(-1)))
    };
    match row.get_ref(2)?.as_blob_or_null().map_err(|error| unreadable(&error))? {
        None => {
            let bytes = row.get_ref(1)?.as_bytes().map_err(|error| unreadable(&error))?;
            Ok(simdutf8::basic::from_utf8(bytes).map_err(|error| unreadable(&error))?.into())
        }
        Some(frame) => {
            thread_local! {
                /// Setting one up costs more than unpacking an event.
                static DECOMPRESSOR: std::cell::RefCell<zstd::bulk::Decompressor<'static>> = Default::default();
            }
            let bytes = DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress(frame, MAX_COMPRESSED_EVENT_BYTES));
            let bytes = bytes.map_err(|error| unreadable(&error))?;
            Ok(String::from_utf8(bytes).map_err(|error| unreadable(&error))?.into())
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    OldestFirst,
    NewestFirst,
}

impl Reader {
    /// Calls `visit` with each event's row of `seq` and `columns` until it returns false. It fails rather than leave
    /// one out, but may find that out only at the end.
    pub(super) fn walk(
        &self,
        session_id: &SessionId,
        columns: &str,
        order: Order,
        visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        self.walk_from(session_id, 0, columns, order, visit)
    }

    /// As [`Self::walk`], without the events before `first`. Of a part of a transcript it checks only the end.
    pub(super) fn walk_from(
        &self,
        session_id: &SessionId,
        first: i64,
        columns: &str,
        order: Order,
        mut visit: impl FnMut(&Row) -> Result<bool>,
    ) -> Result<()> {
        // SQLite takes the indexed columns from the index. The join shows whether the row has the same.
        let sql = format!(
            "SELECT listed.seq, {columns}, listed.rowid, stored.session_id = ?1 AND stored.seq = listed.seq
             FROM transcript_events listed LEFT JOIN transcript_events stored NOT INDEXED ON stored.rowid = listed.rowid
             WHERE listed.session_id = ?1 AND listed.seq >= ?2 ORDER BY listed.seq {}",
            if order == Order::OldestFirst { "ASC" } else { "DESC" }
        );
        let mut select = self.db.prepare_cached(&sql)?;
        let (rowid, is_right) = (select.column_count() - 2, select.column_count() - 1);
        let (mut rows, mut found) = (select.query(params![session_id, first])?, Found::default());
        let mut is_empty = true;
        let mut must_check_end = order == Order::NewestFirst;
        while let Some(row) = rows.next().map_err(|error| self.diagnose(error.into()))? {
            if row.get(is_right) != Ok(true) {
                return Err(self.misled(session_id));
            }
            found.add(row.get(0)?, row.get(rowid)?);
            is_empty = false;
            if std::mem::take(&mut must_check_end) {
                self.check_end(session_id, &found)?;
            }
            if !visit(row)? {
                return Ok(());
            }
        }
        match first {
            0 => self.check_found(session_id, &found),
            _ if is_empty => Ok(()),
            _ => self.check_end(session_id, &found),
        }
    }

    /// What [`decode`] takes behind `seq`, from a table named `stored`.
    pub(super) fn event_columns(&self) -> &'static str {
        if self.shape.compresses_events() { "stored.event_json, stored.event_zstd" } else { "stored.event_json, NULL" }
    }

    /// Calls `visit` with each event's JSON until it returns false. Memory holds one event at a time.
    fn scan(&self, session_id: &SessionId, order: Order, mut visit: impl FnMut(&str) -> Result<bool>) -> Result<()> {
        self.walk(session_id, self.event_columns(), order, |row| match decode(row) {
            // Later releases leave each event's row behind, empty.
            Err(_) if self.is_cold(session_id)? => Ok(false),
            decoded => visit(&decoded.context(|| format!("transcript {session_id}"))?),
        })
    }

    /// True too if the store cannot tell. Reading them then says why.
    pub fn may_have_events(&self, session_id: &SessionId) -> bool {
        self.event_count(session_id) != Ok(0) || self.check_end(session_id, &Found::default()).is_err()
    }

    /// Oldest first, header included.
    pub fn for_each_event(&self, session_id: &SessionId, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        self.scan(session_id, Order::OldestFirst, |json| visit(json).map(|()| true))
    }

    /// Newest first, until `visit` returns false.
    pub fn scan_back(&self, session_id: &SessionId, visit: impl FnMut(&str) -> Result<bool>) -> Result<()> {
        self.scan(session_id, Order::NewestFirst, visit)
    }

    pub fn event_count(&self, session_id: &SessionId) -> Result<i64> {
        Ok(self.db.value("SELECT max(seq) + 1 FROM transcript_events WHERE session_id = ?", [session_id])?.unwrap_or(0))
    }

    pub fn has_event(&self, session_id: &SessionId, event_id: &str) -> Result<bool> {
        self.db.any(
            "SELECT 1 FROM transcript_event_identities WHERE session_id = ? AND event_id = ?",
            params![session_id, event_id],
        )
    }

    pub fn has_message(&self, session_id: &SessionId, idempotency_key: &str) -> Result<bool> {
        self.db.any(
            "SELECT 1 FROM transcript_event_identities WHERE session_id = ? AND message_idempotency_key = ?",
            params![session_id, idempotency_key],
        )
    }

    /// Changes whenever the gateway rewrites the transcript rather than adding to it.
    pub(super) fn generation(&self, session_id: &SessionId) -> Result<Option<String>> {
        self.db.value("SELECT generation FROM transcript_rewrite_watermarks WHERE session_id = ?", [session_id])
    }

    pub fn extent(&self, session_id: &SessionId) -> Result<Extent> {
        let changed = "SELECT transcript_updated_at FROM session_windows WHERE session_id = ?";
        Ok(Extent {
            events: self.event_count(session_id)?,
            generation: self.generation(session_id)?,
            changed_at: self.db.value(changed, [session_id])?,
        })
    }

    /// The header, if there is one. Empty if there is no event, or the first is stored compressed.
    pub fn first_event(&self, session_id: &SessionId) -> Result<String> {
        let sql = "SELECT event_json FROM transcript_events WHERE session_id = ? AND seq = 0";
        Ok(self.db.value(sql, [session_id])?.unwrap_or_default())
    }

    pub(super) fn header_time(&self, session_id: &SessionId) -> Result<Option<Timestamp>> {
        let head = EventHead::parse(&self.first_event(session_id)?).ok();
        Ok(head.filter(|head| head.kind.as_deref() == Some("session")).and_then(|head| head.at))
    }

    /// Whether any event is, or for all we can read might be, a message.
    pub fn has_any_message(&self, session_id: &SessionId) -> bool {
        let mut found = false;
        let scanned = self.scan(session_id, Order::OldestFirst, |json| {
            found = EventHead::parse(json)?.kind.as_deref().is_none_or(|kind| kind.ends_with("message"));
            Ok(!found)
        });
        found || scanned.is_err()
    }

    pub fn tail(&self, session_id: &SessionId) -> Result<Tail> {
        let mut tail = Tail::default();
        let last = "SELECT event_type FROM transcript_event_identities WHERE session_id = ? AND event_type IN ('message', 'reset')
            AND instr(coalesce(message_idempotency_key, ''), ?) != 1 ORDER BY seq DESC";
        let kind: Option<String> = self.db.value(last, params![session_id, NOTE_MARK])?;
        tail.has_messages = kind.is_some_and(|kind| kind == "message");
        tail.follows_reset = self.db.any(
            "SELECT 1 FROM transcript_event_identities WHERE session_id = ? AND event_type = 'reset'",
            [session_id],
        )?;
        Ok(tail)
    }

    pub fn open_transcript(&self, session_id: &SessionId) -> Result<Cursor> {
        let mut cursor = Cursor { next_seq: self.event_count(session_id)?, ..Cursor::at_start(session_id) };
        let sql = "SELECT leaf_event_id FROM session_transcript_index_state WHERE session_id = ? AND indexed_seq = ? AND needs_rebuild = 0";
        if self.shape.has_table("session_transcript_index_state")
            && let Some(leaf) = self.db.one(sql, params![session_id, cursor.next_seq - 1], |row: &Row| row.get(0))?
        {
            cursor.leaf = leaf;
            return Ok(cursor);
        }
        // Side appends hang off the active branch, and a `leaf` event moves it.
        self.scan_back(session_id, |json| {
            let event = Entry::parse(json).context(|| format!("transcript {session_id}"))?;
            cursor.leaf = match event.text("type").as_deref() {
                Some("session") => None,
                Some("leaf") => event.text("targetId"),
                _ if event.text("appendMode").as_deref() == Some("side") => return Ok(true),
                _ => event.text("id"),
            };
            Ok(false)
        })?;
        Ok(cursor)
    }
}

impl Writer {
    /// Adds an event to a window that exists. `now` stands in where the event has no time.
    pub fn append(&self, cursor: &mut Cursor, head: &EventHead, json: &str, now: Timestamp) -> Result<()> {
        self.append_with(cursor, head, json, now, |identity| self.db.run(INSERT_IDENTITY, &identity[..]).map(drop))
    }

    /// `add_identity` gets the values for [`INSERT_IDENTITY`], if the event has an id.
    pub(super) fn append_with(
        &self,
        cursor: &mut Cursor,
        head: &EventHead,
        json: &str,
        now: Timestamp,
        add_identity: impl FnOnce([&dyn ToSql; 7]) -> Result<()>,
    ) -> Result<()> {
        let (session_id, seq, at) = (&cursor.session_id, cursor.next_seq, head.at.unwrap_or(now));
        if self.shape.compresses_events() {
            let sql = "INSERT INTO transcript_events (session_id, seq, created_at, event_json, event_utf8_bytes) VALUES (?, ?, ?, ?, ?)";
            self.db.run(sql, params![session_id, seq, at, json, json.len() as i64])?;
        } else {
            self.db.run(
                "INSERT INTO transcript_events (session_id, seq, created_at, event_json) VALUES (?, ?, ?, ?)",
                params![session_id, seq, at, json],
            )?;
        }
        if let Some(id) = &head.id {
            add_identity([session_id, id, &seq, &head.kind, &head.parent_id, &head.idempotency_key, &at])?;
            if head.kind.as_deref() != Some("session") {
                cursor.leaf = Some(id.clone().into_owned());
            }
        }
        cursor.next_seq += 1;
        Ok(())
    }

    pub(super) fn header(&self, id: &SessionId, workspace: &std::path::Path, at: Timestamp) -> serde_json::Value {
        let version = self.shape.transcript_version();
        serde_json::json!({"type": "session", "version": version, "id": id, "timestamp": time::iso(at), "cwd": workspace.to_string_lossy()})
    }

    /// Writes the header of an empty transcript.
    pub fn append_header(&self, cursor: &mut Cursor, workspace: &std::path::Path, at: Timestamp) -> Result<()> {
        let id = cursor.session_id.clone();
        let header = self.header(&id, workspace, at);
        let head = EventHead { id: Some(id.as_str().into()), kind: Some("session".into()), ..EventHead::default() };
        self.append(cursor, &head, &header.to_string(), at)
    }

    /// Tells the gateway that the transcript changed. Without a watermark it could never delete the session.
    pub fn close_transcript(&self, cursor: &Cursor, now: Timestamp) -> Result<()> {
        self.db.run(
            "INSERT OR IGNORE INTO transcript_rewrite_watermarks (session_id, generation, updated_at) VALUES (?, lower(hex(randomblob(16))), ?)",
            params![cursor.session_id, now],
        )?;
        self.db.run(
            "UPDATE session_windows SET transcript_updated_at =
                max(?2, coalesce(transcript_updated_at, 0) + 1, coalesce(transcript_observed_at, 0) + 1) WHERE session_id = ?1",
            params![cursor.session_id, now],
        )?;
        Ok(())
    }
}
