//! Reads the ends of the current transcripts.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::Catalog;
use super::ending_cache::{EndingCache, KnownEndings, Version};
use crate::base::{Context, Result, files};
use crate::legacy;
use crate::model::{SessionId, Timestamp};
use crate::policy::Session;
use crate::policy::ending::evidence::{self, Answered, ReplyTimes};
use crate::policy::ending::{Ending, Reach, Scan};
use crate::store::Reader;

/// How much of a legacy file's end is read, when its last few events are not enough.
const FILE_ENDS: [u64; 2] = [16 << 10, 8 << 20];

/// One look at a store's endings. It holds a snapshot.
struct Look<'a> {
    catalog: Catalog<'a>,
    reader: Option<Reader>,
    files: HashMap<SessionId, PathBuf>,
    now: Timestamp,
    cache: Option<&'a EndingCache>,
    /// From the last look, and for the next.
    known: KnownEndings,
    kept: KnownEndings,
    read_count: usize,
}

impl<'a> Look<'a> {
    fn begin(catalog: Catalog<'a>, cache: Option<&'a EndingCache>) -> Result<Self> {
        Ok(Self {
            reader: catalog.database()?,
            files: catalog.legacy_files(),
            now: catalog.clock.now(),
            known: cache.map(|cache| cache.take(&catalog.store.agent)).unwrap_or_default(),
            kept: KnownEndings::default(),
            read_count: 0,
            catalog,
            cache,
        })
    }

    /// As its transcript alone shows it.
    fn ending_of(&mut self, session: &Session) -> Result<Ending> {
        if session.facts.is_archived() {
            return Ok(Ending::default());
        }
        let reach = Reach::of(session, self.now);
        let version = self.cache.map(|_| self.version_of(session, reach)).transpose()?;
        let ending = version.and_then(|version| self.known.take(version)).unwrap_or_else(|| {
            self.read_count += 1;
            self.read(session, reach)
        });
        if let Some(version) = version {
            self.kept.add(version, &ending);
        }
        Ok(ending)
    }

    fn version_of(&self, session: &Session, reach: Reach) -> Result<Version> {
        let id = &session.facts.session_id;
        let changed_at = match (self.files.get(id), &self.reader) {
            (Some(path), _) => path.metadata().ok().map(|file| files::modified_at(&file)),
            (None, Some(reader)) => reader.transcript_changed_at(id).at(&self.catalog.store.database)?,
            (None, None) => None,
        };
        Ok(Version::of(session, changed_at, reach))
    }

    fn read(&self, session: &Session, reach: Reach) -> Ending {
        let (id, new_scan) = (&session.facts.session_id, || Scan::new(reach, &session.facts.last_run));
        let mut scan = new_scan();
        match (self.files.get(id), &self.reader) {
            (Some(path), _) => end_of_file(path, new_scan).unwrap_or_default(),
            (None, Some(reader)) if reader.scan_back(id, |json| Ok(scan.add(json))).is_ok() => scan.finish(),
            _ => Ending::default(),
        }
    }

    /// Adds to each of `endings` what the others show. `other_replies` are of the sessions that are left out.
    fn finish(mut self, sessions: &[Session], endings: &mut [Ending], other_replies: ReplyTimes) {
        let agent = &self.catalog.store.agent;
        tracing::debug!(agent = agent.as_str(), count = self.read_count, "read the ends of transcripts");
        if let Some(cache) = self.cache {
            cache.put(agent, std::mem::take(&mut self.kept));
        }
        evidence::mark_shared(endings);
        for (index, back_to) in evidence::to_compare(endings) {
            let further = self.read(&sessions[index], Reach { back_to: Some(back_to), ..Reach::default() });
            (endings[index].replies, endings[index].overcome) = (further.replies, further.overcome);
        }
        evidence::weigh(endings, other_replies);
    }
}

impl Catalog<'_> {
    /// One for each session, in the same order. Give it all of the store's, as an outage shows only across them.
    /// An archived session, and a transcript that is in cold storage or cannot be read, show nothing.
    pub fn endings(&self, sessions: &[Session]) -> Result<Vec<Ending>> {
        let mut look = Look::begin(*self, None)?;
        let mut endings = sessions.iter().map(|session| look.ending_of(session)).collect::<Result<Vec<_>>>()?;
        look.finish(sessions, &mut endings, ReplyTimes::default());
        Ok(endings)
    }

    /// Some of the sessions in key order, with their endings as [`Self::endings`] of all would have them: those that end
    /// with a failure, those that each model answered last, and those that `keep` chooses. It is asked once about each
    /// session, in no order, before failures are weighed.
    pub fn endings_where(
        &self,
        cache: Option<&EndingCache>,
        mut keep: impl FnMut(&Session, &Ending) -> bool,
    ) -> Result<(Vec<Session>, Vec<Ending>)> {
        let (mut look, mut kept, mut answered) = (None, Vec::new(), Answered::default());
        self.each_session(|session| {
            // Only now, so that no transcript is older than its entry.
            let look = match &mut look {
                Some(look) => look,
                none => none.insert(Look::begin(*self, cache)?),
            };
            let ending = look.ending_of(&session)?;
            if keep(&session, &ending) || !ending.failures.is_empty() {
                kept.push((session, ending));
            } else {
                answered.add(session, ending);
            }
            Ok(())
        })?;
        let (latest, other_replies) = answered.into_parts();
        kept.extend(latest);
        kept.sort_unstable_by(|(a, _), (b, _)| a.key.cmp(&b.key));
        let (sessions, mut endings): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
        if let Some(look) = look {
            look.finish(&sessions, &mut endings, other_replies);
        }
        Ok((sessions, endings))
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
