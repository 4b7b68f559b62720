//! The file store of OpenClaw 2026.7 and earlier: `sessions.json` and JSONL transcripts.
//!
//! An import lists what the files hold ([`Manifest`]), finds each session's place in the database ([`place`]),
//! streams its repaired events ([`Transcript`]), and at last moves the files away ([`Folder::put_away`]).

mod clean_copy;
mod delivery;
mod entry;
mod erase;
pub mod export;
mod fields;
mod finding;
mod folder;
mod index;
mod keys;
mod lines;
pub mod listing;
mod manifest;
mod message;
mod placement;
mod precedence;
mod record;
mod seen;
mod transcript;

use std::path::PathBuf;

pub use clean_copy::{CleanCopy, Copied, Expected};
pub use erase::Originals;
pub use finding::{Findings, Flaw, lossy};
pub use folder::{Folder, finished_imports};
pub use keys::{is_recovered, recovered_key};
pub use manifest::{Damage, FoundAs, Item, Manifest, Unlisted};
pub use placement::{Placement, Role, place};
pub use precedence::replaces_stored;
pub use transcript::{Sum, Transcript, digest};

use crate::base::Result;
use crate::config::StorePaths;
use crate::config::layout::Owners;
use crate::model::{Entry, SessionKey};
use crate::policy::{Facts, Session};

/// An entry of the index, as an import would store it.
struct Repaired {
    session: Session,
    entry: Entry,
    /// Its key needed no repair.
    was_canonical: bool,
}

/// The index's sessions in key order, with the keys and repairs that an import would give them. It changes nothing.
/// Each entry also keeps its `sessionFile`. Keys of other agents, as in an index that several share, are left out.
pub fn read_sessions(store: &StorePaths) -> Result<Vec<(Session, Entry)>> {
    let Some(mut index) = index::Index::open(&store.index)? else { return Ok(Vec::new()) };
    let (owners, modified) = (&store.index_owners, index.modified_at);
    let mut rows = Vec::new();
    index.read(&mut Findings::default(), |member, _| {
        let mut entry = member.entry;
        let path = transcript_path(store, &entry);
        let opening = || transcript::opening(path.as_deref()?).ok().flatten();
        let Some(session_id) = fields::session_id(&entry).or_else(|| opening()?.session_id) else { return };
        let key = owners.key(&member.key, &entry, &session_id);
        if key.is_stray || key.agent != store.agent {
            return;
        }
        entry.set("sessionId", session_id);
        entry::mend_times(&mut entry, |_| {});
        entry::date_if_undated(&mut entry, path.as_deref(), modified);
        entry::modernise(&mut entry, &Owners::only(&store.agent));
        let mut session = Session::new(key.name, Facts::of(&entry));
        if session.facts.started_at.is_none() {
            session.header_time = opening().and_then(|opening| opening.at);
        }
        let was_canonical = session.key == member.key.as_str();
        rows.push(Repaired { session, entry, was_canonical });
    })?;
    // Of two entries for a key the newer comes first, and so survives.
    let rank = |row: &Repaired| (row.session.active_at(), row.was_canonical);
    rows.sort_by(|a, b| a.session.key.cmp(&b.session.key).then(rank(b).cmp(&rank(a))));
    rows.dedup_by(|later, first| later.session.key == first.session.key);
    Ok(rows.into_iter().map(|row| (row.session, row.entry)).collect())
}

/// The entry's transcript, if it exists in the store's folder.
pub fn transcript_path(store: &StorePaths, entry: &Entry) -> Option<PathBuf> {
    let is_file = |path: &PathBuf| path.symlink_metadata().is_ok_and(|file| file.is_file());
    let beside = fields::file_names(entry).map(|name| store.index.with_file_name(name)).find(is_file);
    beside.or_else(|| folder::in_subfolder(store.index.parent()?, entry))
}

/// The keys that an import would leave with a message, in their current transcript or an earlier one.
pub fn keys_with_messages(store: &StorePaths) -> Result<Vec<SessionKey>> {
    let mut ignored = Findings::default();
    let folder = Folder::pending(&store.index, &mut ignored)?;
    let manifest = Manifest::read(folder, store.index_owners.clone(), Damage::Fail, Unlisted::Take, &mut ignored)?;
    Ok(manifest.items.into_iter().filter(may_have_messages).map(|item| item.key).collect())
}

/// What cannot be read may be a message.
fn may_have_messages(item: &Item) -> bool {
    let (mut found, mut findings) = (false, Findings::default());
    let mut read = || -> Result<bool> {
        let Some(mut transcript) = item.transcript(&item.session_id)? else { return Ok(true) };
        transcript.read(&mut findings, |event| {
            found |= event.head.kind.as_deref().is_none_or(|kind| kind.ends_with("message"));
            Ok(!found)
        })
    };
    read().is_err() || found || findings.iter().any(|finding| finding.flaw == Flaw::UnreadableLine)
}
