//! Removing sessions and transcripts, with the rows that do not cascade.

mod blanks;
mod cascade;
mod cold;
mod erase;
mod kept;
mod rekey;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY;
use rusqlite::{Row, params};

pub use blanks::{MarkedRow, replace_file, without_text};
pub(super) use cascade::quoted;
pub use erase::RowsLeft;
pub use kept::{EventPlace, RowCopier, with_key};
pub use rekey::Belongings;

use super::Writer;
use super::shape::SearchIndex;
use super::tables::{SEARCH, SEARCH_IDS};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, SessionKey};

/// Rows of one table removed in a step of a purge: some tens of milliseconds.
const PURGE_STEP_ROWS: i64 = 2000;

/// Tables with a row for each event, or more.
const BULKY_TABLES: [&str; 4] =
    [SEARCH_IDS, "transcript_event_identities", "trajectory_runtime_events", "acp_parent_stream_events"];

/// The events, and before them the two tables that refer to each of them.
const EVENT_TABLES: [&str; 3] =
    ["transcript_event_identities", "session_transcript_active_events", "transcript_events"];

impl Writer {
    /// Makes the key count as having no session, until [`Self::remove_nodes`] takes it in the same transaction.
    pub fn mark_for_removal(&self, key: &SessionKey) -> Result<()> {
        self.db.run("UPDATE session_nodes SET entry_valid = -1 WHERE session_key = ?", [key]).map(drop)
    }

