//! What a store would hold after the deletions of a dry run, for the limits to plan on.

use std::collections::HashSet;

use crate::apply::Env;
use crate::model::time;
use crate::policy::disk_limits::{self, ArchiveForm, Inventory, StoredArchive};
use crate::policy::retention::Options;

/// Lends `work` the plan of the limits.
pub fn with_limits<T>(env: Env, stored: Inventory, options: &Options, work: impl FnOnce(&disk_limits::Plan) -> T) -> T {
    let (settings, now) = (&env.directory.settings, env.now());
    let deleted = env.dry_run.map(|dry_run| dry_run.overlay.deleted_keys(stored.agent)).unwrap_or_default();
    if deleted.is_empty() {
        return work(&disk_limits::plan(&stored, settings, options, now));
    }
    let facts = stored.sessions.iter().map(|session| &session.facts);
    let named: HashSet<_> = facts.flat_map(|facts| facts.other_windows.iter().chain([&facts.session_id])).collect();
    let (mut transcripts, mut archives) = (Vec::new(), stored.archives.to_vec());
    let mut database_bytes = stored.database_bytes;
    for transcript in stored.transcripts {
        if !deleted.contains(&transcript.key) || named.contains(&transcript.session_id) {
            transcripts.push(transcript.clone());
            continue;
        }
        database_bytes = database_bytes.saturating_sub(transcript.bytes);
        // Its size is not known, but a budget may take it, which the operator has to see.
        archives.push(StoredArchive {
            name: format!("{}.jsonl.deleted.{}.zst", transcript.session_id, time::iso(now).replace(':', "-")),
            session_id: transcript.session_id.clone(),
            key: Some(transcript.key.clone()),
            form: ArchiveForm::Row,
            created_at: now,
            row_bytes: 0,
            file_bytes: 0,
        });
    }
    let previewed = Inventory { transcripts: &transcripts, archives: &archives, database_bytes, ..stored };
    work(&disk_limits::plan(&previewed, settings, options, now))
}
