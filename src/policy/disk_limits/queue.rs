//! What the gateway's size limit would destroy, in its order: archives, earlier transcripts, sessions.

use std::collections::{BTreeMap, HashMap};

use super::owners::Owners;
use super::{ArchiveForm, Inventory, Item, Kept, StoredArchive, Text};
use crate::model::{SessionKey, Timestamp};
use crate::policy::Settings;
use crate::policy::retention::Options;

pub struct Candidate<'a> {
    pub item: Item<'a>,
    pub archive: Option<&'a StoredArchive>,
    /// Why we keep it, though the gateway would not.
    pub kept: Option<Kept>,
}

#[derive(Default)]
pub struct Queue<'a> {
    pub candidates: Vec<Candidate<'a>>,
    /// The bytes that we keep, whether the gateway would or not.
    pub kept: BTreeMap<Kept, u64>,
    /// The files that count toward this agent's size limit.
    pub file_bytes: u64,
    /// The sessions that the gateway's cleanup deletes before it measures the store.
    pub due_bytes: u64,
}

impl<'a> Queue<'a> {
    pub fn of(inventory: &Inventory<'a>, settings: &Settings, options: &Options, now: Timestamp) -> Self {
        let owners = Owners::of(inventory, settings, options, now);
        let mut queue = Self { file_bytes: inventory.legacy_bytes, ..Self::default() };
        queue.keep(Kept::Current, inventory.legacy_bytes);
        queue.add_archives(inventory, &owners);
        let session_bytes = queue.add_earlier_transcripts(inventory, &owners);
        queue.add_sessions(inventory, &owners, &session_bytes);
        queue
    }

    fn keep(&mut self, reason: Kept, bytes: u64) {
        *self.kept.entry(reason).or_default() += bytes;
    }

    fn push(&mut self, candidate: Candidate<'a>) {
        if let Some(reason) = candidate.kept {
            self.keep(reason, candidate.item.bytes);
        }
        self.candidates.push(candidate);
    }

    fn add_archives(&mut self, inventory: &Inventory<'a>, owners: &Owners<'a, '_>) {
        let mut archives: Vec<_> = inventory.archives.iter().filter(|archive| archive.has_gateways_name()).collect();
        archives.sort_by_key(|archive| {
            let row_order = (archive.form == ArchiveForm::Row).then_some((archive.created_at, &archive.session_id));
            (archive.form, row_order, &archive.name)
        });
        for archive in archives {
            let claimants = owners.claimants(archive);
            if claimants.is_empty() && inventory.shares_folder {
                continue;
            }
            let bytes = archive.row_bytes + archive.file_bytes;
            self.file_bytes += archive.file_bytes;
            if archive.form == ArchiveForm::UnpublishedRow {
                self.keep(Kept::LeftToGateway, bytes);
                continue;
            }
            let item = Item {
                text: Text::Archive { name: archive.name.clone(), session_id: archive.session_id.clone() },
                key: claimants.first().map_or_else(|| SessionKey::new(&archive.name), |&key| key.clone()),
                owner: claimants.first().and_then(|key| owners.session(key)),
                bytes,
                file_bytes: archive.file_bytes,
            };
            self.push(Candidate { item, archive: Some(archive), kept: owners.protects_archive(archive, &claimants) });
        }
    }

    /// Returns, by key, the bytes that can go only with their whole session.
    fn add_earlier_transcripts(
        &mut self,
        inventory: &Inventory<'a>,
        owners: &Owners<'a, '_>,
    ) -> HashMap<&'a SessionKey, u64> {
        let mut transcripts: Vec<_> = inventory.transcripts.iter().collect();
        transcripts.sort_by_key(|transcript| (transcript.updated_at, &transcript.session_id));
        let mut session_bytes = HashMap::new();
        for transcript in transcripts {
            let (key, id, bytes) = (&transcript.key, &transcript.session_id, transcript.bytes);
            let (owner, users) = (owners.session(key), owners.users(id));
            let item =
                Item { text: Text::Earlier { session_id: id.clone() }, key: key.clone(), owner, bytes, file_bytes: 0 };
            let Some(owner) = owner else {
                self.push(Candidate { item, archive: None, kept: Some(Kept::UnknownOwner) });
                continue;
            };
            let protection = owners.protects(owner);
            if users.iter().any(|user| *user != key) {
                self.keep(Kept::Named, bytes);
            } else if owners.gateway_deletes(key) {
                self.due_bytes += bytes;
                self.keep(protection.unwrap_or(Kept::DueForRetention), bytes);
            } else if users.is_empty() && !owners.gateway_keeps_earlier(owner) {
                // Once the gateway has archived a session for its age, it keeps all of its transcripts.
                let kept = protection.or(owners.is_due(key).then_some(Kept::DueForRetention));
                self.push(Candidate { item, archive: None, kept });
            } else if owners.gateway_may_destroy(owner) && !users.is_empty() {
                *session_bytes.entry(key).or_default() += bytes;
            } else if *id == owner.facts.session_id && !owner.facts.is_archived() {
                self.keep(Kept::Current, bytes);
            } else {
                self.keep(protection.unwrap_or(Kept::Named), bytes);
            }
        }
        session_bytes
    }

    fn add_sessions(&mut self, inventory: &Inventory<'a>, owners: &Owners<'a, '_>, bytes: &HashMap<&SessionKey, u64>) {
        let mut sessions: Vec<_> =
            inventory.sessions.iter().filter(|session| owners.gateway_may_destroy(session)).collect();
        sessions.sort_by_key(|session| (session.facts.archived_at, &session.key));
        for session in sessions {
            let item = Item {
                text: Text::Session { session_id: session.facts.session_id.clone() },
                key: session.key.clone(),
                owner: Some(session),
                bytes: bytes.get(&session.key).copied().unwrap_or(0),
                file_bytes: 0,
            };
            self.push(Candidate { item, archive: None, kept: owners.protects(session) });
        }
    }
}
