//! Reading one transcript's calls to a model, and going on later from where that ended.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::outline::Outline;
use super::repeats::Finder;
use super::{Location, Snapshot, StoredTranscript};
use crate::base::text::count;
use crate::base::{Context, Error, Result};
use crate::model::call::{Call, CallReader, Counted};
use crate::model::event::Event;
use crate::model::spend::Spend;
use crate::model::{Timestamp, key};
use crate::policy::cron_jobs::job_of;
use crate::store::{EventMark, Reader};

/// How far one transcript has been read, and the turn that was open there.
#[derive(Clone, Debug)]
pub struct Bookmark {
    since: Timestamp,
    place: Place,
    calls: CallReader,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Start,
    Behind(EventMark),
    After { events: i64 },
    InFile { inode: u64, offset: u64 },
}

impl Bookmark {
    /// Calls before `since` are passed over.
    pub fn new(since: Timestamp) -> Self {
        Self { since, place: Place::Start, calls: CallReader::default() }
    }
}

impl StoredTranscript {
    /// Its key, or else its id.
    pub fn owner(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.session_id)
    }
}

/// Where a reading begins.
enum Source<'a> {
    Rows {
        reader: &'a Reader,
        first: i64,
    },
    /// What has been added to a file.
    Lines {
        path: &'a Path,
        inode: u64,
        offset: u64,
    },
    /// `end` is where a later reading can go on.
    File {
        end: Place,
    },
    /// What can only be read from its start, such as an archive.
    Stream {
        skip: i64,
    },
}

