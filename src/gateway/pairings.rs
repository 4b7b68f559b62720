//! The senders whom the operator has approved by pairing.

use rusqlite::Row;

use super::{StateDir, shared_database};
use crate::base::files::read_text;
use crate::base::sqlite::{self, Sql};
use crate::base::{Context, Result};
use crate::model::ids::DEFAULT_ACCOUNT;
use crate::policy::admission::SenderList;

/// `channel` is one that the config names, and `account` is normalised.
pub fn paired_senders(directory: &StateDir, channel: &str, account: &str) -> Result<SenderList> {
    let shared = directory.paths.shared_database();
    if !directory.gateway.file_backed
        && let Some(db) = shared_database::open(&shared)?
    {
        // Until its first start after an upgrade, the gateway's pairings are still in files.
        if sqlite::user_version(&db).at(&shared)? > 1
            && db.table_exists(None, "channel_pairing_allow_entries").at(&shared)?
        {
            let sql = "SELECT entry FROM channel_pairing_allow_entries WHERE channel_key = ? AND account_id = ?";
            return db.all(sql, [channel, account], |row: &Row| row.get(0)).map(SenderList::of).at(&shared);
        }
    }
    let unscoped = (account == DEFAULT_ACCOUNT).then(|| format!("{channel}-allowFrom.json"));
    let mut senders = Vec::new();
    for name in [format!("{channel}-{account}-allowFrom.json")].into_iter().chain(unscoped) {
        let path = directory.paths.state.join("credentials").join(name);
        let Some(text) = read_text(&path, 16 << 20)? else { continue };
        let file: serde_json::Value = serde_json::from_str(&text).at(&path)?;
        let ids = file["allowFrom"].as_array().into_iter().flatten();
        senders.extend(ids.map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned)));
    }
    Ok(SenderList::of(senders))
}
