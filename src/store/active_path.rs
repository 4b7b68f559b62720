//! The rows that 2026.9.6 derives from a transcript: its active path and its search text.
//!
//! A gateway rebuilds missing ones before it listens, which takes minutes after a large import. We fill them for a
//! transcript that is one straight line, and leave any other to the gateway.

use std::borrow::Cow;

use rusqlite::{Row, params};

use super::queued_rows::QueuedRows;
use super::shape::SearchIndex;
use super::{Cursor, EventHead, ImportQueue, Writer};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, Timestamp};

/// Bounds the text held back for the search index.
const MAX_QUEUED_BYTES: usize = 1 << 20;

/// What an event adds to the path.
pub struct PathStep<'a> {
    pub has_message: bool,
    pub in_context: bool,
    /// The role and the text.
    pub searchable: Option<(&'static str, Cow<'a, str>)>,
}

/// The end of a transcript's active path.
#[derive(Debug, Default)]
pub struct ActivePath {
    leaf: Option<String>,
    events: i64,
    messages: i64,
    /// An event has left the straight line.
    is_abandoned: bool,
}

struct SearchRow<'a> {
    id: i64,
    session_id: SessionId,
    event_id: String,
    role: &'static str,
    text: Cow<'a, str>,
    at: Timestamp,
}

pub(super) struct PathQueue {
    steps: QueuedRows<5>,
    search_ids: QueuedRows<3>,
    last_search_id: Option<i64>,
    /// FTS5 writes out what it has gathered whenever another statement opens a savepoint, so rows added one by one
    /// among the events cost many times more.
    search_rows: Vec<SearchRow<'static>>,
    search_bytes: usize,
}

impl Default for PathQueue {
    fn default() -> Self {
        let steps = QueuedRows::new(
            "INSERT INTO session_transcript_active_events (session_id, active_position, event_seq, message_position, context_eligible)
             VALUES (?, ?, ?, ?, ?)",
        );
        let search_ids =
            QueuedRows::new("INSERT INTO session_transcript_fts_rows (id, session_id, message_id) VALUES (?, ?, ?)");
        Self { steps, search_ids, last_search_id: None, search_rows: Vec::new(), search_bytes: 0 }
    }
}

impl Writer {
    /// `None` if the store has another kind of search index, or they do not reach the cursor.
    pub fn open_active_path(&self, cursor: &Cursor) -> Result<Option<ActivePath>> {
        if self.shape.search_index() != SearchIndex::Mapped {
            return Ok(None);
        }
        if cursor.next_seq == 0 {
            return Ok(Some(ActivePath::default()));
        }
        self.db.one(
            "SELECT leaf_event_id, active_event_count, active_message_count FROM session_transcript_index_state
             WHERE session_id = ? AND indexed_seq = ? AND needs_rebuild = 0",
            params![cursor.session_id, cursor.next_seq - 1],
            |row: &Row| {
                Ok(ActivePath { leaf: row.get(0)?, events: row.get(1)?, messages: row.get(2)?, is_abandoned: false })
            },
        )
    }

    /// Adds the event that was just appended. Without a `step`, or off the line, it ends our part in the path.
    pub fn extend_active_path(
        &self,
        path: &mut ActivePath,
        cursor: &Cursor,
        head: &EventHead,
        step: Option<PathStep>,
        queue: &mut ImportQueue,
    ) -> Result<()> {
        let step = step.filter(|_| !path.is_abandoned && head.parent_id.as_deref() == path.leaf.as_deref());
        let (Some(step), Some(event_id)) = (step, head.id.as_deref()) else {
            path.is_abandoned = true;
            return Ok(());
        };
        let (session_id, queue) = (&cursor.session_id, &mut queue.path);
        let (seq, message_position) = (cursor.next_seq - 1, step.has_message.then_some(path.messages));
        queue.steps.push(&self.db, [session_id, &path.events, &seq, &message_position, &step.in_context])?;
        path.events += 1;
        path.messages += i64::from(step.has_message);
        event_id.clone_into(path.leaf.get_or_insert_default());
        let Some((role, text)) = step.searchable else { return Ok(()) };
        let last_id = match queue.last_search_id {
            Some(id) => id,
            None => self.db.value("SELECT max(id) FROM session_transcript_fts_rows", [])?.unwrap_or(0),
        };
        let (id, at) = (*queue.last_search_id.insert(last_id + 1), head.at.unwrap_or(Timestamp::EPOCH));
        queue.search_ids.push(&self.db, [&id, session_id, &event_id])?;
        let row = SearchRow { id, session_id: session_id.clone(), event_id: event_id.to_owned(), role, text, at };
        queue.search_bytes += row.text.len() + size_of::<SearchRow>();
        if queue.search_bytes > MAX_QUEUED_BYTES {
            self.flush_search(queue)?;
            return self.add_search_row(&row);
        }
        queue.search_rows.push(SearchRow { text: row.text.into_owned().into(), ..row });
        Ok(())
    }

    /// Call this for each transcript that was added to, before the commit.
    pub fn close_active_path(&self, path: &ActivePath, cursor: &Cursor, now: Timestamp) -> Result<()> {
        self.db.run(
            "INSERT INTO session_transcript_index_state (session_id, indexed_seq, leaf_event_id, needs_rebuild,
                active_event_count, active_message_count, updated_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (session_id) DO UPDATE SET (indexed_seq, leaf_event_id, needs_rebuild,
                active_event_count, active_message_count, updated_at) = (?2, ?3, ?4, ?5, ?6, ?7)",
            params![
                cursor.session_id,
                cursor.next_seq - 1,
                path.leaf,
                path.is_abandoned,
                path.events,
                path.messages,
                now
            ],
        )?;
        Ok(())
    }

    pub(super) fn flush_path(&self, queue: &mut PathQueue) -> Result<()> {
        queue.steps.flush(&self.db)?;
        queue.search_ids.flush(&self.db)?;
        self.flush_search(queue)
    }

    fn flush_search(&self, queue: &mut PathQueue) -> Result<()> {
        queue.search_bytes = 0;
        queue.search_rows.drain(..).try_for_each(|row| self.add_search_row(&row))
    }

    fn add_search_row(&self, row: &SearchRow) -> Result<()> {
        self.db.run(
            "INSERT INTO session_transcript_fts (rowid, text, session_id, message_id, role, timestamp) VALUES (?, ?, ?, ?, ?, ?)",
            params![row.id, row.text, row.session_id, row.event_id, row.role, row.at.millis() as f64],
        )?;
        Ok(())
    }
}
