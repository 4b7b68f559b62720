//! Stores spooled messages in their transcripts. No model turn starts: the model sees them on its next one.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::Direct;
use crate::apply::{Env, Outcome, Parcel};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::{Deed, Effects, Notice, Record, Undo, Witness};
use crate::policy::commands::{self, Command};
use crate::policy::delivery::Address;
use crate::policy::message::{Chat, Source};
use crate::policy::reset::{self, Venue};
use crate::policy::time::iso;
use crate::policy::{Entry, Facts, Millis, Session, Worded, key};
use crate::store::{Cursor, EventHead, Writer, new_event_id, new_id};

/// Several, in case the gateway deletes one of the sessions before an interrupted batch is judged.
const WITNESSES: usize = 8;

impl Direct<'_> {
    pub fn deliver(&self, parcels: &[Parcel]) -> Result<Vec<Outcome>> {
        let mut by_session: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for (position, parcel) in parcels.iter().enumerate() {
            by_session.entry(&parcel.key).or_default().push(position);
        }
        let with_notices = self.env.journal.keys_with_notices(&self.paths().agent)?;
        self.batch(|writer, effects| {
            let mut outcomes = vec![Outcome::Done; parcels.len()];
            for (key, positions) in by_session {
                let mut lane = match Lane::open(self.env, writer, effects, key, &with_notices) {
                    Ok(lane) => lane,
                    Err(error) => {
                        positions.iter().for_each(|&position| outcomes[position] = Outcome::Failed(error.clone()));
                        continue;
                    }
                };
                for position in positions {
                    outcomes[position] = lane.take(&parcels[position])?;
                    if matches!(outcomes[position], Outcome::Done | Outcome::Already) {
                        lane.effects.receipts.push(parcels[position].receipt);
                    }
                }
                lane.close()?;
            }
            Ok(outcomes)
        })
    }
}

/// One key's share of a batch. Its entry is written once, however many messages there are.
struct Lane<'a> {
    env: Env<'a>,
    writer: &'a Writer,
    effects: &'a mut Effects,
    key: &'a str,
    current: Option<Current<'a>>,
    /// Those queued in the journal, then those from this batch.
    notices: Vec<Notice>,
    /// How many of `notices` the journal already has.
    queued_before: usize,
}

struct Current<'a> {
    session: Session,
    entry: Entry,
    cursor: Cursor,
    is_new: bool,
    changed: bool,
    /// The latest message's reply address, which becomes the route.
    address: Option<Address>,
    /// Those before it. They are linked too, so that the store shows everyone who has written.
    earlier_addresses: IndexSet<Address>,
    events: Vec<Event<'a>>,
}

enum Event<'a> {
    Notices(Vec<Notice>, Millis),
    Message(&'a Parcel, &'a str),
}

impl Current<'_> {
    fn begin(key: &str, entry: Entry, is_new: bool) -> Self {
        let session = Session::new(key, Facts::of(&entry));
        let cursor = Cursor::at_start(&session.facts.session_id);
        Self {
            session,
            entry,
            cursor,
            is_new,
            changed: true,
            address: None,
            earlier_addresses: IndexSet::new(),
            events: Vec::new(),
        }
    }

    fn touch(&mut self, at: Millis) {
        self.session.facts.updated_at = self.session.facts.updated_at.max(Some(at));
        self.changed = true;
    }

    fn route_to(&mut self, address: Address) {
        if self.address.as_ref() != Some(&address) {
            self.earlier_addresses.extend(self.address.replace(address));
        }
    }

    /// Brings the entry up to date with what the messages so far have changed.
    fn settle_entry(&mut self) {
        let facts = &self.session.facts;
        let times = [
            ("updatedAt", facts.updated_at),
            ("sessionStartedAt", facts.started_at),
            ("lastInteractionAt", facts.last_interaction_at),
        ];
        for (field, time) in times.into_iter().filter(|(_, time)| time.is_some()) {
            self.entry.set(field, time);
        }
        if let Some(address) = self.address.take() {
            address.store_in(&mut self.entry);
        }
    }
}

impl<'a> Lane<'a> {
    fn open(
        env: Env<'a>,
        writer: &'a Writer,
        effects: &'a mut Effects,
        key: &'a str,
        with_notices: &HashSet<String>,
    ) -> Result<Self> {
        let current = writer.session(key)?.map(|(session, entry)| -> Result<Current> {
            let cursor = writer.open_transcript(&session.facts.session_id)?;
            Ok(Current {
                session,
                entry,
                cursor,
                is_new: false,
                changed: false,
                address: None,
                earlier_addresses: IndexSet::new(),
                events: Vec::new(),
            })
        });
        let notices =
            if with_notices.contains(key) { env.journal.notices(&writer.paths.agent, key)? } else { Vec::new() };
        Ok(Self { env, writer, effects, key, current: current.transpose()?, queued_before: notices.len(), notices })
    }

    fn record(&mut self, deed: Deed, cause: &str, reason: impl Into<String>) -> &mut Record {
        let session_id = self.current.as_ref().map(|current| current.cursor.session_id.as_str());
        self.effects.records.push_mut(self.env.record(self.key, deed, cause, reason, session_id))
    }

