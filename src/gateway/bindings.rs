//! The conversations that the gateway has bound to a session at run time.

use std::path::Path;

use rusqlite::Row;

use super::shared_database;
use crate::base::sqlite::Sql;
use crate::base::{Context, Result, files};
use crate::config::Paths;
use crate::model::Timestamp;
use crate::model::ids::account_id;
use crate::policy::routing::{Diversion, DivertedBy};

/// Most channels keep them here.
const SHARED: &str = "
    SELECT channel, account_id, conversation_id, target_session_key FROM current_conversation_bindings
    WHERE status != 'ended' AND (expires_at IS NULL OR expires_at > ?1)";

/// Some plugins keep their own. A record that does not say when it ends counts until the gateway removes it.
const OF_PLUGINS: &str = "
    SELECT plugin_id, coalesce(record ->> 'accountId', ''), conversation, record ->> 'targetSessionKey'
    FROM (
        SELECT *, CAST(coalesce(record ->> 'conversationId', record ->> 'threadId') AS TEXT) AS conversation
        FROM (
            SELECT plugin_id, iif(json_valid(value_json), value_json, '{}') AS record FROM plugin_state_entries
            WHERE plugin_id IN ('telegram', 'discord', 'matrix')
                AND namespace IN ('telegram.thread-bindings', 'thread-bindings')
                AND (expires_at IS NULL OR expires_at > ?1)))
    WHERE conversation IS NOT NULL AND record ->> 'targetSessionKey' != ''
        AND coalesce(record ->> 'lastActivityAt' + nullif(record ->> 'idleTimeoutMs', 0) > ?1, true)
        AND coalesce(record ->> 'boundAt' + nullif(record ->> 'maxAgeMs', 0) > ?1, true)";

pub fn bound_conversations(paths: &Paths, now: Timestamp) -> Result<Vec<Diversion>> {
    let mut bound = read(&paths.shared_database(), now)?;
    // Matrix has a database for each login: `<account>/<server and user>/<token's hash>`.
    let mut logins = vec![paths.state.join("matrix/accounts")];
    for _ in 0..3 {
        let mut inner = Vec::new();
        for folder in logins.iter().filter(|path| path.is_dir()) {
            inner.extend(files::list(folder)?.map(|entry| entry.path()));
        }
        logins = inner;
    }
    for login in logins {
        bound.extend(read(&login.join("state/openclaw.sqlite"), now)?);
    }
    Ok(bound)
}

fn read(path: &Path, now: Timestamp) -> Result<Vec<Diversion>> {
    let mut bound = Vec::new();
    let Some(db) = shared_database::open(path)? else { return Ok(bound) };
    let diversion = |row: &Row| {
        Ok(Diversion {
            channel: row.get(0)?,
            account: Some(account_id(&row.get::<_, String>(1)?)),
            conversation: row.get(2)?,
            by: DivertedBy::RunTimeBinding(row.get(3)?),
        })
    };
    for (table, sql) in [("current_conversation_bindings", SHARED), ("plugin_state_entries", OF_PLUGINS)] {
        if db.table_exists(None, table).at(path)? {
            bound.extend::<Vec<_>>(db.all(sql, [now], diversion).at(path)?);
        }
    }
    Ok(bound)
}
