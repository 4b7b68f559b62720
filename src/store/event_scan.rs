//! One pass over every event, in the order in which they lie in the file.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use rusqlite::Row;

use super::Reader;
use super::transcript::decode;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::SessionId;

impl Reader {
    /// Empty if there are no events.
    pub fn event_rows(&self) -> Result<RangeInclusive<i64>> {
        let sql = "SELECT coalesce((SELECT min(rowid) FROM transcript_events), 1),
            coalesce((SELECT max(rowid) FROM transcript_events), 0)";
        let (first, last) = self.db.one(sql, [], |row: &Row| row.try_into())?.unwrap_or((1, 0));
        Ok(first..=last)
    }

    /// Adds each transcript that has, among `rows`, an event that passes the test or cannot be read.
    pub fn find_transcripts(
        &self,
        rows: RangeInclusive<i64>,
        test: &impl Fn(&[u8]) -> bool,
        found: &mut HashSet<SessionId>,
    ) -> Result<()> {
        let frame = if self.shape.compresses_events() { "event_zstd" } else { "NULL" };
        let sql =
            format!("SELECT seq, event_json, {frame}, session_id FROM transcript_events WHERE rowid BETWEEN ? AND ?");
        let mut select = self.db.prepare_cached(&sql)?;
        let mut rows = select.query([rows.start(), rows.end()])?;
        while let Some(row) = rows.next()? {
            let passes = match row.get_ref(1)?.as_bytes() {
                Ok(json) if !json.is_empty() => test(json),
                _ => decode(row).map_or(true, |json| test(json.as_bytes())),
            };
            if passes {
                found.insert(row.get(3)?);
            }
        }
        Ok(())
    }
}
