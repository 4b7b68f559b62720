//! The system events that wait for a session's next message, bounded as the gateway bounds its own queue.

use serde::{Deserialize, Serialize};

use crate::model::Timestamp;
use crate::model::ids;
use crate::model::time::iso;
use crate::model::units::show_size;
use crate::policy::message::{Message, Source};

/// The gateway's limit for one session, in every release.
pub const MAX_QUEUED: usize = 20;
/// For one notice as the model sees it. The gateway shows 8,000 characters of a command's output, of up to 4 bytes each.
pub const MAX_BYTES: usize = 32 * 1024;
/// Past this many sessions with notices, a key has to exist to get one. Otherwise nothing would ever clear them.
pub const MAX_SESSIONS: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub at: Timestamp,
    pub text: String,
}

#[derive(Debug, PartialEq)]
pub enum Queued {
    /// It repeats the one before it, and is not queued again.
    Repeat,
    /// This many of the oldest made room for it.
    Added { dropped: usize },
}

/// One session's notices, as a batch of messages changes them.
#[derive(Debug, Default)]
pub struct NoticeQueue {
    /// Those that were queued before the batch, then its own.
    pub all: Vec<Notice>,
    /// How many of `all` were queued before, as long as none of those has gone.
    pub kept: usize,
    /// Some that were queued before have gone, so `all` takes the place of them all.
    pub replaces_earlier: bool,
    /// So many other sessions have notices that a key with no session gets none.
    pub has_no_room: bool,
}

impl NoticeQueue {
    /// `sessions_with_notices` counts those of the whole agent.
    pub fn new(queued: Vec<Notice>, sessions_with_notices: usize) -> Self {
        let has_no_room = queued.is_empty() && sessions_with_notices >= MAX_SESSIONS;
        Self { kept: queued.len(), all: queued, replaces_earlier: false, has_no_room }
    }

    pub(super) fn add(&mut self, notice: Notice) -> Queued {
        let queued = enqueue(&mut self.all, notice);
        if matches!(queued, Queued::Added { dropped: 1.. }) {
            self.replace_earlier();
        }
        queued
    }

    pub(super) fn take(&mut self) -> Vec<Notice> {
        self.replace_earlier();
        std::mem::take(&mut self.all)
    }

    fn replace_earlier(&mut self) {
        self.replaces_earlier |= self.kept > 0;
        self.kept = 0;
    }
}

fn prefix(at: Timestamp) -> String {
    format!("System: [{}] ", iso(at))
}

fn is_too_large(text: &str) -> bool {
    text.len() + text.lines().count() * prefix(Timestamp::EPOCH).len() > MAX_BYTES
}

/// The reason for refusing a system event that is over the limit.
pub fn check_size(message: &Message) -> Result<(), String> {
    if matches!(message.source, Source::System { .. }) && is_too_large(&message.text) {
        return Err(format!(
            "over the limit of {} for a system event, counting {} bytes more for each line; shorten it, or send it as a hook",
            show_size(MAX_BYTES as u64),
            prefix(Timestamp::EPOCH).len()
        ));
    }
    Ok(())
}

fn enqueue(queue: &mut Vec<Notice>, notice: Notice) -> Queued {
    if queue.last().is_some_and(|last| ids::trim(&last.text) == ids::trim(&notice.text)) {
        return Queued::Repeat;
    }
    queue.push(notice);
    Queued::Added { dropped: queue.drain(..queue.len().saturating_sub(MAX_QUEUED)).count() }
}

/// As the model sees them. Every line has the prefix, so that none can pass for the user's words.
pub fn show(notices: &[Notice]) -> String {
    let mut lines = Vec::new();
    for notice in notices {
        let prefix = prefix(notice.at);
        if is_too_large(&notice.text) {
            // An older journal can hold one. Quoted on one line, it stays whole and needs the prefix once.
            lines.push(format!("{prefix}{}", serde_json::Value::from(notice.text.as_str())));
        } else {
            lines.extend(notice.text.lines().map(|line| format!("{prefix}{line}")));
        }
    }
    lines.join("\n")
}
