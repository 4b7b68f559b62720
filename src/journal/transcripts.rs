//! Whose a transcript was, as far as the history tells.

use std::collections::HashMap;

use super::{Journal, Undo};
use crate::base::Result;
use crate::model::{AgentId, SessionId, SessionKey};
use crate::policy::Facts;

impl Journal {
    /// By session id, the key of each transcript that a record or an entry kept for undo names.
    pub fn transcript_keys(&self, agent: &AgentId) -> Result<HashMap<SessionId, SessionKey>> {
        self.access(|db| {
            let mut keys = HashMap::new();
            // The record of a destroyed archive that nobody claimed has the file's name for a key.
            let sql = "SELECT key, session_id, undo FROM history
                WHERE agent = ? AND NOT (deed = 'destroy' AND key GLOB '*.jsonl.*') ORDER BY id";
            let mut select = db.prepare(sql)?;
            let mut rows = select.query([agent])?;
            while let Some(row) = rows.next()? {
                let key: SessionKey = row.get(0)?;
                let mut ids = Vec::from_iter(row.get::<_, Option<SessionId>>(1)?);
                if let Some(json) = row.get::<_, Option<String>>(2)?
                    && let Ok(undo) = serde_json::from_str::<Undo>(&json)
                {
                    ids.extend(Facts::of(&undo.entry).other_windows);
                    ids.extend(
                        undo.archives.iter().filter_map(|name| Some(SessionId::new(name.split_once(".jsonl.")?.0))),
                    );
                }
                keys.extend(ids.into_iter().map(|id| (id, key.clone())));
            }
            Ok(keys)
        })
    }
}
