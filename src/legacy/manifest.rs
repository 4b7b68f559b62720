//! The sessions that an index and the transcripts beside it hold. It keeps a few words of each in memory.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::folder::SourceFile;
use super::index::{Index, Member, Position};
use super::keys::recovered_key;
use super::{Findings, Flaw, Folder, Transcript, entry, fields, transcript};
use crate::base::{Context, Error, Result};
use crate::config::layout::Owners;
use crate::model::{AgentId, Entry, SessionId, SessionKey, Timestamp, ids, time};
use crate::policy::{Facts, Session};

#[derive(Clone, Copy, Debug)]
pub enum FoundAs {
    /// An entry of the index.
    Listed(Position),
    /// A transcript that no entry has as its current one. `is_named` if one has it as an earlier one.
    Unlisted { is_named: bool },
}

#[derive(Debug)]
pub struct Item {
    pub agent: AgentId,
    pub key: SessionKey,
    pub session_id: SessionId,
    pub found_as: FoundAs,
    pub file: Option<Rc<SourceFile>>,
    pub updated_at: Timestamp,
    pub started_at: Option<Timestamp>,
    /// Decides which of two sessions of one key stays current.
    pub active_at: Timestamp,
    /// Its key needed no repair.
    pub(super) was_canonical: bool,
}

impl Item {
    /// `stored_id` is the id that it has in the database.
    pub fn transcript(&self, stored_id: &SessionId) -> Result<Option<Transcript>> {
        let undated = self.started_at.unwrap_or(self.updated_at);
        let open =
            |file: &Rc<SourceFile>| Ok(Transcript::open(&file.path, &self.session_id, undated)?.stored_as(stored_id));
        self.file.as_ref().map(open).transpose()
    }

    pub fn bytes(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.bytes)
    }

    /// The file and line that it comes from.
    pub fn origin<'a>(&'a self, index: &'a Path) -> (&'a Path, u64) {
        match (self.found_as, &self.file) {
            (FoundAs::Listed(position), _) => (index, position.line),
            (_, file) => (file.as_ref().map_or(index, |file| &file.path), 1),
        }
    }
}

pub struct Manifest {
    pub folder: Folder,
    /// In the order of the index, then the unlisted.
    pub items: Vec<Item>,
    owners: Owners,
    index: Option<Index>,
}

/// For the ids of earlier transcripts: the position of the item whose entry names it.
type Lineage = HashMap<SessionId, usize>;

/// What to do about an index that cannot be read to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damage {
    Fail,
    /// Take what it has before the damage.
    Recover,
}

/// What to do about the transcripts that the index does not name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unlisted {
    Take,
    /// Another index in the same folder may list them.
    Leave,
}

impl Manifest {
    pub fn read(
        folder: Folder,
        owners: Owners,
        damage: Damage,
        unlisted: Unlisted,
        findings: &mut Findings,
    ) -> Result<Self> {
        let path = folder.index_file.as_ref().map(|file| file.path.clone());
        let mut index = path.as_deref().map(Index::open).transpose()?.flatten();
        let mut manifest = Self { folder, items: Vec::new(), owners, index: None };
        let mut lineage = Lineage::new();
        if let Some(index) = &mut index {
            let modified = index.modified_at;
            let mut members = 0;
            let read = index.read(findings, |member, findings| {
                members += 1;
                manifest.add_listed(member, modified, &mut lineage, findings);
            });
            if members > 0 || read.is_err() {
                manifest.require_an_index()?;
            }
            match read {
                Err(_) if damage == Damage::Recover => {
                    let message = "cannot be read from here on; the other sessions are rebuilt from their transcripts";
                    findings.add(&manifest.folder.index, index.line(), Flaw::IndexLost, message);
                }
                read => read?,
            }
        }
        manifest.index = index;
        manifest.add_unlisted(&lineage, unlisted, findings);
        for item in manifest.items.iter().filter(|item| item.file.is_none()) {
            let (file, line) = item.origin(&manifest.folder.index);
            findings.add(file, line, Flaw::TranscriptMissing, format!("{} has no transcript in this folder", item.key));
        }
        Ok(manifest)
    }

    /// `session.store` can name any file. Only its name or a session in it shows that it is an index.
    fn require_an_index(&self) -> Result<()> {
        let (index, file) = (&self.folder.index, self.folder.index_file.as_ref());
        let is_pending = file.is_some_and(|file| file.path == *index && file.bytes > 0);
        if is_pending && self.items.is_empty() && !index.ends_with("sessions.json") {
            return Err(Error::failed(
                "no session can be read in it, so it stays where it is. Correct session.store; or, if this is the \
                 index, move it away yourself and run `sessionwarden import --recover`",
            ))
            .at(index);
        }
        Ok(())
    }