    /// As [`Self::remove_node`] for each key. `session_ids` are transcripts that go with them.
    pub fn remove_nodes(&self, keys: &[SessionKey], session_ids: &[SessionId]) -> Result<()> {
        // Following the foreign keys of each single event is over a third of the work. So where the schema has none but
        // those that we know, the events go first, without them. The cascades then take all the rest.
        let is_of_events = |table: &String| EVENT_TABLES.contains(&table.as_str());
        let has_other_references =
            self.shape.foreign_keys.iter().any(|key| is_of_events(&key.parent) && !is_of_events(&key.child));
        if !keys.is_empty() && !has_other_references {
            self.db.set_db_config(SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
            let removed = self.remove_events(session_ids);
            self.db.set_db_config(SQLITE_DBCONFIG_ENABLE_FKEY, true)?;
            removed?;
        }
        keys.iter().try_for_each(|key| self.remove_node(key))
    }

    fn remove_events(&self, session_ids: &[SessionId]) -> Result<()> {
        for table in EVENT_TABLES {
            if self.shape.has_table(table) {
                let mut delete = self.db.prepare_cached(&format!("DELETE FROM {table} WHERE session_id = ?"))?;
                session_ids.iter().try_for_each(|id| delete.execute([id]).map(drop))?;
            }
        }
        Ok(())
    }

    /// Gives a transcript to another key that names it, so that it outlives its first owner.
    pub fn hand_over_window(&self, session_id: &SessionId, heir: &SessionKey) -> Result<()> {
        self.db
            .run("UPDATE session_windows SET session_key = ? WHERE session_id = ?", params![heir, session_id])
            .map(drop)
    }

    /// Cascades to its transcripts. Follow with [`Self::remove_leftovers`] before the commit.
    pub fn remove_node(&self, key: &SessionKey) -> Result<()> {
        self.db.run("DELETE FROM session_nodes WHERE session_key = ?", [key]).map(drop)
    }

    /// Follow with [`Self::remove_leftovers`] before the commit.
    pub fn remove_window(&self, session_id: &SessionId) -> Result<()> {
        self.db.run("DELETE FROM session_windows WHERE session_id = ?", [session_id]).map(drop)
    }

    /// Leaves the placeholder that the gateway uses for a key with history but no session.
    /// Only the transcripts stay with it, or the key's next session would inherit its owner, members and board.
    pub fn vacate_node(&self, key: &SessionKey) -> Result<()> {
        for (table, condition) in cascade::ForeignKeys::of(self).children_of_node() {
            self.db.execute(&format!("DELETE FROM {} WHERE {condition}", cascade::quoted(&table)), [key])?;
        }
        let optional = r#"SELECT name FROM pragma_table_info('session_nodes') WHERE NOT "notnull"
            AND name NOT IN ('session_key', 'current_session_id', 'entry_json', 'entry_valid', 'updated_at')"#;
        let cleared: String = self
            .db
            .all(optional, [], |row: &Row| Ok(format!(", {} = NULL", cascade::quoted(row.get_ref(0)?.as_str()?))))?;
        self.db
            .execute(&format!("UPDATE session_nodes SET entry_json = '{{}}'{cleared} WHERE session_key = ?"), [key])?;
        self.mend_placeholder(key)
    }

    /// If the key has a placeholder, makes that name one of its transcripts, or removes it if there is none.
    /// A gateway takes any other placeholder for a damaged entry, and then lists no session at all.
    pub fn mend_placeholder(&self, key: &SessionKey) -> Result<()> {
        const PLACEHOLDER: &str = "WHERE session_key = ?1 AND entry_json = '{}'";
        const OWN: &str = "SELECT session_id FROM session_windows WHERE session_key = ?1";
        for sql in [
            format!("DELETE FROM session_nodes {PLACEHOLDER} AND NOT EXISTS ({OWN})"),
            format!(
                "UPDATE session_nodes SET current_session_id = ({OWN}) {PLACEHOLDER} AND current_session_id NOT IN ({OWN})"
            ),
            // The gateway's triggers zero this on every write.
            format!("UPDATE session_nodes SET entry_valid = -1 {PLACEHOLDER} AND entry_valid != -1"),
        ] {
            self.db.run(&sql, [key])?;
        }
        Ok(())
    }

    /// Removes search rows and pending deliveries. Some of this scans a table, so it is done once for a batch.
    pub fn remove_leftovers(&self, keys: &[SessionKey], session_ids: &[SessionId]) -> Result<()> {
        const LISTED: &str = "IN (SELECT value FROM json_each(?))";
        let search = match self.shape.search_index() {
            SearchIndex::Absent => None,
            SearchIndex::Plain => Some(SEARCH),
            SearchIndex::Mapped => Some(SEARCH_IDS),
        };
        if let Some(search) = search.filter(|_| !session_ids.is_empty()) {
            self.db.run(
                &format!("DELETE FROM {search} WHERE session_id {LISTED}"),
                [serde_json::to_string(session_ids)?],
            )?;
        }
        if !keys.is_empty() && self.shape.has_table("conversation_deliveries") {
            let (keys, deliveries) = (
                serde_json::to_string(keys)?,
                format!("FROM conversation_deliveries WHERE source_session_key {LISTED}"),
            );
            self.db.run(&format!("DELETE FROM cache_entries WHERE scope = 'conversation-progress' AND key IN (SELECT operation_id {deliveries})"), [&keys])?;
            self.db.run(&format!("DELETE {deliveries}"), [&keys])?;
        }
        Ok(())
    }

    /// Removes a bounded part of a large transcript, from its end. True once nothing is left of it.
    pub fn purge_step(&self, key: &SessionKey, session_id: &SessionId) -> Result<bool> {
        let search = (self.shape.search_index() == SearchIndex::Plain).then_some(SEARCH);
        for table in search.into_iter().chain(BULKY_TABLES).chain(["transcript_events"]) {
            let order = if table == "transcript_events" { "ORDER BY seq DESC" } else { "" };
            let sql = format!(
                "DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE session_id = ? {order} LIMIT ?)"
            );
            if self.shape.has_table(table) && self.db.run(&sql, params![session_id, PURGE_STEP_ROWS])? > 0 {
                return Ok(false);
            }
        }
        self.remove_window(session_id)?;
        self.mend_placeholder(key)?;
        Ok(true)
    }
}