    fn take_notices(&mut self) -> Vec<Notice> {
        if std::mem::take(&mut self.queued_before) > 0 {
            self.effects.cleared_notices.push(self.key.to_owned());
        }
        std::mem::take(&mut self.notices)
    }

    fn take(&mut self, parcel: &'a Parcel) -> Result<Outcome> {
        let (message, at) = (&parcel.message, parcel.at);
        if let Some(current) = &self.current {
            if current.session.cold {
                return Ok(Outcome::Wait("its transcript is in the gateway's cold storage; start the gateway".into()));
            }
            // The journal normally knows. This keeps a lost journal from doubling a message.
            let may_hold = message.id.is_some() && current.cursor.next_seq > 1;
            if may_hold && self.writer.has_message(&current.cursor.session_id, &parcel.idempotency_key())? {
                return Ok(Outcome::Already);
            }
        }
        if let Source::System { event } = message.source {
            self.notices.push(Notice { at, text: message.text.clone() });
            // An `updatedAt` of 0 asks for a reset, which a system event must not cancel.
            self.current
                .iter_mut()
                .filter(|current| current.session.facts.updated_at != Some(0))
                .for_each(|current| current.touch(at));
            self.record(Deed::Notice, event.word(), format!("a system event ({event}), queued for the next message"));
            return Ok(Outcome::Done);
        }
        let chat = message.chat();
        // A job or hook that writes into someone's conversation is not that person coming back.
        let is_interaction = chat.is_some() || key::automation(self.key).is_some();
        let text = match (&parcel.command, chat) {
            (Some(Command::Dock { channel }), Some(chat)) => return Ok(self.dock(chat, channel, at)),
            (Some(Command::Reset { .. }), _)
                if self.current.as_ref().is_some_and(|current| current.session.facts.model_locked) =>
            {
                return Ok(Outcome::Refused("the session's model is locked, so it cannot be reset".into()));
            }
            (Some(Command::Reset { prompt, .. }), _) => {
                self.rotate("manual", "the sender asked for a new session".into(), at)?;
                prompt.as_str()
            }
            _ => {
                if is_interaction {
                    self.reset_if_stale(chat, at)?;
                }
                message.text.as_str()
            }
        };
        if self.current.as_ref().is_some_and(|current| current.session.facts.is_archived()) {
            self.record(Deed::Revive, "spool", "a message arrived for it");
        }
        let notices = if text.is_empty() { Vec::new() } else { self.take_notices() };
        let (key, now) = (self.key, self.env.now());
        let current = self.current.get_or_insert_with(|| Current::begin(key, first_entry(&message.source, at), true));
        if current.session.facts.archived_at.take().is_some() {
            current.entry.unarchive();
        }
        if let Some(Command::Reset { model: Some(model), .. }) = &parcel.command {
            current.entry.choose_model(&model.provider, &model.name);
        }
        let facts = &mut current.session.facts;
        // Otherwise the start would go on following `updatedAt`, and the session would never be due.
        facts.started_at = facts.started_at.or(current.session.header_time).or(facts.updated_at);
        if is_interaction {
            facts.last_interaction_at = facts.last_interaction_at.filter(|last| *last <= now).max(Some(at));
        }
        current.touch(at);
        chat.and_then(Address::of_chat).into_iter().for_each(|address| current.route_to(address));
        current.events.extend((!notices.is_empty()).then_some(Event::Notices(notices, at)));
        current.events.extend((!text.is_empty()).then_some(Event::Message(parcel, text)));
        Ok(Outcome::Done)
    }

    fn dock(&mut self, chat: &Chat, channel: &str, at: Millis) -> Outcome {
        match (commands::dock(&self.env.site.settings, chat, channel), &mut self.current) {
            (Err(reason), _) => Outcome::Refused(reason),
            (Ok(None), _) => Outcome::Done,
            (Ok(Some(_)), None) => {
                Outcome::Refused("cannot dock: the session does not exist yet; send a message first".into())
            }
            (Ok(Some(address)), Some(current)) => {
                current.route_to(address);
                current.touch(at);
                self.record(Deed::Dock, "spool", format!("the sender moved the replies to {channel}"));
                Outcome::Done
            }
        }
    }

    fn reset_if_stale(&mut self, chat: Option<&Chat>, at: Millis) -> Result<()> {
        let now = self.env.now();
        let Some(current) = self.current.as_mut().filter(|current| !current.session.is_running(now)) else {
            return Ok(());
        };
        let (settings, venue) = (&self.env.site.settings, chat.map(Venue::of_chat).unwrap_or_default());
        let Some(reason) = reset::on_arrival(&current.session, venue, settings, at, self.env.now()) else {
            return Ok(());
        };
        if current.cursor.next_seq <= 1 && current.events.is_empty() && !current.session.facts.other_windows.is_empty()
        {
            // Nothing has been said since the last reset, so only its clocks start again.
            current.session.facts.started_at = Some(at);
            self.take_notices();
            return Ok(());
        }
        self.rotate(reason.word(), format!("it was stale ({reason}) when a message arrived"), at)
    }

