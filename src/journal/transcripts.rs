//! Whose a transcript was, as far as the history tells.

use std::collections::{HashMap, HashSet};

use rusqlite::params;

use super::history::of_keys;
use super::{Journal, Undo};
use crate::base::Result;
use crate::model::{AgentId, SessionId, SessionKey};
use crate::policy::Facts;

impl Journal {
    /// By session id, the key of each transcript that a record or an entry kept for undo names.
    pub fn transcript_keys(&self, agent: &AgentId) -> Result<HashMap<SessionId, SessionKey>> {
        let mut keys = HashMap::new();
        self.each_transcript_key(agent, None, |id, key| drop(keys.insert(id, key.clone())))?;
        Ok(keys)
    }

    /// The transcripts that these keys' records name. A later record may have given one to another key.
    pub fn transcripts_named_under(&self, agent: &AgentId, keys: &[&SessionKey]) -> Result<HashSet<SessionId>> {
        let mut ids = HashSet::new();
        self.each_transcript_key(agent, Some(keys), |id, _| ids.extend([id]))?;
        Ok(ids)
    }

    /// In the records of all keys or `only` of some, oldest first. `visit` must not use the journal.
    pub fn each_transcript_key(
        &self,
        agent: &AgentId,
        only: Option<&[&SessionKey]>,
        mut visit: impl FnMut(SessionId, &SessionKey),
    ) -> Result<()> {
        let (of_keys, only) = of_keys(only)?;
        // The record of a destroyed archive that nobody claimed has the file's name for a key.
        let sql = format!(
            "SELECT key, session_id, undo FROM history
             WHERE agent = ? AND {of_keys} AND NOT (deed = 'destroy' AND key GLOB '*.jsonl.*') ORDER BY id"
        );
        self.access(|db| {
            let mut select = db.prepare(&sql)?;
            let mut rows = select.query(params![agent, only])?;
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
                ids.into_iter().for_each(|id| visit(id, &key));
            }
            Ok(())
        })
    }
}
