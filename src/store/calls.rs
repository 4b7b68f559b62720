//! What the reading of spend asks of a store: which transcripts have changed, and their events from some point on.

use rusqlite::{Params, Row, params};

use super::tables::EVENTS;
use super::transcript::{Order, decode};
use super::{Reader, Window};
use crate::base::sqlite::Sql;
use crate::base::{Context, Result};
use crate::model::{SessionId, Timestamp};

/// Beside an event that it compresses, the gateway keeps an outline. Most such events are a tool's output. That of
/// a spawn is read all the same, as it says whose budget a sub-agent spends.
const IS_PACKED_TOOL_OUTPUT: &str = "iif(stored.navigation_json NOT NULL AND json_valid(stored.navigation_json),
    stored.navigation_json ->> '$.navigation.message.role' = 'toolResult'
        AND stored.navigation_json ->> '$.model.message.toolName' IS NOT 'sessions_spawn', 0)";

const CHANGED_WINDOWS: &str = "SELECT session_id, session_key, created_at,
    max(updated_at, coalesce(transcript_updated_at, 0)) AS changed_at, rowid FROM session_windows";

/// Stands for a transcript in a long list.
#[derive(Clone, Copy)]
pub struct WindowRow(i64);

/// An event's place in its transcript. The time tells it from another that has since taken the place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventMark {
    pub seq: i64,
    written_at: Option<Timestamp>,
}

impl Reader {
    /// Visits the transcripts whose row or events have changed since then. `updated_at` is the later of the two times.
    pub fn each_window_changed_since(
        &self,
        since: Timestamp,
        visit: impl FnMut(WindowRow, Window) -> Result<()>,
    ) -> Result<()> {
        self.each_window_where("changed_at >= ?", [since], visit)
    }

    pub(super) fn each_window_where(
        &self,
        condition: &str,
        values: impl Params,
        mut visit: impl FnMut(WindowRow, Window) -> Result<()>,
    ) -> Result<()> {
        let mut select = self.db.prepare_cached(&format!("{CHANGED_WINDOWS} WHERE {condition}"))?;
        let mut rows = select.query(values)?;
        while let Some(row) = rows.next()? {
            let window = super::sessions::window(row)?;
            if self.paths.holds(&window.key) {
                visit(WindowRow(row.get(4)?), window)?;
            }
        }
        Ok(())
    }

    /// As [`Self::each_window_changed_since`] would give it now. Once it is deleted, a newer one may have its row.
    pub fn window_in(&self, row: WindowRow) -> Result<Option<Window>> {
        let window = self.db.one(&format!("{CHANGED_WINDOWS} WHERE rowid = ?"), [row.0], super::sessions::window)?;
        Ok(window.filter(|window| self.paths.holds(&window.key)))
    }

    /// The SQL for a row of a table named `stored`. It may give NULL.
    pub(super) fn is_packed_tool_output(&self) -> &'static str {
        if self.shape.has_column(EVENTS, "navigation_json") { IS_PACKED_TOOL_OUTPUT } else { "0" }
    }

    pub fn still_has(&self, session_id: &SessionId, mark: EventMark) -> Result<bool> {
        let sql = "SELECT 1 FROM transcript_events WHERE session_id = ? AND seq = ? AND created_at IS ?";
        self.db.any(sql, params![session_id, mark.seq, mark.written_at])
    }

    /// The `seq` of the first event that was written at `since` or later, or else the transcript's length.
    pub fn first_written_since(&self, session_id: &SessionId, since: Timestamp) -> Result<i64> {
        let sql = "SELECT seq FROM transcript_events WHERE session_id = ? AND created_at >= ? ORDER BY seq LIMIT 1";
        self.db.value(sql, params![session_id, since])?.map_or_else(|| self.event_count(session_id), Ok)
    }

    /// The `seq` of the last event before `end` that passes the test, or else 0.
    pub fn last_before(&self, session_id: &SessionId, end: i64, test: impl Fn(&str) -> bool) -> Result<i64> {
        let sql = format!(
            "SELECT seq, {} FROM transcript_events stored WHERE session_id = ? AND seq < ? ORDER BY seq DESC",
            self.event_columns()
        );
        let mut select = self.db.prepare_cached(&sql)?;
        let mut rows = select.query(params![session_id, end])?;
        while let Some(row) = rows.next()? {
            if decode(row).is_ok_and(|json| test(&json)) {
                return Ok(row.get(0)?);
            }
        }
        Ok(0)
    }

    /// The `seq` of the transcript's last reset, or else 0.
    pub fn last_reset(&self, session_id: &SessionId) -> Result<i64> {
        let sql = "SELECT max(seq) FROM transcript_event_identities WHERE session_id = ? AND event_type = 'reset'";
        Ok(self.db.value(sql, [session_id])?.unwrap_or(0))
    }

    /// Calls `visit` with each event from `first` on, and leaves `last` at the last. A tool's output may be left out.
    /// Where an event cannot be read, the error comes after all the others.
    pub fn for_each_event_from(
        &self,
        session_id: &SessionId,
        first: i64,
        last: &mut Option<EventMark>,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        let columns = format!("{}, stored.created_at, {}", self.event_columns(), self.is_packed_tool_output());
        let (mut next, mut has_gap, mut unreadable) = (first, false, Ok(()));
        self.walk_from(session_id, first, &columns, Order::OldestFirst, |row: &Row| {
            let seq: i64 = row.get(0)?;
            has_gap |= seq != std::mem::replace(&mut next, seq + 1);
            *last = Some(EventMark { seq, written_at: row.get(3).ok() });
            if row.get::<_, Option<bool>>(4)? != Some(true) {
                match decode(row) {
                    Ok(json) => visit(&json),
                    Err(error) => unreadable = Err(error),
                }
            }
            Ok(true)
        })?;
        if has_gap {
            self.check_indexes_of(EVENTS)?;
        }
        unreadable.context(|| format!("transcript {session_id}"))
    }
}
