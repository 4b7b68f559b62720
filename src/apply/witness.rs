//! Whether a batch committed, judged after other programs may have changed the store.
//!
//! The worker keeps no bookkeeping in a gateway's store. So the proof is in what the batch writes anyway: the ids, names
//! and times that it chose. Others can remove such a witness but not create it, so each row has one and any one is enough.

use crate::base::Result;
use crate::journal::{ChangeKind, Effects, Record, Witness};
use crate::model::ids::split_archive_name;
use crate::model::{CauseWord, SessionId};
use crate::policy::Facts;
use crate::store::{Archive, EventHead, Reader, Writer};

/// Adds the witnesses of a batch whose work is done, and which is about to commit.
pub fn collect(writer: &Writer, effects: &mut Effects) -> Result<()> {
    let mut archived = Vec::new();
    for name in writer.staged_names()? {
        let Some((stem, _)) = split_archive_name(&name) else { continue };
        if writer.has_archive_row(&name)? || effects.purges.iter().any(|purge| purge.session_id == stem) {
            archived.push(SessionId::new(stem));
            effects.archives.push(name);
        }
    }
    for purge in &effects.purges {
        let session_id = purge.session_id.clone();
        let generation = writer.renew_generation(&session_id)?;
        let is_destroyed = |record: &Record| record.change_kind == ChangeKind::Destroy && record.key == purge.key;
        if !archived.contains(&session_id) && effects.records.iter().any(is_destroyed) {
            effects.doomed.insert(session_id.clone(), writer.extent(&session_id)?);
        }
        effects.witnesses.push(Witness::Generation { session_id, generation });
    }
    for record in &effects.records {
        effects.witnesses.extend(witnesses_of(writer, record)?);
    }
    Ok(())
}

fn witnesses_of(store: &Reader, record: &Record) -> Result<Vec<Witness>> {
    let (key, Some(session_id)) = (record.key.clone(), record.session_id.clone()) else { return Ok(Vec::new()) };
    let entry = || Ok::<_, crate::base::Error>(store.entry(&record.key)?.unwrap_or_default());
    Ok(match record.change_kind {
        ChangeKind::Create | ChangeKind::Append => last_event(store, session_id)?,
        ChangeKind::Import if record.cause == CauseWord::TRANSCRIPT_ONLY => last_event(store, session_id)?,
        ChangeKind::Import => Vec::from_iter(entry()?.time("updatedAt").map(|at| Witness::Updated { key, at })),
        ChangeKind::Reset => {
            // A header's id is that of its session.
            let next = Facts::of(&entry()?).session_id;
            vec![Witness::Event { session_id: next.clone(), event_id: next.into() }]
        }
        ChangeKind::Archive => {
            vec![Witness::Archived {
                key,
                at: record.at,
                session_id: Some(session_id),
                reason: entry()?.text("archiveReason"),
            }]
        }
        ChangeKind::Restore => {
            Vec::from_iter(entry()?.time("updatedAt").map(|at| Witness::Revived { key, session_id, at }))
        }
        ChangeKind::Pin | ChangeKind::Unpin => vec![Witness::Held { key, held: record.change_kind == ChangeKind::Pin }],
        // Its archives are the witnesses, unless it had no transcript of its own.
        ChangeKind::Delete if record.undo.as_ref().is_some_and(|undo| undo.archives.is_empty()) => {
            vec![Witness::Left { key, session_id }]
        }
        ChangeKind::Destroy => {
            let mut gone = Vec::new();
            for witness in [true, false].map(|archive| Witness::Destroyed { session_id: session_id.clone(), archive }) {
                if is_borne_out(&witness, store)? {
                    gone.push(witness);
                }
            }
            gone
        }
        // These come with another record, or do no harm if they are done again.
        ChangeKind::Delete
        | ChangeKind::Deliver
        | ChangeKind::Notice
        | ChangeKind::Dock
        | ChangeKind::SetAside
        | ChangeKind::Retry
        | ChangeKind::Revive
        | ChangeKind::Move
        | ChangeKind::Remove
        | ChangeKind::Spare => Vec::new(),
    })
}

