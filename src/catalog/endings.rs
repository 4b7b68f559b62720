//! Reads the ends of the current transcripts, and remembers them, so that an unchanged one is not read again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Catalog;
use crate::base::{Context, Result, files};
use crate::legacy;
use crate::model::{AgentId, SessionId, Timestamp};
use crate::policy::Session;
use crate::policy::ending::{Ending, LastRun, Reach, Scan, evidence};

/// How much of a legacy file's end is read, when its last few events are not enough.
const FILE_ENDS: [u64; 2] = [16 << 10, 8 << 20];

/// By agent and transcript.
#[derive(Default)]
pub struct EndingCache(Mutex<HashMap<AgentId, HashMap<SessionId, Known>>>);

struct Known {
    version: Version,
    ending: Ending,
}

#[derive(PartialEq)]
struct Version {
    transcript_changed_at: Option<Timestamp>,
    entry_updated_at: Option<Timestamp>,
    last_run: LastRun,
    reach: Reach,
}

impl Catalog<'_> {
    /// One for each session, in the same order. Give it all of the store's, as an outage shows only across them.
    /// An archived session, and a transcript that is in cold storage or cannot be read, show nothing.
    pub fn endings(&self, sessions: &[Session], cache: Option<&EndingCache>) -> Result<Vec<Ending>> {
        let (reader, files, now) = (self.database()?, self.legacy_files(), self.clock.now());
        let changes = match &reader {
            Some(reader) if cache.is_some() => reader.transcript_changes().at(&self.store.database)?,
            _ => HashMap::new(),
        };
        let mut known = cache.and_then(|cache| cache.0.lock().remove(&self.store.agent)).unwrap_or_default();
        let (mut kept, mut endings) = (HashMap::new(), Vec::with_capacity(sessions.len()));
        let read = |session: &Session, reach| {
            let (id, new_scan) = (&session.facts.session_id, || Scan::new(reach, &session.facts.last_run));
            let mut scan = new_scan();
            match (files.get(id), &reader) {
                (Some(path), _) => end_of_file(path, new_scan).unwrap_or_default(),
                (None, Some(reader)) if reader.scan_back(id, |json| Ok(scan.add(json))).is_ok() => scan.finish(),
                _ => Ending::default(),
            }
        };
        let mut read_count = 0;
        for session in sessions {
            let id = &session.facts.session_id;
            if session.facts.is_archived() {
                endings.push(Ending::default());
                continue;
            }
            let transcript_changed_at = match files.get(id) {
                Some(path) => path.metadata().ok().map(|file| files::modified_at(&file)),
                None => changes.get(id).copied().flatten(),
            };
            let reach = Reach::of(session, now);
            let version = Version {
                transcript_changed_at,
                entry_updated_at: session.facts.updated_at,
                last_run: session.facts.last_run.clone(),
                reach,
            };
            let ending = match known.remove(id) {
                Some(known) if known.version == version => known.ending,
                _ => {
                    read_count += 1;
                    read(session, reach)
                }
            };
            endings.push(ending.clone());
            kept.extend(cache.map(|_| (id.clone(), Known { version, ending })));
        }
        tracing::debug!(agent = self.store.agent.as_str(), count = read_count, "read the ends of transcripts");
        if let Some(cache) = cache {
            cache.0.lock().insert(self.store.agent.clone(), kept);
        }
        evidence::mark_shared(&mut endings);
        for (index, back_to) in evidence::to_compare(&endings) {
            let further = read(&sessions[index], Reach { back_to: Some(back_to), ..Reach::default() });
            (endings[index].replies, endings[index].overcome) = (further.replies, further.overcome);
        }
        evidence::weigh(&mut endings);
        Ok(endings)
    }

    /// The transcripts of a legacy index, by session id.
    pub(super) fn legacy_files(&self) -> HashMap<SessionId, PathBuf> {
        let mut files = HashMap::new();
        for listed in self.index().unwrap_or_default() {
            if let Some(path) = legacy::transcript_path(self.store, &listed.entry) {
                files.insert(listed.session.facts.session_id, path);
            }
        }
        files
    }
}

fn end_of_file(path: &Path, new_scan: impl Fn() -> Scan) -> std::io::Result<Ending> {
    let mut file = File::open(path)?;
    let (length, mut ending) = (file.metadata()?.len(), Ending::default());
    for size in FILE_ENDS {
        let (mut bytes, mut scan) = (Vec::new(), new_scan());
        file.seek(SeekFrom::Start(length.saturating_sub(size)))?;
        file.read_to_end(&mut bytes)?;
        // The first line may be cut, and is then passed over like any that is no event.
        let wants_more = bytes.rsplit(|byte| *byte == b'\n').all(|line| scan.add(&String::from_utf8_lossy(line)));
        ending = scan.finish();
        if !wants_more || length <= size {
            break;
        }
    }
    Ok(ending)
}