impl Snapshot<'_> {
    /// Calls `visit` with each call behind the bookmark, oldest first, and copies too: [`Counted`] tells those.
    /// It starts over if the transcript has been cut or replaced.
    /// Returns how many events it has read. After an error, the bookmark is behind all that could be read.
    pub fn read_calls(
        &self,
        transcript: &StoredTranscript,
        bookmark: &mut Bookmark,
        mut visit: impl FnMut(Call),
    ) -> Result<usize> {
        self.read_events(transcript, bookmark, |_, call| call.into_iter().for_each(&mut visit))
    }

    /// As [`Self::read_calls`], with the JSON of each event that it reads. A tool's compressed output is not read.
    pub fn read_events(
        &self,
        transcript: &StoredTranscript,
        bookmark: &mut Bookmark,
        mut visit: impl FnMut(&str, Option<Call>),
    ) -> Result<usize> {
        let Bookmark { since, place, calls } = bookmark;
        let (source, is_from_start) = match self.source_behind(transcript, *place)? {
            Some(source) => (source, false),
            None => {
                let key = transcript.key.as_deref();
                *calls = CallReader::new(key.and_then(key::automation), key.and_then(job_of));
                (self.source_since(transcript, *since, calls)?, true)
            }
        };
        let (copies, mut events) = (OnceCell::new(), 0);
        let read = self.read_source(transcript, source, place, |json| {
            events += 1;
            let mut call = calls.read(json).filter(|call| call.at >= *since);
            if let Some(call) = call.as_mut().filter(|_| is_from_start) {
                call.is_known_copy = self.is_undated_copy(transcript, call, &copies);
            }
            visit(json, call);
        });
        read.and(report_damage(transcript, calls)).map(|()| events)
    }

    /// What has been spent since the transcript's last reset.
    pub(super) fn spend_of_conversation(&self, transcript: &StoredTranscript) -> Result<Spend> {
        // Telling copies apart takes reading each answer. Where each call is later than the last, none is a copy.
        let (mut last, mut is_in_order) = (None, true);
        let spend = self.spend_since_reset(transcript, |call, _| {
            is_in_order &= call.own_time() > std::mem::replace(&mut last, call.own_time());
            true
        })?;
        if is_in_order {
            return Ok(spend);
        }
        let copies = OnceCell::new();
        self.spend_since_reset(transcript, |call, counted| {
            !self.is_undated_copy(transcript, call, &copies) && counted.is_new(call, "")
        })
    }

    /// The sum of the calls that `counts` accepts. What it notes in the [`Counted`] is forgotten at each reset.
    fn spend_since_reset(
        &self,
        transcript: &StoredTranscript,
        mut counts: impl FnMut(&Call, &mut Counted) -> bool,
    ) -> Result<Spend> {
        let id = &transcript.session_id;
        let source = match (&transcript.location, &self.reader) {
            (Location::Database, Some(reader)) if !reader.is_cold(id)? => {
                Source::Rows { reader, first: reader.last_reset(id)? }
            }
            _ => Source::Stream { skip: 0 },
        };
        let (mut calls, mut spend, mut counted) = (CallReader::without_turns(), Spend::default(), Counted::default());
        self.read_source(transcript, source, &mut Place::Start, |json| {
            if let Some(call) = calls.read(json).filter(|call| counts(call, &mut counted)) {
                spend += call.spend;
            }
            if std::mem::take(&mut calls.resets) > 0 {
                (spend, counted) = Default::default();
            }
        })?;
        Ok(spend)
    }

    /// The database, if it has the transcript's events as rows just now.
    fn rows_of(&self, transcript: &StoredTranscript) -> Result<Option<&Reader>> {
        let id = &transcript.session_id;
        match (&transcript.location, &self.reader) {
            (Location::Database | Location::ColdStorage, Some(reader)) => {
                Ok((!reader.is_cold(id)? && reader.window(id)?.is_some()).then_some(reader))
            }
            _ => Ok(None),
        }
    }

    /// `None` if the transcript has no such place any more.
    fn source_behind<'a>(&'a self, transcript: &'a StoredTranscript, place: Place) -> Result<Option<Source<'a>>> {
        Ok(match (place, &transcript.location) {
            (Place::Behind(mark), _) => match self.rows_of(transcript)? {
                Some(reader) if reader.still_has(&transcript.session_id, mark)? => {
                    Some(Source::Rows { reader, first: mark.seq + 1 })
                }
                Some(_) => None,
                // Since then it has gone into an archive, or into cold storage.
                None => Some(Source::Stream { skip: mark.seq + 1 }),
            },
            (Place::After { events }, _) => {
                self.rows_of(transcript)?.is_none().then_some(Source::Stream { skip: events })
            }
            (Place::InFile { inode, offset }, Location::File(path)) => {
                let file = path.metadata().at(path)?;
                (file.ino() == inode && file.len() >= offset).then_some(Source::Lines { path, inode, offset })
            }
            _ => None,
        })
    }

    /// In the database it skips to the turn that was open at `since`, and gives `calls` the header.
    fn source_since(
        &self,
        transcript: &StoredTranscript,
        since: Timestamp,
        calls: &mut CallReader,
    ) -> Result<Source<'_>> {
        let id = &transcript.session_id;
        if let Some(reader) = self.rows_of(transcript)? {
            let first = match reader.first_written_since(id, since)? {
                0 => 0,
                seq => reader.last_before(id, seq, CallReader::is_prompt)?,
            };
            if first > 0 {
                calls.read(&reader.first_event(id)?);
                calls.damaged = 0;
            }
            return Ok(Source::Rows { reader, first });
        }
        let Location::File(path) = &transcript.location else { return Ok(Source::Stream { skip: 0 }) };
        // The length is taken first. What is added meanwhile is then read twice, and not lost.
        let file = path.metadata().at(path)?;
        Ok(Source::File { end: Place::InFile { inode: file.ino(), offset: file.len() } })
    }

    fn read_source(
        &self,
        transcript: &StoredTranscript,
        source: Source,
        place: &mut Place,
        visit: impl FnMut(&str),
    ) -> Result<()> {
        match source {
            Source::Rows { reader, first } => {
                let mut last = None;
                let read = reader.for_each_event_from(&transcript.session_id, first, &mut last, visit);
                *place = last.map_or(*place, Place::Behind);
                read
            }
            Source::Lines { path, inode, mut offset } => {
                let read = read_whole_lines(path, &mut offset, visit).at(path);
                *place = Place::InFile { inode, offset };
                read
            }
            Source::File { end } => {
                *place = end;
                self.read_stream(transcript, 0, visit).1
            }
            Source::Stream { skip } => {
                let (events, read) = self.read_stream(transcript, skip, visit);
                *place = Place::After { events: events.max(skip) };
                read
            }
        }
    }

    /// Also returns how many events it has passed.
    fn read_stream(&self, transcript: &StoredTranscript, skip: i64, mut visit: impl FnMut(&str)) -> (i64, Result<()>) {
        let mut events = 0;
        let read = self.events(transcript, |json| {
            events += 1;
            if events > skip {
                visit(json.trim_start_matches('\u{feff}'));
            }
            Ok(())
        });
        (events, read)
    }

    /// The gateway gives each answer a time of its own. So this second reading is only for transcripts from elsewhere.
    fn is_undated_copy(&self, transcript: &StoredTranscript, call: &Call, copies: &OnceCell<HashSet<String>>) -> bool {
        let id = call.id_if_undated().filter(|_| !call.spend.is_empty());
        id.is_some_and(|id| copies.get_or_init(|| self.ids_of_copies(transcript)).contains(id))
    }

    fn ids_of_copies(&self, transcript: &StoredTranscript) -> HashSet<String> {
        let (mut outline, mut ids) = (Outline::default(), HashSet::new());
        // The first reading reports what cannot be read.
        let _ = self.read_stream(transcript, 0, |json| outline.add(json));
        outline.end_conversation();
        if outline.has_branches() {
            let (mut finder, mut positions) = (Finder::new(&outline), 0..outline.event_count());
            let _ = self.read_stream(transcript, 0, |json| {
                let Some(position) = positions.next() else { return };
                finder.add(position, json);
                let copy = finder.is_copy(position).then(|| Event::parse(json)?.id());
                ids.extend(copy.flatten().map(String::from));
            });
        }
        ids
    }
}

fn report_damage(transcript: &StoredTranscript, calls: &mut CallReader) -> Result<()> {
    match std::mem::take(&mut calls.damaged) as usize {
        0 => Ok(()),
        damaged => {
            Err(Error::failed(format!("{}: {} left out", transcript.session_id, count(damaged, "damaged event"))))
        }
    }
}

/// A line with no end is still being written, and is left for the next time.
fn read_whole_lines(path: &Path, offset: &mut u64, mut visit: impl FnMut(&str)) -> std::io::Result<()> {
    let (mut file, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    file.seek(SeekFrom::Start(*offset))?;
    while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        *offset += line.len() as u64;
        if !line.trim_ascii().is_empty() {
            visit(&String::from_utf8_lossy(&line));
        }
        line.clear();
    }
    Ok(())
}
