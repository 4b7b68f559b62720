//! One pass over every event, in the order in which they lie in the file.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use rusqlite::Row;

use super::Reader;
use super::transcript::decode;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::event::is_tool_output;
use crate::model::{SessionId, SessionKey};

impl Reader {
    /// Empty if there are no events.
    pub fn event_rows(&self) -> Result<RangeInclusive<i64>> {
        let sql = "SELECT coalesce((SELECT min(rowid) FROM transcript_events), 1),
            coalesce((SELECT max(rowid) FROM transcript_events), 0)";
        let (first, last) = self.db.one(sql, [], |row: &Row| row.try_into())?.unwrap_or((1, 0));
        Ok(first..=last)
    }

    /// The first keys in order, also those that only hold history. It reads no others.
    pub fn first_keys(&self, limit: u32) -> Result<Vec<SessionKey>> {
        let sql = "SELECT session_key FROM session_nodes ORDER BY session_key LIMIT ?";
        self.db.all(sql, [limit], |row: &Row| row.get(0))
    }

    /// Adds each transcript that has, among `rows`, an event that passes the test or cannot be read.
    /// A tool's output may be left out.
    pub fn find_transcripts(
        &self,
        rows: RangeInclusive<i64>,
        test: &impl Fn(&[u8]) -> bool,
        found: &mut HashSet<SessionId>,
    ) -> Result<()> {
        // Each column is copied for every row, so a compressed event is fetched by itself.
        let sql = "SELECT event_json, rowid, session_id FROM transcript_events WHERE rowid BETWEEN ? AND ?";
        let mut select = self.db.prepare_cached(sql)?;
        let mut unpack = self.db.prepare_cached(&format!(
            "SELECT seq, {} FROM transcript_events stored WHERE rowid = ? AND {} IS NOT 1",
            self.event_columns(),
            self.is_packed_tool_output()
        ))?;
        let mut rows = select.query([rows.start(), rows.end()])?;
        while let Some(row) = rows.next()? {
            let passes = match row.get_ref(0)?.as_bytes() {
                Ok(json) if !json.is_empty() => !is_tool_output(json) && test(json),
                _ => match unpack.query([row.get::<_, i64>(1)?])?.next()? {
                    Some(packed) => decode(packed).map_or(true, |json| test(json.as_bytes())),
                    None => false,
                },
            };
            if passes {
                found.insert(row.get(2)?);
            }
        }
        Ok(())
    }
}