    fn add_listed(&mut self, member: Member, index_time: Timestamp, lineage: &mut Lineage, findings: &mut Findings) {
        let Member { position, key: written, mut entry } = member;
        let mut note =
            |flaw, message| findings.add(&self.folder.index, position.line, flaw, format!("{written}: {message}"));
        let file = self.folder.transcript_of(&entry);
        let path = file.as_ref().map(|file| file.path.as_path());
        let opening = || transcript::opening(path?).ok().flatten();
        let session_id = match fields::session_id(&entry).ok_or_else(|| opening()?.session_id) {
            Ok(own) => own,
            Err(Some(from_header)) => {
                note(Flaw::SessionId, format!("has no usable sessionId; took {from_header} from its transcript"));
                from_header
            }
            Err(None) => {
                return note(
                    Flaw::EntrySkipped,
                    "has no usable sessionId, nor a transcript that gives one; skipped".into(),
                );
            }
        };
        let key = self.owners.key(&written, &entry, &session_id);
        if key.name != written.as_str() {
            note(Flaw::Key, format!("stored as {}", key.name));
        }
        entry::mend_times(&mut entry, |message| note(Flaw::Time, message));
        if let Some(at) = entry::date_if_undated(&mut entry, path, index_time) {
            note(Flaw::Time, format!("has no updatedAt; took {}, the latest time known of it", time::iso(at)));
        }
        let mut session = Session::new(SessionKey::default(), Facts::of(&entry));
        session.facts.started_at = session.facts.started_at.or_else(|| opening()?.at);
        lineage.extend(std::mem::take(&mut session.facts.other_windows).into_iter().map(|id| (id, self.items.len())));
        self.items.push(Item {
            was_canonical: key.name == written.as_str(),
            agent: key.agent,
            key: key.name,
            session_id,
            found_as: FoundAs::Listed(position),
            file,
            updated_at: session.facts.updated_at.unwrap_or(index_time),
            started_at: session.facts.started_at,
            active_at: session.active_at(),
        });
    }

    fn add_unlisted(&mut self, lineage: &Lineage, unlisted: Unlisted, findings: &mut Findings) {
        let listed: HashSet<_> = self.items.iter().filter_map(|item| item.file.as_ref().map(Rc::as_ptr)).collect();
        let by_id: HashMap<SessionId, usize> = self.items.iter().map(|item| item.session_id.clone()).zip(0..).collect();
        for file in self.folder.transcripts().into_iter().filter(|file| !listed.contains(&Rc::as_ptr(file))) {
            let opening = match transcript::opening(&file.path) {
                Ok(Some(opening)) => opening,
                other => {
                    let why = if other.is_ok() { "is not a transcript" } else { "cannot be read" };
                    findings.add(&file.path, 1, Flaw::LeftInPlace, format!("is in no entry and {why}; left in place"));
                    self.folder.leave(&file);
                    continue;
                }
            };
            let session_id = opening.session_id.unwrap_or_else(|| id_from_name(&file.path));
            let owner = by_id.get(&session_id).or(lineage.get(&session_id)).map(|&position| &mut self.items[position]);
            let (agent, key, is_named) = match owner {
                // Its entry names a file that is not there, or none.
                Some(owner) if owner.session_id == session_id && owner.file.is_none() => {
                    owner.started_at = owner.started_at.or(opening.at);
                    owner.active_at = owner.active_at.max(owner.started_at.unwrap_or(Timestamp::EPOCH));
                    owner.file = Some(file);
                    continue;
                }
                Some(owner) => (owner.agent.clone(), owner.key.clone(), true),
                None if unlisted == Unlisted::Take => {
                    (self.owners.home.clone(), recovered_key(&self.owners.home, &session_id), false)
                }
                None => {
                    self.folder.leave(&file);
                    continue;
                }
            };
            if opening.has_events {
                self.items.push(Item {
                    agent,
                    key,
                    session_id,
                    found_as: FoundAs::Unlisted { is_named },
                    updated_at: file.modified_at.max(Timestamp::EPOCH.just_after()),
                    started_at: opening.at,
                    active_at: Timestamp::EPOCH,
                    was_canonical: true,
                    file: Some(file),
                });
            }
        }
    }

    /// The entry to store for `items[item]`.
    pub fn entry(&mut self, item: usize, stored_id: &SessionId) -> Result<Entry> {
        let item = &self.items[item];
        let mut entry = match (item.found_as, &mut self.index) {
            (FoundAs::Listed(position), Some(index)) => index.entry_at(position)?,
            (FoundAs::Listed(_), None) => return Err(Error::failed("a listed session has no index")),
            (FoundAs::Unlisted { .. }, _) => Entry::default(),
        };
        entry.set("sessionId", stored_id);
        entry::mend_times(&mut entry, |_| {});
        entry.set("updatedAt", item.updated_at);
        if let Some(at) = item.started_at {
            entry.set("sessionStartedAt", at);
            if entry.raw("lastInteractionAt").is_none() {
                entry.set("lastInteractionAt", at);
            }
        }
        if let FoundAs::Unlisted { .. } = item.found_as {
            entry.set("archivedAt", item.updated_at);
        }
        entry.remove("sessionFile");
        entry::modernise(&mut entry, &Owners::only(&item.agent));
        Ok(entry)
    }
}

/// For a transcript whose header gives no id.
fn id_from_name(path: &Path) -> SessionId {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let stem = stem.split("-topic-").next().unwrap_or_default();
    let id = if ids::is_safe_session_id(stem) { stem.to_owned() } else { hex::encode(&Sha256::digest(stem)[..16]) };
    SessionId::new(id)
}
