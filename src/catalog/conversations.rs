//! A key's conversations in order: its transcripts, divided at each reset, with no event twice.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use serde_json::value::RawValue;
use tempfile::SpooledTempFile;

use super::outline::Outline;
use super::repeats::{Finder, Repeats};
use super::{Catalog, Location, State, StoredTranscript};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::model::event::Event;
use crate::model::utterance::Utterance;
use crate::model::{ConversationId, SessionId, Timestamp};

/// A larger transcript goes through a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 4 << 20;

/// What was said in a session between two resets.
pub struct Conversation<'a> {
    pub id: ConversationId,
    pub state: State,
    copy: &'a mut TranscriptCopy,
    positions: Range<usize>,
}

pub struct ConversationEvent<'a> {
    /// On one line.
    pub json: &'a str,
    /// The conversation went on from an earlier event, so the gateway no longer shows this one.
    pub is_rewound: bool,
    /// Neither rewound, nor recorded beside the conversation.
    pub is_on_path: bool,
    /// A rewrite has stored it twice, and the other one stands for both. Or it is erased.
    pub is_repeat: bool,
    /// If it is a rewrite's copy.
    first_written_at: Option<Timestamp>,
}

impl<'a> ConversationEvent<'a> {
    /// The event, and what was said if it is a message. `None` for a repeat, so that each is read once.
    pub fn read(&self) -> Option<(Event<'a>, Option<Utterance<'a>>)> {
        let event = (!self.is_repeat).then(|| Event::parse(self.json))??;
        let said = Utterance::of(&event).map(|said| Utterance { at: self.real_time(said.at), ..said });
        Some((event, said))
    }

    /// A copy bears the time of the rewrite.
    pub fn real_time(&self, stored: Option<Timestamp>) -> Option<Timestamp> {
        stored.into_iter().chain(self.first_written_at).min()
    }
}

impl Conversation<'_> {
    pub fn transcript(&self) -> &StoredTranscript {
        &self.copy.transcript
    }

    /// `state` in the glossary's words, which tell a deleted conversation from one that a reset archived.
    pub fn state_in_words(&self) -> &'static str {
        match (self.state, &self.transcript().location) {
            (State::Current, _) => "current",
            (State::Archive, Location::Archive(archive)) if !archive.is_from_reset() => "deleted",
            _ => "earlier",
        }
    }

    /// The session ids under which its events are stored too. A rewind copies the transcript.
    pub fn copied_from(&self) -> &[SessionId] {
        &self.copy.copied_from
    }

    /// No reset has begun another conversation behind it in its transcript.
    pub fn ends_transcript(&self) -> bool {
        self.positions.end == self.copy.offsets.len() - 1
    }

    /// Oldest first. It can be called again.
    pub fn each_event(&mut self, mut visit: impl FnMut(ConversationEvent) -> Result<()>) -> Result<()> {
        let TranscriptCopy { events, offsets, outline, repeats, .. } = &mut *self.copy;
        let (start, end) = (offsets[self.positions.start], offsets[self.positions.end]);
        events.seek(SeekFrom::Start(start))?;
        for (position, line) in self.positions.clone().zip(BufReader::new(events.take(end - start)).lines()) {
            visit(ConversationEvent {
                json: &line?,
                is_rewound: outline.is_rewound(position),
                is_on_path: outline.is_on_path(position),
                is_repeat: repeats.is_hidden(position) || outline.is_blank(position),
                first_written_at: repeats.first_written_at(position),
            })?;
        }
        Ok(())
    }
}

/// A pager can hold the output for hours. So the events are copied first, and no snapshot is open meanwhile.
struct TranscriptCopy {
    transcript: StoredTranscript,
    events: SpooledTempFile,
    /// Where each event starts, and where the last one ends.
    offsets: Vec<u64>,
    outline: Outline,
    repeats: Repeats,
    copied_from: Vec<SessionId>,
}

