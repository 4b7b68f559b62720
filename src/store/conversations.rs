//! Reply addresses, and which sessions have used them.

use rusqlite::{Row, params};
use sha2::{Digest, Sha256};

use super::{Reader, Writer};
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::model::{SessionId, SessionKey, Timestamp, Worded};
use crate::policy::delivery::Address;
use crate::policy::privacy::Correspondent;

/// Derived as the gateway derives it, so that both find the same row.
fn conversation_id(address: &Address) -> Result<String> {
    let parts = [
        &address.channel,
        &address.account,
        address.kind.word(),
        address.peer_id(),
        "",
        address.thread_id.as_deref().unwrap_or(""),
    ];
    Ok(format!("conv_{}", hex::encode(&Sha256::digest(serde_json::to_string(&parts)?)[..16])))
}

impl Writer {
    /// Records that an address has written to a transcript whose route now leads elsewhere.
    pub fn add_participant(&self, session_id: &SessionId, address: &Address, at: Timestamp) -> Result<()> {
        self.link_conversation(session_id, &self.put_conversation(address, at)?, false, at)
    }

    pub(super) fn put_conversation(&self, address: &Address, at: Timestamp) -> Result<String> {
        let id = conversation_id(address)?;
        self.db.run(
            "INSERT INTO conversations (conversation_id, channel, account_id, kind, peer_id, delivery_target, thread_id, created_at, updated_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8)
             ON CONFLICT (conversation_id) DO UPDATE SET delivery_target = ?6, updated_at = ?8 WHERE delivery_target != ?6",
            params![id, address.channel, address.account, address.kind.word(), address.peer_id(), address.to, address.thread_id, at],
        )?;
        Ok(id)
    }

    /// An existing link is left alone: an update makes the gateway drop the route context that it keeps there.
    pub(super) fn link_conversation(
        &self,
        session_id: &SessionId,
        id: &str,
        is_primary: bool,
        at: Timestamp,
    ) -> Result<()> {
        let role = if is_primary { "primary" } else { "participant" };
        if self.db.any(
            "SELECT 1 FROM session_conversations WHERE session_id = ? AND conversation_id = ? AND role = ?",
            params![session_id, id, role],
        )? {
            return Ok(());
        }
        if is_primary {
            self.db.run("UPDATE OR REPLACE session_conversations SET role = 'related' WHERE session_id = ? AND role = 'primary'", [session_id])?;
        }
        self.db.run(
            "INSERT INTO session_conversations (session_id, conversation_id, role, first_seen_at, last_seen_at) VALUES (?1, ?2, ?3, ?4, ?4)",
            params![session_id, id, role, at],
        )?;
        Ok(())
    }
}

const CORRESPONDENTS: &str = "
    SELECT DISTINCT w.session_key, c.channel, c.account_id, c.peer_id FROM session_windows w
    JOIN session_conversations USING (session_id) JOIN conversations c USING (conversation_id) WHERE c.kind = 'direct'";

fn correspondent(row: &Row) -> rusqlite::Result<Correspondent> {
    Ok(Correspondent { channel: row.get(1)?, account: row.get(2)?, peer: row.get(3)? })
}

impl Reader {
    /// Everyone whose DMs have reached the key, in any of its transcripts.
    pub fn correspondents(&self, key: &SessionKey) -> Result<Vec<Correspondent>> {
        self.db.all(&format!("{CORRESPONDENTS} AND w.session_key = ?"), [key], correspondent)
    }

    /// Those in each key's current conversation, if its transcript has several. A reset in place keeps the transcript, so there the times tell.
    pub fn current_correspondents(&self) -> Result<Vec<(SessionKey, Correspondent)>> {
        let sql = format!(
            "{CORRESPONDENTS}
            AND w.session_id IN (SELECT session_id FROM session_conversations GROUP BY session_id HAVING count(*) > 1)
            AND EXISTS (SELECT 1 FROM session_nodes n
                WHERE n.session_key = w.session_key AND n.current_session_id = w.session_id AND json_valid(entry_json)
                AND (last_seen_at >= coalesce(entry_json ->> 'sessionStartedAt', 0) OR NOT EXISTS (
                    SELECT 1 FROM transcript_event_identities e WHERE e.session_id = w.session_id AND event_type = 'reset')))"
        );
        let mut all: Vec<(SessionKey, _)> =
            self.db.all(&sql, [], |row: &Row| Ok((row.get(0)?, correspondent(row)?)))?;
        all.retain(|(key, _)| self.paths.holds(key));
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_one_that_a_real_gateway_gave() {
        let address = Address::docked("telegram", "telegram:42");
        assert_eq!(conversation_id(&address).unwrap(), "conv_56e1ee132fa57e8fcfbbc792fe0dfc5e");
    }
}
