//! The sessions that the gateway has deleted. It leaves an archive of each, and the journal tells ours from those.

use std::collections::{HashMap, HashSet};

use super::Catalog;
use crate::base::{Context, Result};
use crate::journal::{ChangeKind, Record};
use crate::model::{SessionKey, Span, Timestamp};
use crate::store::{Archive, Reader};

/// One deletion archives each transcript of its session in turn.
const ONE_DELETION: Span = Span::minutes(1);

impl Catalog<'_> {
    /// A record for each that the history does not have yet, oldest first. Of all keys, or `only` one.
    pub fn removals_by_gateway(&self, only: Option<&SessionKey>) -> Result<Vec<Record>> {
        let Some(reader) = self.database()? else { return Ok(Vec::new()) };
        // The records of older ones have been trimmed.
        let since = self.clock.now() - self.directory.worker.history_age;
        let deletions = deletions(&reader, since, only).at(&self.store.database)?;
        if deletions.is_empty() {
            return Ok(Vec::new());
        }
        // In this order, a deletion of ours that is under way shows in one of the two.
        let unsettled = self.unsettled_keys()?;
        let recorded = self.journal.deletions_by_key(&self.store.agent, only.as_ref().map(std::slice::from_ref))?;
        let mut removals = Vec::new();
        for (key, archives) in deletions {
            let records = recorded.get(&key).map_or(&[][..], Vec::as_slice);
            if !unsettled.contains(&key) && !is_recorded(&archives, records) {
                removals.extend(archives.last().map(|archive| removal(key, archive)));
            }
        }
        removals.sort_by(|a, b| (a.at, &a.key).cmp(&(b.at, &b.key)));
        Ok(removals)
    }

    fn unsettled_keys(&self) -> Result<HashSet<SessionKey>> {
        let calls = self.journal.pending_calls()?.into_iter().map(|call| call.record);
        let intents = self.journal.open_intents(&self.store.agent)?;
        let in_batches = intents.into_iter().flat_map(|intent| intent.effects.records);
        let claimed = self.journal.claimed_keys(&self.store.agent)?;
        Ok(calls.chain(in_batches).map(|record| record.key).chain(claimed).collect())
    }
}

/// Each deletion of a whole session, with its archives.
fn deletions(reader: &Reader, since: Timestamp, only: Option<&SessionKey>) -> Result<Vec<(SessionKey, Vec<Archive>)>> {
    let mut by_key: HashMap<SessionKey, Vec<Archive>> = HashMap::new();
    for archive in reader.archives_of_deleted_sessions(since, only)? {
        if let Some(key) = archive.key.clone() {
            by_key.entry(key).or_default().push(archive);
        }
    }
    let mut deletions = Vec::new();
    for (key, archives) in by_key {
        let together = archives.chunk_by(|earlier, later| later.created_at - earlier.created_at < ONE_DELETION);
        deletions.extend(together.map(|archives| (key.clone(), archives.to_vec())));
    }
    Ok(deletions)
}

/// `records` are the key's deletions, restores and moves, oldest first.
fn is_recorded(archives: &[Archive], records: &[Record]) -> bool {
    let after_last_restore = records.rsplit(|record| record.change_kind == ChangeKind::Restore).next().unwrap_or(&[]);
    archives.iter().any(|archive| {
        let is_exactly_it = |record: &Record| match &record.undo {
            Some(undo) => undo.archives.contains(&archive.name),
            // The archive came from another key.
            None if record.change_kind == ChangeKind::Move => {
                record.session_id.as_ref() == Some(&archive.session_id) && record.at >= archive.created_at
            }
            None => record.change_kind == ChangeKind::Remove && record.at == archive.created_at,
        };
        // After a lost answer the record names no archive. A restore gives the same transcript a second life.
        let is_likely_it = |record: &Record| {
            record.change_kind != ChangeKind::Move
                && (record.session_id.as_ref() == Some(&archive.session_id)
                    || (record.at - archive.created_at).abs() < ONE_DELETION)
        };
        records.iter().any(is_exactly_it) || after_last_restore.iter().any(is_likely_it)
    })
}

fn removal(key: SessionKey, archive: &Archive) -> Record {
    Record {
        at: archive.created_at,
        job: "gateway".into(),
        key,
        change_kind: ChangeKind::Remove,
        cause: "gateway".into(),
        reason: "the gateway deleted it, by its own clean-up or because someone asked it to; an archive was kept"
            .into(),
        session_id: Some(archive.session_id.clone()),
        undo: None,
        moved_to: None,
        rule: None,
    }
}