    fn rotate(&mut self, cause: &str, reason: String, at: Millis) -> Result<()> {
        self.take_notices();
        self.flush()?;
        let Some(old) = &self.current else { return Ok(()) };
        let (entry, was_archived) = (old.entry.clone(), old.session.facts.is_archived());
        let next = entry.rotated(self.key, &new_id(), &new_id(), at);
        if was_archived {
            self.record(Deed::Revive, "spool", "a message arrived for it");
        }
        self.record(Deed::Reset, cause, reason).undo = Some(Undo { entry, archives: Vec::new() });
        self.current = Some(Current::begin(self.key, next, false));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Some(current) = self.current.as_mut().filter(|current| current.changed) else { return Ok(()) };
        let (writer, now) = (self.writer, self.env.now());
        current.settle_entry();
        writer.put_entry(self.key, &current.entry)?;
        for address in current.earlier_addresses.drain(..) {
            writer.add_participant(&current.cursor.session_id, &address, now)?;
        }
        let first_seq = current.cursor.next_seq;
        if first_seq == 0 {
            let started = current.session.facts.started_at.unwrap_or(now);
            writer.append_header(&mut current.cursor, &self.env.site.layout.workspace(&writer.paths.agent), started)?;
        }
        let mut messages = 0;
        for event in current.events.drain(..) {
            messages += usize::from(matches!(event, Event::Message(..)));
            append(writer, &mut current.cursor, &event)?;
        }
        let cursor = &current.cursor;
        if cursor.next_seq > first_seq {
            writer.close_transcript(cursor, now)?;
            if self.effects.witnesses.len() < WITNESSES {
                let (session_id, event_id) =
                    (cursor.session_id.clone(), cursor.leaf.as_ref().unwrap_or(&cursor.session_id).clone());
                self.effects.witnesses.push(Witness::Event { session_id, event_id });
            }
        }
        if messages > 0 || current.is_new {
            let deed = if current.is_new { Deed::Create } else { Deed::Append };
            self.record(deed, "spool", format!("{} from the spool", count(messages, "message")));
        }
        Ok(())
    }

    fn close(mut self) -> Result<()> {
        self.flush()?;
        let key = self.key;
        self.effects.notices.extend(self.notices.drain(self.queued_before..).map(|notice| (key.to_owned(), notice)));
        Ok(())
    }
}

fn first_entry(source: &Source, at: Millis) -> Entry {
    let mut entry = Entry::new(&new_id(), &new_id(), at);
    let via = match source {
        Source::Chat(_) => "channel",
        Source::Cron { .. } => "cron",
        _ => "run",
    };
    entry.set("createdVia", via);
    entry.set("delivery", serde_json::json!({"kind": "none"}));
    entry
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a, Body> {
    r#type: &'a str,
    id: &'a str,
    parent_id: Option<&'a str>,
    timestamp: String,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", untagged, rename_all_fields = "camelCase")]
enum Body<'a> {
    Message { message: UserMessage<'a> },
    Notices { custom_type: &'a str, content: String, display: bool },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UserMessage<'a> {
    role: &'a str,
    content: &'a str,
    timestamp: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<&'a str>,
    #[serde(rename = "__openclaw")]
    sender: Sender<'a>,
}

/// Kept apart from the text, which therefore cannot pose as another sender's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sender<'a> {
    sender_is_owner: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_name: Option<&'a str>,
}

fn append(writer: &Writer, cursor: &mut Cursor, event: &Event) -> Result<()> {
    let (id, parent) = (new_event_id(), cursor.leaf.take());
    // A message with no id is new each time it arrives, so it gets no key that a later one could collide with.
    let idempotency_key = match event {
        Event::Message(parcel, _) if parcel.message.id.is_some() => Some(parcel.idempotency_key()),
        _ => None,
    };
    let (kind, at, body) = match event {
        Event::Message(parcel, text) => {
            let chat = parcel.message.chat();
            let sender = Sender {
                sender_is_owner: false,
                sender_id: chat.and_then(Chat::writer),
                sender_name: chat.and_then(|chat| chat.sender_name.as_deref()),
            };
            let message = UserMessage {
                role: "user",
                content: text,
                timestamp: parcel.at,
                idempotency_key: idempotency_key.as_deref(),
                sender,
            };
            ("message", parcel.at, Body::Message { message })
        }
        Event::Notices(notices, at) => {
            let lines = notices
                .iter()
                .flat_map(|notice| notice.text.lines().map(|line| format!("System: [{}] {line}", iso(notice.at))));
            let content = lines.collect::<Vec<_>>().join("\n");
            ("custom_message", *at, Body::Notices { custom_type: "sessionwarden.notices", content, display: true })
        }
    };
    let json =
        serde_json::to_string(&Line { r#type: kind, id: &id, parent_id: parent.as_deref(), timestamp: iso(at), body })?;
    let head = EventHead {
        id: Some(id.into()),
        kind: Some(kind.into()),
        parent_id: parent.map(Into::into),
        idempotency_key: idempotency_key.map(Into::into),
        at: Some(at),
    };
    writer.append(cursor, &head, &json, at)
}
