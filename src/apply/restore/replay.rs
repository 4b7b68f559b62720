//! A restore as the plugin makes it through the SDK, where the worker may write no row itself.

use std::collections::HashMap;

use crate::base::{Error, Result};
use crate::model::event::{Event, EventKind};
use crate::model::units::show_size;
use crate::model::{Entry, SessionId};
use crate::store::new_id;

/// The gateway holds all of a replay in memory, and takes some minutes over this much.
const MOST_BYTES: usize = 64 << 20;

pub enum Replay {
    /// The conversation is still there, and these events behind it go: the reset's mark, and any note.
    Cut(Vec<String>),
    /// A copy of the conversation, for behind a new mark.
    Copy(Events),
    /// A deleted session's current transcript, less its header.
    Undelete(Events),
}

pub struct PlannedReplay {
    pub replay: Replay,
    /// The session's id afterwards.
    pub session_id: SessionId,
    /// A phrase for the operator.
    pub what: String,
}

#[derive(Default)]
pub struct Events {
    pub lines: Vec<String>,
    bytes: usize,
    /// In a copy, by the original's id.
    new_ids: HashMap<String, String>,
    last_id: Option<String>,
}

impl Events {
    pub(super) fn push(&mut self, json: String) -> Result<()> {
        self.bytes += json.len();
        if self.bytes > MOST_BYTES {
            return Err(Error::failed(format!(
                "beside this build of the gateway, at most {} can be brought back; nothing has changed, and \
                 `sessionwarden transcript` and `export` still have all of it",
                show_size(MOST_BYTES as u64)
            )));
        }
        self.lines.push(json);
        Ok(())
    }

    /// The copy can lie in the same transcript as the original. So it takes a new id, and loses the key by which the
    /// gateway would know it for a repeat. Call this for the events on the conversation's path, in order.
    pub(super) fn push_copy(&mut self, json: &str) -> Result<()> {
        let is_said =
            |kind| !matches!(kind, EventKind::Header | EventKind::Reset | EventKind::Leaf | EventKind::Unknown);
        let is_wanted = Event::parse(json).is_some_and(|event| is_said(event.kind()));
        let Some(mut event) = Entry::parse(json).ok().filter(|_| is_wanted) else { return Ok(()) };
        let id = new_id();
        self.new_ids.extend(event.text("id").map(|original| (original, id.clone())));
        event.set("id", &id);
        // The gateway's rewrite leaves events on the path that were added beside it.
        event.remove("appendMode");
        event.set("parentId", self.last_id.replace(id));
        for field in ["firstKeptEntryId", "targetId"] {
            if let Some(copied) = event.text(field).and_then(|original| self.new_ids.get(&original)) {
                event.set(field, copied);
            }
        }
        if let Some(mut message) = event.raw("message").and_then(|raw| Entry::parse(raw.get()).ok()) {
            message.remove("idempotencyKey");
            event.set("message", &message);
        }
        self.push(event.to_json())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_a_rewrite_put_on_the_path_is_copied_onto_it() {
        let mut events = Events::default();
        events.push_copy(r#"{"type":"message","id":"a","appendMode":"side","message":{"role":"user"}}"#).unwrap();
        let [copy] = &events.lines[..] else { panic!("not one copy") };
        assert!(!Event::parse(copy).unwrap().is_aside());
    }
}