fn last_event(store: &Reader, session_id: SessionId) -> Result<Vec<Witness>> {
    let mut last = None;
    store.scan_back(&session_id, |json| {
        last = EventHead::parse(json).ok().and_then(|head| head.id).map(String::from);
        Ok(false)
    })?;
    Ok(Vec::from_iter(last.map(|event_id| Witness::Event { session_id, event_id })))
}

pub fn has_committed(effects: &Effects, store: &Reader) -> Result<bool> {
    let (absences, proofs): (Vec<_>, Vec<_>) = effects.witnesses.iter().partition(|witness| witness.is_absence());
    let archives = effects.new_archives();
    for name in &archives {
        // Only a commit moves an archive out of the staging folder.
        if store.has_archive_row(name)? || Archive::path_of(name, &store.paths)?.exists() {
            return Ok(true);
        }
    }
    for witness in &proofs {
        if is_borne_out(witness, store)? {
            return Ok(true);
        }
    }
    if is_any_event_archived(&proofs, store)? {
        return Ok(true);
    }
    // A batch that only removes creates nothing. It counts if all is gone, which is then true whoever removed it.
    let mut is_all_gone =
        proofs.is_empty() && !absences.is_empty() && !archives.iter().any(|name| store.would_have_row(name));
    for witness in absences {
        is_all_gone &= is_borne_out(witness, store)?;
    }
    for name in &effects.spent_archives {
        is_all_gone &= !store.has_archive_row(name)?;
    }
    Ok(is_all_gone)
}

fn is_borne_out(witness: &Witness, store: &Reader) -> Result<bool> {
    Ok(match witness {
        Witness::Event { session_id, event_id } => store.has_event(session_id, event_id)?,
        Witness::Generation { session_id, generation } => {
            store.extent(session_id)?.generation.as_ref() == Some(generation)
        }
        Witness::Archived { key, at, session_id, reason } => store.entry(key)?.is_some_and(|entry| {
            let is_same = entry.session_id() == *session_id && entry.text("archiveReason") == *reason;
            entry.time("archivedAt") == Some(*at) && (is_same || session_id.is_none())
        }),
        Witness::Revived { key, session_id, at } => store.entry(key)?.is_some_and(|entry| {
            let facts = Facts::of(&entry);
            facts.session_id == *session_id && facts.updated_at == Some(*at) && !facts.is_archived()
        }),
        Witness::Updated { key, at } => store.entry(key)?.is_some_and(|entry| entry.time("updatedAt") == Some(*at)),
        Witness::Held { key, held } => store.entry(key)?.is_some_and(|entry| Facts::of(&entry).held == *held),
        Witness::Returned { session_id } => store.window(session_id)?.is_some(),
        Witness::Moved { session_id, key } => store.window(session_id)?.is_some_and(|window| window.key == *key),
        Witness::Left { key, session_id } => store.entry(key)?.is_none() || store.window(session_id)?.is_none(),
        Witness::Destroyed { session_id, archive: true } => !store.has_archive(session_id)?,
        Witness::Destroyed { session_id, archive: false } => store.window(session_id)?.is_none(),
    })
}

/// A gateway that has deleted every session of the batch has put their events into archives.
fn is_any_event_archived(witnesses: &[&Witness], store: &Reader) -> Result<bool> {
    for archive in store.archives()? {
        for witness in witnesses {
            if let Witness::Event { session_id, event_id } = witness
                && *session_id == archive.session_id
            {
                let mut is_found = false;
                // What can be read of a damaged archive counts too.
                let _ = store.read_archive(&archive, |json| {
                    is_found |= EventHead::parse(json).is_ok_and(|head| head.id.as_deref() == Some(event_id));
                    Ok(())
                });
                if is_found {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
