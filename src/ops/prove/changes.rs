//! Each kind of change that a trial makes, and what the model must be shown with and without it.

use serde_json::json;

use super::gateway::ScratchGateway;
use crate::base::{Clock, Error, Result};
use crate::gateway::rpc::Answer;
use crate::gateway::rpc::calls::{ResetSession, SessionName};
use crate::gateway::rpc::plugin_calls::sdk::{self, ReplayInto};
use crate::gateway::rpc::plugin_calls::{ArchiveIfIdle, Expected, IfIdle, NotDone, ResetIfIdle, SetHeld};
use crate::model::event::{Event, EventKind};
use crate::model::{Entry, SessionKey, time};
use crate::policy::carry;
use crate::policy::commands::ResetHook;
use crate::policy::live::Method;
use crate::policy::live::mark::{self, Beginning};
use crate::store::{new_id, new_session_id};

/// In each session's first message.
pub const EARLIER: &str = "EARLIER-TEXT";
const CARRIED: &str = "CARRIED-TEXT";
const RESTORED: &str = "RESTORED-TEXT";

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// The gateway's own call, which is known to cost a message.
    StockReset,
    Reset(Method),
    Archive(Method),
    Hold(Method),
    /// Takes the last reset's mark away.
    Cut,
    /// Copies a conversation behind a new mark.
    Copy,
    Undelete,
}

/// `None` if the change was made.
pub type Postponed = Option<NotDone>;

impl Change {
    /// The words that the next prompt has, of all those above.
    fn words_shown(self, is_made: bool) -> &'static [&'static str] {
        match (self, is_made) {
            (Self::Reset(_), true) => &[CARRIED],
            (Self::Copy | Self::Undelete, true) => &[RESTORED],
            (Self::StockReset, true) | (Self::Cut | Self::Undelete, false) => &[],
            _ => &[EARLIER],
        }
    }

    pub fn is_right_prompt(self, is_made: bool, prompt: &str) -> bool {
        let shown = self.words_shown(is_made);
        [EARLIER, CARRIED, RESTORED].iter().all(|word| prompt.contains(word) == shown.contains(word))
    }

    /// For the changes that the model does not see.
    pub fn shows_in(self, entry: &Entry) -> bool {
        match self {
            Self::Archive(_) => entry.time("archivedAt").is_some(),
            Self::Hold(_) => entry.time("pinnedAt").is_some(),
            _ => true,
        }
    }

    /// Brings a session that has had its first turn into the state that the change starts from.
    pub fn prepare(self, gateway: &ScratchGateway, key: &SessionKey) -> Result<Answer<Postponed>> {
        if self != Self::Cut {
            return Ok(Ok(None));
        }
        let (entry, _) = stored(gateway, key)?;
        let session = SessionName { key, agent_id: &gateway.agent };
        let reset = ResetIfIdle { session, expect: Expected::of(&entry), reason: ResetHook::Reset, note: None };
        Ok(gateway.call(&sdk::Mark { reset, fields: mark::fields(key, Beginning::Empty) })?.map(postponed))
    }

    /// It goes by the entry as it is at this moment, as a pass that came just now would.
    pub fn make(self, gateway: &ScratchGateway, key: &SessionKey) -> Result<Answer<Postponed>> {
        let session = SessionName { key, agent_id: &gateway.agent };
        let (entry, events) = match self {
            Self::Undelete => (Entry::new(&new_session_id(), &new_id(), Clock::System.now()), Vec::new()),
            _ => stored(gateway, key)?,
        };
        let (expect, reason) = (Expected::of(&entry), ResetHook::Reset);
        let bare_entry = Entry::default();
        let fields = mark::fields(
            key,
            if matches!(self, Self::Reset(_)) { Beginning::Empty } else { Beginning::Restored(&bare_entry) },
        );
        let answer = match self {
            Self::StockReset => {
                return Ok(gateway.call(&ResetSession { session, reason, expected_session_id: None })?.map(|_| None));
            }
            Self::Reset(method) => {
                let note = carry::note(&exchange(CARRIED), &entry, 2, &new_id(), Clock::System.now());
                let reset = ResetIfIdle { session, expect, reason, note: note.as_ref() };
                match method {
                    Method::Internals => gateway.call(&reset)?,
                    Method::Sdk => gateway.call(&sdk::Mark { reset, fields })?,
                }
            }
            Self::Archive(method) => {
                let archive = ArchiveIfIdle { session, expect, archive_reason: "manual" };
                match method {
                    Method::Internals => gateway.call(&archive)?,
                    Method::Sdk => gateway.call(&sdk::Archive(archive))?,
                }
            }
            Self::Hold(Method::Internals) => gateway.call(&SetHeld { session, held: true })?,
            Self::Hold(Method::Sdk) => gateway.call(&sdk::Hold(SetHeld { session, held: true }))?,
            Self::Cut => {
                let marks =
                    events.iter().filter_map(|json| Event::parse(json)).filter(|it| it.kind() == EventKind::Reset);
                let event_ids: Vec<String> = marks.filter_map(|mark| mark.id().map(String::from)).collect();
                gateway.call(&sdk::Cut { session, expect, event_ids: &event_ids, fields })?
            }
            Self::Copy | Self::Undelete => {
                let upload = &new_id();
                gateway.ask(&sdk::Upload { id: upload, events: &exchange(RESTORED) })?;
                let into = if self == Self::Copy { ReplayInto::Session(expect) } else { ReplayInto::NewEntry(&entry) };
                gateway.call(&sdk::Replay { session, upload, into, fields })?
            }
        };
        Ok(answer.map(postponed))
    }
}

fn postponed(answer: IfIdle) -> Postponed {
    (!answer.done).then(|| answer.reason.unwrap_or(NotDone::Unsupported))
}

pub fn stored(gateway: &ScratchGateway, key: &SessionKey) -> Result<(Entry, Vec<String>)> {
    gateway
        .session(key)?
        .ok_or_else(|| Error::failed("the scratch gateway's store lacks a session that has had a turn"))
}

/// The events of a message and its answer.
fn exchange(text: &str) -> Vec<String> {
    let now = Clock::System.now();
    let event = |id: &str, parent: Option<&str>, role: &str| {
        let message =
            json!({"role": role, "content": [{"type": "text", "text": text}], "timestamp": now, "stopReason": "stop"});
        json!({"type": "message", "id": id, "parentId": parent, "timestamp": time::iso(now), "message": message})
            .to_string()
    };
    vec![event("question", None, "user"), event("answer", Some("question"), "assistant")]
}
