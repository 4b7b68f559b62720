//! Recognises the events of a conversation wherever they are stored, by digests. The journal keeps those while an
//! erasure is open, so they are a stored format.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::model::event::{Event, EventKind};
use crate::model::{Entry, Timestamp, erased};
use crate::policy::carry;

fn digest(parts: impl Serialize) -> u64 {
    let hash = Sha256::digest(serde_json::to_vec(&parts).unwrap_or_default());
    hash[..8].iter().fold(0, |digest, byte| digest << 8 | u64::from(*byte))
}

/// The same in an archive, an import's original and the copy that a rewind makes.
fn of_event(event: &Event) -> u64 {
    let text = event.message().map_or(event.content(), |message| message.content()).text();
    match event.summary() {
        // A restore through the plugin gives a summary a new id.
        Some(summary) => digest(("summary", event.timestamp(), summary)),
        None => digest(("event", event.id(), event.timestamp(), text)),
    }
}

/// The line by which the note of a reset would quote it.
fn of_quote(json: &str) -> Option<u64> {
    let note = carry::note(&[json.to_owned()], &Entry::default(), 1, "", Timestamp::EPOCH)?;
    Some(digest(("quote", serde_json::to_value(note).ok()?["content"].as_str()?.lines().last()?)))
}

/// A message that a rewrite or a restore has stored again, under a new id, keeps its words and its own time.
struct Said {
    as_original: u64,
    as_copy: u64,
    /// It is older than the conversation that it lies in. Two messages of which neither is may only be alike.
    is_copy: bool,
}

/// Takes the events of one transcript, or of one conversation, in order.
#[derive(Default)]
pub(super) struct Reading {
    began_at: Option<Timestamp>,
}

impl Reading {
    fn with_text<'a>(&mut self, json: &'a str) -> Option<Event<'a>> {
        let event = Event::parse(json)?;
        if matches!(event.kind(), EventKind::Header | EventKind::Reset) {
            self.began_at = event.at();
        }
        erased::may_have_text(&event).then_some(event)
    }

    fn said(&self, event: &Event) -> Option<Said> {
        let message = event.message()?;
        let at = message.own_time().or(event.at())?;
        // A rewrite shortens a tool's output.
        let words = message.tool_call_id().map_or_else(|| message.content().text(), String::from);
        let said = digest((message.role(), at, words));
        Some(Said { as_original: said, as_copy: !said, is_copy: self.began_at.is_some_and(|began_at| at < began_at) })
    }

    /// A repeat may be the copy of another conversation's message, so it stands for itself alone.
    pub fn add_marks(&mut self, json: &str, is_repeat: bool, marks: &mut BTreeSet<u64>) {
        let Some(event) = self.with_text(json) else { return };
        marks.insert(of_event(&event));
        if !is_repeat {
            marks.extend(self.said(&event).map(|said| if said.is_copy { said.as_copy } else { said.as_original }));
            marks.extend(of_quote(json));
        }
    }

    /// Whether it is a marked event, a copy of one, or a note that quotes nothing else.
    pub fn is_marked(&mut self, json: &str, marks: &HashSet<u64>) -> bool {
        let Some(event) = self.with_text(json) else { return false };
        let is_stored_again =
            |said: Said| marks.contains(&said.as_copy) || (said.is_copy && marks.contains(&said.as_original));
        marks.contains(&of_event(&event)) || self.said(&event).is_some_and(is_stored_again) || quotes(&event, marks)
    }
}

fn quotes(event: &Event, marks: &HashSet<u64>) -> bool {
    let Some(note) = event.message().filter(|_| carry::is_note(event)) else { return false };
    note.content().text().lines().skip(1).all(|line| marks.contains(&digest(("quote", line))))
}
