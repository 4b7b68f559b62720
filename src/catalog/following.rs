//! Follows a store from one look to the next, and reads only the events that are new.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::spend::{EVENTS_PER_SNAPSHOT, ReadingOrder};
use super::{Bookmark, Catalog, Location, Snapshot, State, StoredTranscript};
use crate::base::clock::REST_FACTOR;
use crate::base::text::printable;
use crate::base::{Context, Result};
use crate::model::call::Call;
use crate::model::time::HOUR;
use crate::model::{Timestamp, fingerprint};
use crate::store::{LastRows, Stamp, Window, WindowRow};

/// A transcript with no call, and at most so many events, gets no bookmark. If it grows, it is read again.
const FEW_EVENTS: usize = 8;
/// A legacy index has to be listed whole, so each listing is followed by a rest.
const LONGEST_REST: Duration = Duration::from_secs(30);

/// How far a store has been read.
#[derive(Default)]
pub struct Progress {
    stamp: Option<Stamp>,
    /// `None` if the next look has to list all transcripts.
    last_rows: Option<LastRows>,
    listing_rests_until: Option<Instant>,
    /// By [`name_of`].
    transcripts: HashMap<u64, Followed>,
    /// The legacy files in use. They grow during a turn while the index, and so the stamp, stays as it is.
    files: Vec<StoredTranscript>,
}

struct Followed {
    changed_at: Timestamp,
    /// `None` for an archive, which never grows, and for [`FEW_EVENTS`].
    bookmark: Option<Box<Bookmark>>,
}

/// The transcripts that one look has to read. After an import that is all of them, so most are held only by their row.
#[derive(Default)]
struct ToRead(Vec<(ReadingOrder, Listed)>);

enum Listed {
    Row(WindowRow),
    Whole(Box<StoredTranscript>),
}

impl ToRead {
    fn add(&mut self, transcript: StoredTranscript, row: Option<WindowRow>) {
        let (order, row) = (ReadingOrder::of(&transcript), row.filter(|_| transcript.location == Location::Database));
        self.0.push((order, row.map_or_else(|| Listed::Whole(Box::new(transcript)), Listed::Row)));
    }

    fn in_order(mut self) -> impl Iterator<Item = Listed> {
        self.0.sort_by_key(|(order, _)| *order);
        self.0.into_iter().map(|(_, listed)| listed)
    }
}

impl Listed {
    /// `None` if it has been deleted. The next look finds its archive.
    fn transcript(self, snapshot: &Snapshot) -> Result<Option<StoredTranscript>> {
        Ok(match (self, &snapshot.reader) {
            (Self::Whole(transcript), _) => Some(*transcript),
            (Self::Row(row), Some(reader)) => reader.window_in(row).at(&reader.paths.database)?.map(of_window),
            (Self::Row(_), None) => None,
        })
    }
}

/// It is the same in cold storage as in the tables.
fn name_of(transcript: &StoredTranscript) -> u64 {
    match &transcript.location {
        Location::Archive(archive) => fingerprint(&archive.name),
        Location::File(path) => fingerprint(path.to_string_lossy()),
        _ => fingerprint(&transcript.session_id),
    }
}

fn is_archive(transcript: &StoredTranscript) -> bool {
    matches!(transcript.location, Location::Archive(_))
}

fn of_window(window: Window) -> StoredTranscript {
    StoredTranscript {
        key: Some(window.key),
        session_id: window.session_id,
        // Reading does not ask for the state, and finds out by itself that a transcript has gone cold.
        state: State::Current,
        location: Location::Database,
        began_at: Some(window.created_at),
        changed_at: window.updated_at,
    }
}

impl Progress {
    /// It opens nothing.
    pub fn is_up_to_date(&self, catalog: Catalog) -> bool {
        self.files.is_empty() && self.has_same_stamp(catalog)
    }

    fn has_same_stamp(&self, catalog: Catalog) -> bool {
        self.stamp.is_some() && self.stamp == Stamp::of(catalog.store)
    }

    pub fn forget_before(&mut self, since: Timestamp) {
        self.transcripts.retain(|_, followed| followed.changed_at >= since);
        self.transcripts.shrink_to_fit();
    }

    fn has_read(&self, transcript: &StoredTranscript) -> bool {
        let (followed, is_archive) = (self.transcripts.get(&name_of(transcript)), is_archive(transcript));
        followed.is_some_and(|followed| is_archive || followed.changed_at == transcript.changed_at)
    }

    /// The archive of a deleted session goes on from where its transcript was read to.
    fn take(&mut self, transcript: &StoredTranscript) -> Option<Followed> {
        let name = match transcript.location {
            Location::Archive(_) => fingerprint(&transcript.session_id),
            _ => name_of(transcript),
        };
        self.transcripts.remove(&name)
    }

