//! The end of a session's current conversation, for the note that a reset carries over.

use std::collections::VecDeque;

use super::outline::Outline;
use crate::base::Result;
use crate::model::SessionId;
use crate::model::event::{Event, EventKind};
use crate::store::Reader;

/// Enough for 50 messages with tool calls between them.
const MOST_EVENTS: usize = 1000;
const MOST_BYTES: usize = 16 << 20;

fn is_reset(json: &str) -> bool {
    Event::parse(json).is_some_and(|event| event.kind() == EventKind::Reset)
}

/// Oldest first, without those that a rewind has taken back.
pub fn last_events(store: &Reader, session_id: &SessionId) -> Result<Vec<String>> {
    let (mut events, mut bytes) = (VecDeque::new(), 0);
    if store.is_cold(session_id)? {
        store.for_each_cold_event(session_id, |json| {
            bytes += json.len();
            events.push_back(json.to_owned());
            let is_over = is_reset(json);
            while (is_over || events.len() > MOST_EVENTS || bytes > MOST_BYTES)
                && let Some(oldest) = events.pop_front()
            {
                bytes -= oldest.len();
            }
            Ok(())
        })?;
    } else {
        store.scan_back(session_id, |json| {
            if is_reset(json) {
                return Ok(false);
            }
            bytes += json.len();
            events.push_front(json.to_owned());
            Ok(events.len() < MOST_EVENTS && bytes < MOST_BYTES)
        })?;
    }
    let mut outline = Outline::default();
    events.iter().for_each(|json| outline.add(json));
    outline.end_conversation();
    let on_path = events.into_iter().enumerate().filter(|(position, _)| !outline.is_rewound(*position));
    Ok(on_path.map(|(_, json)| json).collect())
}
