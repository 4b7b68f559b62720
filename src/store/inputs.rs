//! Messages that the gateway accepted and has not put in a transcript.

use rusqlite::{Row, params};

use super::Reader;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::policy::Millis;

impl Reader {
    /// The time and JSON of each message for `key`, accepted since `since`, whose turn is waiting or was aborted.
    /// A reset leaves one `interrupted`, and archiving `cancelled`.
    pub fn unstarted_inputs(&self, key: &str, since: Millis) -> Result<Vec<(Millis, String)>> {
        if !self.has_table("session_pending_inputs")? {
            return Ok(Vec::new());
        }
        let sql = "SELECT accepted_at, message_json FROM session_pending_inputs WHERE session_key = ?
            AND accepted_at >= ? AND consumed_event_id IS NULL ORDER BY seq";
        self.db.all(sql, params![key, since], |row: &Row| row.try_into())
    }
}