impl TranscriptCopy {
    /// What cannot be read is left out, and named in `problems`.
    fn read(catalog: Catalog, transcript: StoredTranscript, problems: &mut Vec<Error>) -> Result<Self> {
        let mut events = BufWriter::new(tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY));
        let (mut outline, mut offsets, mut end, mut damaged) = (Outline::default(), vec![0], 0, 0);
        let read = catalog.snapshot()?.events(&transcript, |json| {
            let Ok(event) = serde_json::from_str::<&RawValue>(json.trim_start_matches('\u{feff}')) else {
                damaged += 1;
                return Ok(());
            };
            // In valid JSON a line break can only be layout.
            let line = event.get().replace(['\n', '\r'], " ");
            writeln!(events, "{line}")?;
            outline.add(&line);
            end += line.len() as u64 + 1;
            offsets.push(end);
            Ok(())
        });
        outline.end_conversation();
        problems.extend(read.err());
        if damaged > 0 {
            problems.push(Error::failed(format!(
                "{}: {} left out",
                transcript.session_id,
                count(damaged, "damaged event")
            )));
        }
        let mut events = events.into_inner().map_err(|failure| Error::from(failure.into_error()))?;
        let mut finder = Finder::new(&outline);
        if outline.has_branches() {
            events.rewind()?;
            for (position, line) in BufReader::new(&mut events).lines().enumerate() {
                finder.add(position, &line?);
            }
        }
        let repeats = finder.finish();
        Ok(Self { transcript, events, offsets, outline, repeats, copied_from: Vec::new() })
    }

    /// True after a rewind, and for a transcript that lies in two places, as during a deletion or an import.
    fn stands_for(&self, other: &Self) -> bool {
        let is_related = self.outline.has_leaf() || self.transcript.session_id == other.transcript.session_id;
        is_related && other.transcript.state != State::Current && self.outline.contains(&other.outline)
    }

    fn take_over(&mut self, other: Self) {
        self.copied_from.extend(other.copied_from);
        if other.transcript.session_id != self.transcript.session_id {
            self.copied_from.push(other.transcript.session_id);
        }
    }

    fn each_conversation(mut self, ids: &mut Ids, visit: &mut impl FnMut(Conversation) -> Result<()>) -> Result<()> {
        let (last_state, last_end) = (self.transcript.state, self.offsets.len() - 1);
        let ended_state = if last_state == State::Archive { State::Archive } else { State::Earlier };
        let ends: Vec<_> = self.outline.resets().iter().map(|reset| (*reset, ended_state)).collect();
        let mut start = 0;
        for (end, state) in ends.into_iter().chain([(last_end, last_state)]) {
            let id = ids.next(&self.transcript.session_id);
            if state == State::Current || !(ids.resumed.contains(&id) || self.outline.is_erased(start..end)) {
                visit(Conversation { id, state, copy: &mut self, positions: start..end })?;
            }
            start = end;
        }
        Ok(())
    }
}

/// Numbers one key's conversations.
#[derive(Default)]
struct Ids {
    /// A file-backed gateway can leave several transcripts with one session id.
    counts: HashMap<SessionId, usize>,
    /// Each of these goes on in a copy, which stands for it.
    resumed: HashSet<ConversationId>,
    copies: HashSet<SessionId>,
}

impl Ids {
    fn next(&mut self, session_id: &SessionId) -> ConversationId {
        let count = self.counts.entry(session_id.clone()).or_default();
        *count += 1;
        ConversationId::new(format!("{session_id}:{count}"))
    }
}

/// Only neighbours are compared. Until a restore has ended, the database and an archive have the same transcript.
fn with_archives_beside_their_copies(transcripts: Vec<StoredTranscript>) -> Vec<StoredTranscript> {
    let mut placed: Vec<_> = transcripts.into_iter().enumerate().collect();
    let is_archive = |transcript: &StoredTranscript| transcript.state == State::Archive;
    let copies = placed.iter().filter(|(_, transcript)| !is_archive(transcript));
    let copies: HashMap<_, _> = copies.map(|(place, copy)| (copy.session_id.clone(), *place)).collect();
    placed.sort_by_key(|(place, transcript)| match copies.get(&transcript.session_id) {
        Some(of_copy) if is_archive(transcript) => (*of_copy, 0),
        _ => (*place, 1),
    });
    placed.into_iter().map(|(_, transcript)| transcript).collect()
}

impl Catalog<'_> {
    /// Calls `visit` with each conversation in one key's transcripts, oldest first. Returns what could not be read.
    pub fn each_conversation(
        &self,
        mut transcripts: Vec<StoredTranscript>,
        mut visit: impl FnMut(Conversation) -> Result<()>,
    ) -> Result<Vec<Error>> {
        let snapshot = self.snapshot()?;
        // One deletion archives all of a key's transcripts at once, so only their headers tell the order.
        transcripts.sort_by_cached_key(|transcript| {
            let began_at = transcript.began_at.or_else(|| snapshot.header(transcript).at);
            (transcript.state == State::Current, began_at.unwrap_or(transcript.changed_at))
        });
        let transcripts = with_archives_beside_their_copies(transcripts);
        let mut ids = Ids::default();
        for transcript in &transcripts {
            if let Some(original) = snapshot.original_of(transcript) {
                ids.resumed.insert(original);
                ids.copies.insert(transcript.session_id.clone());
            }
        }
        drop(snapshot);
        let mut problems = Vec::new();
        let mut previous: Option<TranscriptCopy> = None;
        for transcript in transcripts {
            let is_copy = ids.copies.contains(&transcript.session_id);
            let mut next = TranscriptCopy::read(*self, transcript, &mut problems)?;
            match previous {
                Some(earlier) if next.stands_for(&earlier) => next.take_over(earlier),
                Some(mut earlier) if !is_copy && earlier.stands_for(&next) => {
                    earlier.take_over(next);
                    next = earlier;
                }
                Some(earlier) => earlier.each_conversation(&mut ids, &mut visit)?,
                None => {}
            }
            previous = Some(next);
        }
        if let Some(last) = previous {
            last.each_conversation(&mut ids, &mut visit)?;
        }
        Ok(problems)
    }
}
