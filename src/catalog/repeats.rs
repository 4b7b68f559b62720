//! Finds the events that a transcript has twice.
//!
//! To shorten an old tool result, the gateway goes back to it and appends every later event again, with a new id and
//! the time of the rewrite. Nothing marks a copy. But a message keeps its own time, and the copies keep their order.

use std::collections::{HashMap, HashSet};

use super::outline::Outline;
use crate::model::Timestamp;
use crate::model::event::{Event, EventKind};
use crate::model::fingerprint;

/// Events are named by their positions.
#[derive(Default)]
pub struct Repeats {
    /// Another event stands for each of these.
    hidden: HashSet<usize>,
    /// For each copy, the first event of its kind.
    originals: HashMap<usize, Sighting>,
}

#[derive(Clone, Copy)]
struct Sighting {
    position: usize,
    at: Option<Timestamp>,
}

impl Repeats {
    pub fn is_hidden(&self, position: usize) -> bool {
        self.hidden.contains(&position)
    }

    /// When the original was written, if this is a copy.
    pub fn first_written_at(&self, position: usize) -> Option<Timestamp> {
        self.originals.get(&position)?.at
    }

    fn original_of(&self, position: usize) -> usize {
        self.originals.get(&position).map_or(position, |original| original.position)
    }
}

pub struct Finder<'a> {
    outline: &'a Outline,
    repeats: Repeats,
    /// The latest event with each fingerprint.
    latest: HashMap<u64, Sighting>,
    /// Where the rewrite that is being read began, if it went back over a reset.
    over_reset_since: Option<usize>,
}

impl<'a> Finder<'a> {
    pub fn new(outline: &'a Outline) -> Self {
        Self { outline, repeats: Repeats::default(), latest: HashMap::new(), over_reset_since: None }
    }

    pub fn finish(self) -> Repeats {
        self.repeats
    }

    /// For an event that has been added.
    pub fn is_copy(&self, position: usize) -> bool {
        self.repeats.originals.contains_key(&position)
    }

    /// Call this for every event in turn.
    pub fn add(&mut self, position: usize, json: &str) {
        let Some(event) = Event::parse(json).filter(|event| event.kind() != EventKind::Leaf) else { return };
        if self.outline.reaches_over_reset(position) {
            self.over_reset_since = Some(position);
        }
        let message = event.message();
        let role = message.as_ref().and_then(|message| message.role());
        let is_tool_result = role.as_deref() == Some("toolResult");
        let content = match &message {
            // Its text is what a rewrite changes.
            Some(message) if is_tool_result => fingerprint(message.tool_call_id()),
            Some(message) => fingerprint((role, message.content().text(), message.sender_fields().id)),
            None => fingerprint((event.kind() as u8, event.content().text(), event.summary())),
        };
        let (own_time, parent) = (message.and_then(|message| message.own_time()), self.outline.parent(position));
        let (key, may_be_copy) = match own_time {
            Some(time) => (fingerprint((content, "at", time)), true),
            // Someone may say the same again after a rewind. So without a time, only a row of copies counts.
            None => (
                fingerprint((content, "after", parent.map(|parent| self.repeats.original_of(parent)))),
                is_tool_result || parent.is_some_and(|parent| self.repeats.originals.contains_key(&parent)),
            ),
        };
        match self.latest.insert(key, Sighting { position, at: event.at() }) {
            Some(earlier) if may_be_copy => self.add_copy(earlier, position),
            None if own_time.is_some() => self.over_reset_since = None,
            _ => {}
        }
    }

    /// The copy stands for both, as the conversation goes on from it.
    fn add_copy(&mut self, earlier: Sighting, copy: usize) {
        let conversation = |position| self.outline.resets().partition_point(|reset| *reset <= position);
        let hidden = match self.over_reset_since.map(conversation) {
            _ if self.outline.is_rewound(earlier.position) => earlier.position,
            // Until the reset has been copied too, the copies lie in a conversation that is not theirs.
            Some(began_in) if conversation(copy) == began_in && conversation(earlier.position) < began_in => copy,
            Some(_) => earlier.position,
            None => return,
        };
        self.repeats.hidden.insert(hidden);
        let original = self.repeats.originals.get(&earlier.position).copied().unwrap_or(earlier);
        self.repeats.originals.insert(copy, original);
    }
}
