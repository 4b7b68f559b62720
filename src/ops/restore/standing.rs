//! The resets, archivings and deletions that the history shows to be still in force. They are worked out anew for each
//! run, so one that follows a kill finds just what is left to do.

use std::collections::BTreeMap;

use crate::base::Result;
use crate::journal::{ChangeKind, Journal, Record, Selection};
use crate::model::{AgentId, CauseWord, SessionKey, Timestamp};
use crate::policy::session::NotedActivity;
use crate::policy::{Facts, Session};

pub struct Standing {
    /// Without its undo, which can be large.
    pub record: Record,
    /// The session that a deletion took, unless what was kept of it has been destroyed.
    pub deleted: Option<Box<Session>>,
    /// A later deletion of the key is in force too, and was not asked for.
    pub is_under_deletion: bool,
}

/// For each key that has any, those of `selection` that were made by `until`, oldest first.
pub fn standing_changes(
    journal: &Journal,
    agent: &AgentId,
    selection: &Selection,
    until: Timestamp,
) -> Result<BTreeMap<SessionKey, Vec<Standing>>> {
    let is_asked_for = |record: &Record| selection.has(record) && record.at <= until;
    let mut by_key: BTreeMap<SessionKey, Vec<Standing>> = BTreeMap::new();
    journal.each_change_of_state(agent, selection.since, |record, noted| {
        // Nothing that comes before a key's first such record can matter.
        if !is_asked_for(&record) && !by_key.contains_key(&record.key) {
            return;
        }
        follow(by_key.entry(record.key.clone()).or_insert_with(|| Vec::with_capacity(1)), record, noted, is_asked_for);
    })?;
    by_key.retain(|_, changes| {
        let is_other_deletion =
            |it: &Standing| it.record.change_kind == ChangeKind::Delete && !is_asked_for(&it.record);
        let covered = changes.iter().rposition(is_other_deletion).unwrap_or(0);
        changes[..covered].iter_mut().for_each(|change| change.is_under_deletion = true);
        changes.retain(|change| is_asked_for(&change.record));
        !changes.is_empty()
    });
    Ok(by_key)
}

/// Takes the key's next record into its `changes`.
fn follow(
    changes: &mut Vec<Standing>,
    mut record: Record,
    noted: Option<NotedActivity>,
    is_asked_for: impl Fn(&Record) -> bool,
) {
    let follows_own_archiving = changes.last().is_some_and(|last| last.record.cause == CauseWord::BEFORE_DELETE);
    let mut drop_latest = |kind| while changes.pop_if(|last| last.record.change_kind == kind).is_some() {};
    let entry = record.undo.take().filter(|_| record.change_kind == ChangeKind::Delete).map(|undo| undo.entry);
    let deleted = entry.map(|entry| Session { noted, ..Session::new(record.key.clone(), Facts::of(&entry)) });
    let was_in_use = match record.change_kind {
        ChangeKind::Restore => false,
        // Its entry does not say once a restore has used up the undo.
        ChangeKind::Delete => deleted.as_ref().map_or(follows_own_archiving, |it| !it.facts.is_archived()),
        _ => true,
    };
    // The gateway may have revived it unseen. And beside a gateway a deletion begins with an archiving.
    if was_in_use {
        drop_latest(ChangeKind::Archive);
    }
    match record.change_kind {
        ChangeKind::Restore => {
            changes.pop();
            return;
        }
        ChangeKind::Move => return changes.clear(),
        ChangeKind::Revive => return,
        // Only one conversation can come back, and that is the one which the last reset ended.
        ChangeKind::Reset if is_asked_for(&record) => drop_latest(ChangeKind::Reset),
        _ => {}
    }
    changes.push(Standing { record, deleted: deleted.map(Box::new), is_under_deletion: false });
}
