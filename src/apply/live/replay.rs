//! A restore through the plugin SDK. The worker writes nothing to the store, and the archives stay as they are.

use serde_json::{Map, Value};

use super::Live;
use super::pending::Safeguard;
use crate::apply::restore::{PlannedReplay, PreparedRestore, Replay, changed_just_now};
use crate::apply::{Applied, Restored};
use crate::base::{Error, Result, crash};
use crate::gateway::rpc::plugin_calls::sdk::{self, ReplayInto};
use crate::gateway::rpc::plugin_calls::{Expected, NotDone};
use crate::journal::Record;
use crate::model::{Entry, SessionKey};
use crate::policy::live::mark::{self, Beginning};
use crate::policy::step::Step;
use crate::policy::{Facts, Session};
use crate::store::new_id;

/// Well under the 25 MiB that the gateway takes in one call, also with the JSON quoted.
const UPLOAD_BYTES: usize = 4 << 20;

impl Live<'_> {
    /// `before` is the key's entry, as the plan saw it.
    pub(super) fn replay(
        &self,
        step: &Step,
        prepared: &dyn PreparedRestore,
        before: Option<&Entry>,
    ) -> Result<Restored> {
        let key = step.key;
        let PlannedReplay { replay, session_id, what } = prepared.replay(self.env, &self.view.store)?;
        let reason = prepared.reason(&what);
        let record = Record { reason, session_id: Some(session_id), ..prepared.record(self.env, key) };
        let entry = before.unwrap_or(prepared.entry());
        let planned = step.expect.cloned().unwrap_or_else(|| Session::new(key.clone(), Facts::of(entry)));
        let safeguard = if before.is_some() { Safeguard::PluginAndListing } else { Safeguard::Plugin };
        let (session, fields) = (self.name(key), mark::fields(key, Beginning::Restored(prepared.entry())));
        let outcome = self.recorded(&planned, entry, record, safeguard, |_| match &replay {
            Replay::Cut(event_ids) => {
                self.if_idle(&sdk::Cut { session, expect: Expected::of(entry), event_ids, fields })
            }
            Replay::Copy(events) => {
                self.write_events(key, &events.lines, ReplayInto::Session(Expected::of(entry)), fields)
            }
            Replay::Undelete(events) => self.write_events(key, &events.lines, ReplayInto::NewEntry(entry), fields),
        })?;
        match outcome {
            Applied::Done => Ok(Restored { what, ..prepared.restored() }),
            other => Err(not_restored(key, other)),
        }
    }

    fn write_events(
        &self,
        key: &SessionKey,
        events: &[String],
        into: ReplayInto,
        fields: Map<String, Value>,
    ) -> Result<Applied> {
        let upload = &new_id();
        self.upload(upload, events)?;
        crash::point("after-upload");
        let request = sdk::Replay { session: self.name(key), upload, into, fields };
        loop {
            let (applied, answer) = self.answer_if_idle(&request)?;
            if answer.is_some_and(|answer| answer.reason == Some(NotDone::Interrupted)) {
                return Ok(Applied::Failed(Error::failed(format!(
                    "{key} is back only in part, because a message came in the middle. Nothing is lost: \
                     `sessionwarden transcript` shows the id of the conversation, and `restore --conversation ID` \
                     brings all of it back"
                ))));
            } else if applied != Applied::UnderWay {
                return Ok(applied);
            }
        }
    }

    fn upload(&self, id: &str, mut events: &[String]) -> Result<()> {
        loop {
            let mut bytes = 0;
            let fitting = events.iter().take_while(|json| {
                let has_room = bytes < UPLOAD_BYTES;
                bytes += json.len();
                has_room
            });
            let (part, rest) = events.split_at(fitting.count());
            self.ask(&sdk::Upload { id, events: part })?;
            if rest.is_empty() {
                return Ok(());
            }
            events = rest;
        }
    }
}

/// For any outcome but `Done`.
pub(super) fn not_restored(key: &SessionKey, outcome: Applied) -> Error {
    match outcome {
        Applied::Failed(error) => error,
        Applied::Refused(reason) => Error::failed(format!("{key} was not restored: {reason}")),
        Applied::Busy(reason) => Error::try_later(format!("{key} was not restored: {reason}; try again")),
        _ => changed_just_now(key),
    }
}
