//! A person's conversations as one Markdown file. Neither its name nor its headings hold any outside text.

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use tempfile::{NamedTempFile, SpooledTempFile};

use super::{Chosen, Part, incomplete};
use crate::base::error::messages_of;
use crate::base::{Context, Result, files};
use crate::catalog::{Catalog, Conversation, State, StoredTranscript};
use crate::jobs::Pass;
use crate::model::time::Zone;
use crate::model::{SessionId, Timestamp, key, markup};
use crate::policy::person::{Dialogue, Person, Spoken};

const NAME: &str = "conversations.md";
/// More text goes through a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 4 << 20;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Readable {
    /// `None` if there was nothing to put in it.
    pub file: Option<String>,
    pub conversations: usize,
    pub messages: usize,
    /// Messages in their chats that are the operator's or name no sender. They are left out with their replies.
    pub not_theirs: usize,
}

/// The conversations in the order in which they are read, which is not that of their dates.
struct Draft<'a> {
    person: &'a Person<'a>,
    zone: &'a Zone,
    text: BufWriter<SpooledTempFile>,
    bytes: u64,
    /// When each conversation began, and where it is in `text`.
    conversations: Vec<(Option<Timestamp>, Range<u64>)>,
    /// A digest of each of the person's messages. A sub-agent can begin with a copy of the conversation.
    seen: HashSet<u64>,
    digests: RandomState,
    totals: Readable,
}

pub(super) fn write(
    pass: Pass,
    person: &Person,
    parts: &[Part],
    dir: &Path,
    errors: &mut Vec<String>,
) -> Result<Readable> {
    let mut draft = Draft {
        person,
        zone: &pass.env.directory.settings.zone,
        text: BufWriter::new(tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY)),
        bytes: 0,
        conversations: Vec::new(),
        seen: HashSet::new(),
        digests: RandomState::new(),
        totals: Readable::default(),
    };
    let mut sessions = Vec::new();
    for Part { store, chosen } in parts {
        let catalog = pass.env.catalog(store);
        if let Some(chosen) = chosen {
            errors.extend(catalog.check_keys(&Vec::from_iter(&chosen.keys)).err().map(incomplete));
            sessions.extend(by_session(catalog, chosen)?.into_iter().map(|transcripts| (catalog, transcripts)));
        }
    }
    // The chats come first, so that it is the copy of a message that is left out.
    sessions.sort_by_key(|(_, transcripts)| is_automation(transcripts));
    for (catalog, transcripts) in sessions {
        errors.extend(draft.add_session(catalog, transcripts)?);
    }
    draft.finish(dir)
}

/// The transcripts of each key, and those without one by their session id.
fn by_session(catalog: Catalog, chosen: &Chosen) -> Result<Vec<Vec<StoredTranscript>>> {
    let (all, mut sessions) = (catalog.transcripts_of(&Vec::from_iter(&chosen.keys))?, Vec::new());
    for key in &chosen.keys {
        let (snapshot, mut own) = (catalog.snapshot()?, Vec::new());
        for transcript in all.of(&snapshot, key)? {
            if transcript.state == State::Current || !snapshot.is_anothers_current(&transcript)? {
                own.push(transcript);
            }
        }
        sessions.push(own);
    }
    let mut without_key: BTreeMap<&SessionId, Vec<_>> = BTreeMap::new();
    for transcript in &chosen.without_key {
        without_key.entry(&transcript.session_id).or_default().push(transcript.clone());
    }
    sessions.extend(without_key.into_values());
    Ok(sessions)
}

fn key_of(transcripts: &[StoredTranscript]) -> Option<&str> {
    transcripts.first()?.key.as_deref()
}

fn is_automation(transcripts: &[StoredTranscript]) -> bool {
    key_of(transcripts).and_then(key::automation).is_some()
}

impl Draft<'_> {
    /// Returns what could not be read.
    fn add_session(&mut self, catalog: Catalog, transcripts: Vec<StoredTranscript>) -> Result<Vec<String>> {
        let (mut dialogue, may_be_copy) =
            (Dialogue::new(self.person, key_of(&transcripts)), is_automation(&transcripts));
        let problems = catalog.each_conversation(transcripts, |conversation| {
            self.add_conversation(conversation, &mut dialogue, may_be_copy)
        })?;
        self.totals.not_theirs += dialogue.not_theirs;
        Ok(messages_of(&problems))
    }

    fn add_conversation(
        &mut self,
        mut conversation: Conversation,
        dialogue: &mut Dialogue,
        may_be_copy: bool,
    ) -> Result<()> {
        let (start, mut began_at) = (self.bytes, None);
        dialogue.end_turn();
        conversation.each_event(|stored| {
            let Some((event, said)) = stored.read() else { return Ok(()) };
            let Some(spoken) = dialogue.read(stored.json, &event, said.as_ref()) else { return Ok(()) };
            if spoken.is_theirs && !self.seen.insert(self.digests.hash_one((spoken.at, &spoken.words))) && may_be_copy {
                dialogue.end_turn();
                return Ok(());
            }
            began_at = began_at.or(spoken.at);
            let shown = show(&spoken, self.zone);
            self.bytes += shown.len() as u64;
            self.totals.messages += 1;
            Ok(self.text.write_all(shown.as_bytes())?)
        })?;
        if self.bytes > start {
            self.conversations.push((began_at, start..self.bytes));
        }
        Ok(())
    }

    /// The file appears only when it is whole.
    fn finish(mut self, dir: &Path) -> Result<Readable> {
        if self.conversations.is_empty() {
            return Ok(self.totals);
        }
        self.conversations.sort_by_key(|(began_at, _)| *began_at);
        files::create_private_dir(dir)?;
        let (path, file) = (dir.join(NAME), NamedTempFile::new_in(dir).at(dir)?);
        self.copy_to(BufWriter::new(file.as_file())).and_then(|()| file.as_file().sync_all()).at(&path)?;
        file.persist(&path).map_err(io::Error::from).at(&path)?;
        files::sync_dir(dir)?;
        let file = Some(path.to_string_lossy().into_owned());
        Ok(Readable { file, conversations: self.conversations.len(), ..self.totals })
    }

    fn copy_to(&mut self, mut out: impl Write) -> io::Result<()> {
        self.text.flush()?;
        let text = self.text.get_mut();
        writeln!(out, "# Your conversations\n\nTimes are in the zone {}.", markup::literal(&self.zone.name))?;
        for (number, (began_at, place)) in (1..).zip(&self.conversations) {
            writeln!(out, "\n## Conversation {number}{}", date(*began_at, self.zone))?;
            text.seek(SeekFrom::Start(place.start))?;
            io::copy(&mut Read::by_ref(text).take(place.end - place.start), &mut out)?;
        }
        out.flush()
    }
}

fn date(at: Option<Timestamp>, zone: &Zone) -> String {
    at.map_or_else(String::new, |at| format!(", {}", zone.show(at)))
}

fn show(spoken: &Spoken, zone: &Zone) -> String {
    let who = if spoken.is_theirs { "You" } else { "Assistant" };
    let file = if spoken.has_file { ", with a file that is not in this copy" } else { "" };
    let words = if spoken.words.trim().is_empty() { String::new() } else { markup::block(&spoken.words) };
    format!("\n**{who}**{}{file}\n{words}", date(spoken.at, zone))
}
