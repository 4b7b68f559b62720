//! What the gateway's shared database holds for sessions: sub-agent runs, placements and bindings.

use std::collections::HashMap;
use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rusqlite::Row;

use super::shared_database;
use crate::base::sqlite::Sql;
use crate::base::{Context, Result};
use crate::config::Paths;
use crate::model::{SessionId, SessionKey, Timestamp};
use crate::policy::Session;
use crate::policy::ties::Tie;

/// The runs that the gateway's own retention spares. 2026.7 has `endedAt` at the top, and 2026.9 may wrap the record.
/// One that cannot be read counts as undelivered.
const UNDELIVERED: &str = "
    FROM (SELECT *, iif(json_valid(payload_json), payload_json, '{}') AS stored FROM subagent_runs)
    WHERE (
        SELECT run ->> 'killIntent' IS NOT NULL OR run ->> 'killReconciliation' IS NOT NULL
            OR (run ->> 'cleanupCompletedAt' IS NULL AND (
                coalesce(run ->> '$.execution.endedAt', run ->> 'endedAt') IS NULL
                OR run ->> '$.delivery.status' IN ('pending', 'suspended')
                OR (run ->> 'expectsCompletionMessage' AND run ->> '$.delivery.status' IS NOT 'delivered')))
        FROM (SELECT coalesce(stored ->> 'parentCompletion', stored) AS run))";

/// When the gateway deletes each sub-agent that has a timer.
const TIMERS: &str = "
    SELECT child_session_key, CAST(min(ends_at) AS INTEGER) FROM (
        SELECT child_session_key, coalesce(payload_json ->> 'parentCompletion', payload_json) ->> 'archiveAtMs' AS ends_at
        FROM subagent_runs WHERE json_valid(payload_json))
    WHERE ends_at > 0 GROUP BY child_session_key";

#[derive(Debug, Default)]
pub struct Ties {
    /// By session key or session id.
    by_name: HashMap<String, Vec<Tie>>,
    timers: HashMap<SessionKey, Timestamp>,
}

impl Ties {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut ties = Self::default();
        let Some(db) = shared_database::open(path)? else { return Ok(ties) };
        let sources = [
            (Tie::UndeliveredResult, "subagent_runs", "child_session_key", UNDELIVERED),
            (Tie::AwaitedResult, "subagent_runs", "requester_session_key", UNDELIVERED),
            (
                Tie::RemoteWorker,
                "worker_session_placements",
                "session_key",
                "FROM worker_session_placements WHERE state != 'local'",
            ),
            (
                Tie::Binding,
                "current_conversation_bindings",
                "target_session_key",
                "FROM current_conversation_bindings WHERE status != 'ended'",
            ),
            (Tie::ExternalAgent, "acp_sessions", "session_key", "FROM acp_sessions"),
            // The session's id or, from 2026.9 on, its `lifecycleRevision`.
            (Tie::ExternalAgent, "acp_sessions", "session_id", "FROM acp_sessions WHERE session_id IS NOT NULL"),
        ];
        for (tie, table, name, rows) in sources {
            if db.table_exists(None, table).at(path)? {
                let names: Vec<String> =
                    db.all(&format!("SELECT DISTINCT {name} {rows}"), [], |row: &Row| row.get(0)).at(path)?;
                for name in names {
                    ties.by_name.entry(decoded_acp_key(&name).unwrap_or(name)).or_default().push(tie);
                }
            }
        }
        if db.table_exists(None, "subagent_runs").at(path)? {
            ties.timers = db.all(TIMERS, [], |row: &Row| row.try_into()).at(path)?;
        }
        Ok(ties)
    }

    /// Sets the session's `shared_ties` and `timer_ends_at`.
    pub fn mark(&self, session: &mut Session) {
        let names = [session.key.as_str(), session.facts.session_id.as_str()];
        session.shared_ties = names.into_iter().filter_map(|name| self.by_name.get(name)).flatten().copied().collect();
        session.timer_ends_at = self.timers.get(&session.key).copied();
    }
}

/// 2026.9 stores an ACP session's key together with its agent, as encoded JSON.
fn decoded_acp_key(stored: &str) -> Option<String> {
    let json = BASE64_URL_SAFE_NO_PAD.decode(stored.strip_prefix("@acp:v1:")?).ok()?;
    serde_json::from_slice::<(Option<String>, String)>(&json).ok().map(|(_agent, key)| key)
}

/// The gateway notes under which key each transcript has had a turn, and fails every turn in it under another.
pub fn has_run_under_another_key(paths: &Paths, session_id: &SessionId, key: &SessionKey) -> Result<bool> {
    let path = paths.shared_database();
    let Some(db) = shared_database::open(&path)? else { return Ok(false) };
    let sql = "SELECT 1 FROM worker_session_placements WHERE session_id = ? AND session_key != ?";
    Ok(db.table_exists(None, "worker_session_placements").at(&path)?
        && db.any(sql, rusqlite::params![session_id, key]).at(&path)?)
}
