//! Whose a store says that it is, and how a missing one is started.

use rusqlite::{Connection, Row, params};

use crate::base::sqlite::Sql;
use crate::base::{Error, Result};
use crate::model::{AgentId, Timestamp};
use crate::policy::RuleSet;

pub(super) const STARTER_TABLES: &str = include_str!("starter.sql");

/// The gateway refuses a store whose own record disagrees with its version or its agent. So do we.
pub(super) fn check_identity(db: &Connection, agent: &AgentId, version: i64) -> Result<()> {
    let sql = "SELECT schema_version, agent_id FROM schema_meta WHERE meta_key = 'primary' AND role = 'agent'";
    let recorded: Option<(i64, Option<AgentId>)> = db.one(sql, [], |row: &Row| row.try_into())?;
    if recorded != Some((version, Some(agent.clone()))) {
        return Err(Error::failed(format!(
            "its schema_meta does not name agent {agent} at this version; run `openclaw doctor`"
        )));
    }
    Ok(())
}

/// Adds the session tables to a bare file, leaving whatever else it holds.
pub(super) fn add_starter_tables(db: &Connection, agent: &AgentId, now: Timestamp) -> Result<()> {
    db.execute_batch(STARTER_TABLES)?;
    db.run(
        "INSERT OR IGNORE INTO schema_meta (meta_key, role, schema_version, agent_id, created_at, updated_at)
         VALUES ('primary', 'agent', 1, ?1, ?2, ?2)",
        params![agent, now],
    )?;
    Ok(db.pragma_update(None, "user_version", 1)?)
}

/// Adoption needs exactly the release's columns.
pub(super) fn fit_starter_to(db: &Connection, release: RuleSet) -> Result<()> {
    const COLUMN: &str = "legacy_acp_migration_json";
    let change = match (db.column_exists(None, "session_nodes", COLUMN)?, release.traits().has_acp_migration_column) {
        (false, true) => format!("ADD COLUMN {COLUMN} TEXT"),
        (true, false) => format!("DROP COLUMN {COLUMN}"),
        _ => return Ok(()),
    };
    Ok(db.execute_batch(&format!("ALTER TABLE session_nodes {change}"))?)
}
