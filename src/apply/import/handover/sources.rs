//! Fills a clean copy, from legacy files or from a starter.

use std::collections::HashMap;

use super::Handover;
use crate::apply::import::{self, Request};
use crate::base::{Error, Result, files};
use crate::legacy::{CleanCopy, Copied, Findings, Flaw, Manifest, Placement, Role, recovered_key};
use crate::model::{Entry, Timestamp};
use crate::store::{Reader, Window};

impl Handover<'_> {
    /// Returns how many events each placement adds to the store.
    pub(super) fn copy_legacy_files(
        &self,
        copy: &mut CleanCopy,
        manifest: &mut Manifest,
        placements: &[Placement],
        request: Request,
        findings: &mut Findings,
    ) -> Result<Vec<i64>> {
        let stored = self.env.read(self.store)?;
        let (total, mut done, mut added) = (import::total_bytes(manifest, placements), 0, Vec::new());
        for placement in placements {
            import::go_on(self.env)?;
            if placement.role == Role::Kept && !placement.copies {
                added.push(0);
                continue;
            }
            let (key, id) = (&placement.key, &placement.session_id);
            let mut entry = manifest.entry(placement.item, id)?;
            let item = &manifest.items[placement.item];
            let mut session = Copied {
                key: key.clone(),
                session_id: id.clone(),
                is_current: placement.role == Role::Current,
                written_at: item.file.as_ref().map_or(Timestamp::EPOCH, |file| file.modified_at),
            };
            // The importer makes current whatever it is given. In a store that is in use, a kill between two rounds
            // would leave the wrong conversation current, so there is only one.
            if let (Some(stored), Role::Kept) = (&stored, placement.role) {
                session.is_current = true;
                if stored.current_session_id(key)?.as_ref() == Some(id) {
                    entry = stored.entry(key)?.unwrap_or(entry);
                } else {
                    session.key = recovered_key(&self.store.agent, id);
                    entry.set("archivedAt", item.updated_at);
                    let (file, line) = item.origin(&manifest.folder.index);
                    let message = format!("{key}: this store takes no history, so it is kept as {}", session.key);
                    findings.add(file, line, Flaw::Superseded, message);
                }
            }
            let events = copy.add(session, entry, |sink| match item.transcript(id)?.filter(|_| placement.copies) {
                Some(mut transcript) => transcript.read(findings, |event| sink(event.json).map(|()| true)).map(drop),
                None => Ok(()),
            })?;
            added.push(events as i64 - placement.stored_events);
            done += item.bytes();
            (request.progress)(done, total);
        }
        Ok(added)
    }
}

pub(super) fn copy_starter(copy: &mut CleanCopy, starter: &Reader) -> Result<()> {
    starter.check_transcripts()?;
    if let Some(key) = starter.each_session(drop)?.first() {
        return Err(Error::failed(format!("the entry of {key} is damaged, so nothing was changed; mend it first")));
    }
    write_out_archives(starter)?;
    let windows = starter.all_windows()?;
    let written_at: HashMap<_, _> = windows.iter().map(|window| (&window.session_id, window.updated_at)).collect();
    let mut add = |session: Copied, entry, is_holder: bool| {
        let id = session.session_id.clone();
        copy.add(session, entry, |sink| if is_holder { starter.for_each_event(&id, sink) } else { Ok(()) })
    };
    for key in starter.all_keys()? {
        let (current, entry) = (starter.current_session_id(&key)?, starter.entry(&key)?);
        let copied = |session_id, is_current| {
            let written_at = written_at.get(&session_id).copied().unwrap_or_default();
            Copied { key: key.clone(), session_id, is_current, written_at }
        };
        let (own, earlier): (Vec<_>, Vec<_>) =
            starter.windows(&key)?.into_iter().partition(|window| Some(&window.session_id) == current.as_ref());
        for window in earlier {
            add(copied(window.session_id.clone(), false), entry_for(&window), true)?;
        }
        if let (Some(session_id), Some(entry)) = (current, entry) {
            add(copied(session_id, true), entry, !own.is_empty())?;
        }
    }
    Ok(())
}

/// It stays only under a key that has no entry of its own, which is why it is archived.
fn entry_for(window: &Window) -> Entry {
    let mut entry = Entry::default();
    entry.set("sessionId", &window.session_id);
    entry.set("sessionStartedAt", window.created_at);
    entry.set("updatedAt", window.updated_at);
    entry.set("archivedAt", window.updated_at);
    entry
}

/// An importer takes no archives. Each is a file too, unless someone has removed that.
fn write_out_archives(starter: &Reader) -> Result<()> {
    for archive in starter.archives()? {
        let path = archive.path(&starter.paths)?;
        if !path.exists() {
            let mut lines = Vec::new();
            starter.read_archive(&archive, |json| {
                lines.extend([json.as_bytes(), b"\n"].concat());
                Ok(())
            })?;
            let is_compressed = path.extension().is_some_and(|extension| extension == "zst");
            let content = if is_compressed { zstd::encode_all(lines.as_slice(), 0)? } else { lines };
            files::write_atomically(&path, &starter.paths.artifacts, &content)?;
        }
    }
    Ok(())
}
