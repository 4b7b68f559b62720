//! Which format a store has, and how a missing one is started.

use rusqlite::{Connection, Row, params};

use crate::base::sqlite::{Sql, user_version};
use crate::base::{Error, Result};
use crate::model::{AgentId, Timestamp};
use crate::policy::RuleSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schema {
    /// No session tables: a new file, or one in which 2026.7 keeps other things.
    Bare,
    /// Our own tables under version 1, which a gateway's first start adopts.
    Starter,
    /// OpenClaw 2026.8.2.
    V19,
    /// OpenClaw 2026.9.6.
    V23,
    /// Has the session tables, so it can be read; never written.
    Unknown(i64),
}

impl Schema {
    pub(super) fn of(db: &Connection) -> Result<Self> {
        let version = user_version(db)?;
        // Loads the schema, so that a damaged file shows its own error here.
        db.any("SELECT 1 FROM sqlite_schema LIMIT 1", [])?;
        Ok(match (version, db.table_exists(None, "session_nodes")?) {
            (0 | 1, false) => Self::Bare,
            (_, false) => {
                return Err(Error::failed(format!(
                    "schema {version} keeps sessions in a form that this release cannot read"
                )));
            }
            (1, true) => Self::Starter,
            (19, true) => Self::V19,
            (23, true) => Self::V23,
            (_, true) => Self::Unknown(version),
        })
    }

    pub fn describe(self) -> String {
        match self {
            Self::Bare => "no session tables".into(),
            Self::Starter => "starter".into(),
            Self::V19 => "schema 19".into(),
            Self::V23 => "schema 23".into(),
            Self::Unknown(version) => format!("schema {version} (untested)"),
        }
    }

    /// The `version` in the header of a new transcript.
    pub fn transcript_version(self) -> u8 {
        if self == Self::V19 { 3 } else { 4 }
    }
}

/// The gateway refuses a store whose own record disagrees with its version or its agent. So do we.
pub(super) fn check_identity(db: &Connection, agent: &AgentId) -> Result<()> {
    let sql = "SELECT schema_version, agent_id FROM schema_meta WHERE meta_key = 'primary' AND role = 'agent'";
    let recorded: Option<(i64, Option<AgentId>)> = db.one(sql, [], |row: &Row| row.try_into())?;
    if recorded != Some((user_version(db)?, Some(agent.clone()))) {
        return Err(Error::failed(format!(
            "its schema_meta does not name agent {agent} at this version; run `openclaw doctor`"
        )));
    }
    Ok(())
}

/// Adds the session tables to a bare file, leaving whatever else it holds.
pub(super) fn add_starter_tables(db: &Connection, agent: &AgentId, now: Timestamp) -> Result<()> {
    db.execute_batch(include_str!("starter.sql"))?;
    db.run(
        "INSERT OR IGNORE INTO schema_meta (meta_key, role, schema_version, agent_id, created_at, updated_at)
         VALUES ('primary', 'agent', 1, ?1, ?2, ?2)",
        params![agent, now],
    )?;
    Ok(db.pragma_update(None, "user_version", 1)?)
}

/// Adoption needs exactly the release's columns: 2026.9 requires one that 2026.8 rejects.
pub(super) fn fit_starter_to(db: &Connection, release: RuleSet) -> Result<()> {
    const COLUMN: &str = "legacy_acp_migration_json";
    let change = match (db.column_exists(None, "session_nodes", COLUMN)?, release != RuleSet::V8) {
        (false, true) => format!("ADD COLUMN {COLUMN} TEXT"),
        (true, false) => format!("DROP COLUMN {COLUMN}"),
        _ => return Ok(()),
    };
    Ok(db.execute_batch(&format!("ALTER TABLE session_nodes {change}"))?)
}