    /// Returns how many events it has read.
    fn read(
        &mut self,
        snapshot: &Snapshot,
        transcript: &StoredTranscript,
        since: Timestamp,
        visit: &mut impl FnMut(&StoredTranscript, &str, Option<Call>, bool),
    ) -> usize {
        let known = self.take(transcript);
        // An import marks years of transcripts as changed. They need no bookmark.
        if let (None, Location::Database, Some(reader)) = (&known, &transcript.location, &snapshot.reader)
            && reader.has_events_since(&transcript.session_id, since) == Ok(false)
        {
            return 0;
        }
        let (is_new, bookmark) = (known.is_none(), known.and_then(|known| known.bookmark));
        let (mut events, mut needs_bookmark) = (0, bookmark.is_some());
        let mut bookmark = bookmark.unwrap_or_else(|| Box::new(Bookmark::new(since)));
        let read = snapshot.read_events(transcript, &mut bookmark, |json, call| {
            events += 1;
            needs_bookmark |= call.is_some() || events > FEW_EVENTS;
            visit(transcript, json, call, is_new);
        });
        // What can be read still counts, and `usage` names the rest.
        if let Err(error) = read {
            tracing::debug!("the meter leaves out: {}", printable(&error.to_string()));
        }
        // A legacy file in use is read at every look.
        needs_bookmark |= matches!(transcript.location, Location::File(_));
        let bookmark = Some(bookmark).filter(|_| needs_bookmark && !is_archive(transcript));
        self.transcripts.insert(name_of(transcript), Followed { changed_at: transcript.changed_at, bookmark });
        events
    }
}

impl Catalog<'_> {
    /// Calls `visit` with each event that `progress` has not had, and its call if it is one from `since` on. Copies come
    /// too. The last argument says that the transcript is new to `progress`. Returns how many events it has read.
    pub fn read_new_events(
        &self,
        progress: &mut Progress,
        since: Timestamp,
        mut visit: impl FnMut(&StoredTranscript, &str, Option<Call>, bool),
    ) -> Result<usize> {
        let read = self.transcripts_to_read(progress, since).and_then(|to_read| {
            let (mut events, mut left) = (0, to_read.in_order().peekable());
            while left.peek().is_some() {
                let (snapshot, end) = (self.snapshot()?, events + EVENTS_PER_SNAPSHOT);
                while let Some(listed) = left.next_if(|_| events < end) {
                    if let Some(transcript) = listed.transcript(&snapshot)? {
                        events += progress.read(&snapshot, &transcript, since, &mut visit);
                    }
                }
            }
            Ok(events)
        });
        read.inspect_err(|_| (progress.stamp, progress.last_rows, progress.listing_rests_until) = (None, None, None))
    }

    /// The stamp and the last rows are taken before the list, so that a write meanwhile shows at the next look.
    fn transcripts_to_read(&self, progress: &mut Progress, since: Timestamp) -> Result<ToRead> {
        let mut to_read = ToRead::default();
        let is_resting = progress.listing_rests_until.is_some_and(|until| Instant::now() < until);
        if progress.has_same_stamp(*self) || (is_resting && self.index_counts()) {
            progress.files.iter().for_each(|file| to_read.add(file.clone(), None));
            return Ok(to_read);
        }
        let (started, has_index) = (Instant::now(), self.index_counts());
        progress.stamp = Stamp::of(self.store);
        let reader = self.database()?;
        let last_rows = reader.as_ref().map(|reader| reader.last_rows()).transpose().at(&self.store.database)?;
        let earlier = std::mem::replace(&mut progress.last_rows, last_rows.filter(|_| !has_index));
        if let (Some(reader), Some(earlier), false) = (reader, earlier, has_index) {
            let list = || -> Result<ToRead> {
                let has_found_them = reader.each_window_added_to(&earlier, since, |row, window| {
                    to_read.add(of_window(window), Some(row));
                    Ok(())
                })?;
                if !has_found_them {
                    reader.each_window_changed_since(since, |row, window| {
                        let transcript = of_window(window);
                        if !progress.has_read(&transcript) {
                            to_read.add(transcript, Some(row));
                        }
                        Ok(())
                    })?;
                }
                let archives = reader.archives_added(&earlier, since)?.into_iter().map(StoredTranscript::of_archive);
                archives.filter(|archive| !progress.has_read(archive)).for_each(|archive| to_read.add(archive, None));
                Ok(to_read)
            };
            return list().at(&self.store.database);
        }
        let (mut files, in_use_since) = (Vec::new(), self.clock.now() - HOUR);
        self.each_changed_transcript(since, |transcript, row| {
            if has_index && matches!(transcript.location, Location::File(_)) && transcript.changed_at >= in_use_since {
                files.push(transcript.clone());
            }
            if !progress.has_read(&transcript) {
                to_read.add(transcript, row);
            }
        })?;
        progress.files = files;
        progress.listing_rests_until = Some(Instant::now() + (started.elapsed() * REST_FACTOR).min(LONGEST_REST));
        Ok(to_read)
    }
}
