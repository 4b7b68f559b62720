//! Stores spooled messages in their transcripts. No model turn starts: the model sees them on its next one.

mod events;

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use self::events::Event;
use super::Direct;
use crate::apply::{Applied, Env, Parcel};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::{Deed, Effects, Record, Undo};
use crate::policy::arrival::notices::{self, Notice, Queued};
use crate::policy::arrival::{self, Use};
use crate::policy::commands::{self, Command};
use crate::policy::delivery::Address;
use crate::policy::message::{Chat, Source, SystemEvent};
use crate::policy::reset::{self, Venue};
use crate::policy::ties::Tie;
use crate::policy::{Entry, Facts, Millis, Session, Worded, key};
use crate::store::{Cursor, Writer, new_id};

impl Direct<'_> {
    pub fn deliver(&self, parcels: &[Parcel]) -> Result<Vec<Applied>> {
        let _held = self.lock()?;
        let mut by_session: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for (position, parcel) in parcels.iter().enumerate() {
            by_session.entry(&parcel.key).or_default().push(position);
        }
        let mut with_notices = self.env.journal.keys_with_notices(&self.paths().agent)?;
        self.batch(|writer, effects| {
            let mut outcomes = vec![Applied::Done; parcels.len()];
            for (key, positions) in by_session {
                let mut lane = match Lane::open(self.env, writer, effects, key, &with_notices) {
                    Ok(lane) => lane,
                    Err(error) => {
                        positions.iter().for_each(|&position| outcomes[position] = Applied::Failed(error.clone()));
                        continue;
                    }
                };
                let mut waiting = None;
                for position in positions {
                    outcomes[position] = waiting.clone().map_or_else(|| lane.take(&parcels[position]), Ok)?;
                    match &outcomes[position] {
                        Applied::Done | Applied::Already => lane.effects.receipts.push(parcels[position].receipt),
                        Applied::Refused(_) => {}
                        other => waiting = Some(other.clone()),
                    }
                }
                if !lane.notices.is_empty() {
                    with_notices.insert(key.to_owned());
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
    /// So many other sessions have notices that a key with no session gets none.
    has_no_room: bool,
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

/// How a message comes to start a new conversation.
#[derive(Clone, Copy)]
enum Renewal {
    Asked,
    Stale(reset::Reason),
    /// It is stale, but nothing has been said since the last reset, so only its clocks start again.
    StillEmpty,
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

    fn has_route(&self) -> bool {
        self.address.is_some() || Address::of_entry(&self.entry).is_some()
    }

    /// Records that an address has written, and leaves the route where it is.
    fn add_participant(&mut self, address: Address) {
        if self.address.clone().or_else(|| Address::of_entry(&self.entry)).as_ref() != Some(&address) {
            self.earlier_addresses.insert(address);
        }
    }

    /// Brings the entry up to date with what the messages so far have changed.
    fn settle_entry(&mut self) {
        let facts = &self.session.facts;
        let times = [
            ("updatedAt", facts.updated_at),
            ("sessionStartedAt", facts.started_at),
            ("lastInteractionAt", facts.last_interaction_at),
            ("lastActivityAt", facts.last_activity_at),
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
        let current = writer.session(key)?.map(|(mut session, entry)| -> Result<Current> {
            arrival::correct_times(&mut session, env.now());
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
        let (queued_before, has_no_room) =
            (notices.len(), notices.is_empty() && with_notices.len() >= notices::MAX_SESSIONS);
        Ok(Self { env, writer, effects, key, current: current.transpose()?, queued_before, notices, has_no_room })
    }

    fn record(&mut self, deed: Deed, cause: &str, reason: impl Into<String>) -> &mut Record {
        let session_id = self.current.as_ref().map(|current| current.cursor.session_id.as_str());
        self.effects.records.push_mut(self.env.record(self.key, deed, cause, reason, session_id))
    }

    /// The journal forgets the notices that it has. Those still in `notices` at the close are queued anew.
    fn clear_journals_notices(&mut self) {
        if std::mem::take(&mut self.queued_before) > 0 {
            self.effects.cleared_notices.push(self.key.to_owned());
        }
    }

    fn take_notices(&mut self) -> Vec<Notice> {
        self.clear_journals_notices();
        std::mem::take(&mut self.notices)
    }

    fn drop_notices_for_reset(&mut self) {
        let dropped = self.take_notices().len();
        if dropped > 0 {
            self.record(Deed::Notice, "dropped", format!("{} dropped by a reset", count(dropped, "queued notice")));
        }
    }

    fn queue_notice(&mut self, event: SystemEvent, notice: Notice) -> Applied {
        match &mut self.current {
            None if self.has_no_room => {
                let limit = notices::MAX_SESSIONS;
                return Applied::Refused(format!(
                    "its session does not exist, and {limit} others have notices waiting; check the key, or send a message first"
                ));
            }
            // An `updatedAt` of 0 asks for a reset, which a system event must not cancel.
            Some(current) if current.session.facts.updated_at != Some(0) => current.touch(notice.at),
            _ => {}
        }
        let Queued::Added { dropped } = notices::enqueue(&mut self.notices, notice) else {
            self.record(Deed::Notice, "repeat", format!("a system event ({event}) that repeats the last one queued"));
            return Applied::Done;
        };
        self.record(Deed::Notice, event.word(), format!("a system event ({event}), queued for the next message"));
        if dropped > 0 {
            self.clear_journals_notices();
            let (oldest, limit) = (count(dropped, "older notice"), notices::MAX_QUEUED);
            self.record(Deed::Notice, "dropped", format!("{oldest} dropped, as a session keeps its latest {limit}"));
        }
        Applied::Done
    }

    /// A wait, if `tie` finds that a change to the session is one for the gateway.
    fn wait_for_gateway(&mut self, change: &str, tie: fn(&Session) -> Option<Tie>) -> Result<Option<Applied>> {
        let Some(current) = &mut self.current else { return Ok(None) };
        self.env.site.ties()?.mark(&mut current.session);
        let Some(tie) = tie(&current.session) else { return Ok(None) };
        Ok(Some(Applied::Busy(format!("only the gateway can {change} it, as {}; start the gateway", tie.describe()))))
    }

    fn take(&mut self, parcel: &'a Parcel) -> Result<Applied> {
        let (message, at) = (&parcel.message, parcel.at);
        if let Some(current) = &self.current {
            if current.session.cold {
                return Ok(Applied::Busy("its transcript is in the gateway's cold storage; start the gateway".into()));
            }
            // The journal normally knows. This keeps a lost journal from doubling a message.
            let may_hold = message.id.is_some() && current.cursor.next_seq > 1;
            if may_hold && self.writer.has_message(&current.cursor.session_id, &parcel.idempotency_key())? {
                return Ok(Applied::Already);
            }
        }
        if let Source::System { event } = message.source {
            return Ok(self.queue_notice(event, Notice { at, text: message.text.clone() }));
        }
        let (key, chat, now) = (self.key, message.chat(), self.env.now());
        let counts_as = if chat.is_some() || key::automation(key).is_some() { Use::Interaction } else { Use::Activity };
        let is_late = self.current.as_ref().is_some_and(|current| arrival::is_late(&current.session, at, now));
        let (renewal, text) = match (&parcel.command, chat) {
            (Some(Command::Dock { channel }), Some(chat)) => return Ok(self.dock(chat, channel, at)),
            (Some(Command::Reset { .. }), _)
                if self.current.as_ref().is_some_and(|current| current.session.facts.model_locked) =>
            {
                return Ok(Applied::Refused("the session's model is locked, so it cannot be reset".into()));
            }
            (Some(Command::Reset { prompt, .. }), _) => (Some(Renewal::Asked), prompt.as_str()),
            _ if counts_as == Use::Interaction => (self.renewal_if_stale(chat, at), message.text.as_str()),
            _ => (None, message.text.as_str()),
        };
        let is_archived = self.current.as_ref().is_some_and(|current| current.session.facts.is_archived());
        if is_archived && let Some(wait) = self.wait_for_gateway("revive", Session::needs_gateway)? {
            return Ok(wait);
        }
        if matches!(renewal, Some(Renewal::Asked | Renewal::Stale(_)))
            && let Some(wait) = self.wait_for_gateway("reset", Session::reset_needs_gateway)?
        {
            return Ok(wait);
        }
        if is_archived {
            self.record(Deed::Revive, "spool", "a message arrived for it");
        }
        if let Some(renewal) = renewal {
            self.renew(renewal, at)?;
        }
        let notices = if text.is_empty() { Vec::new() } else { self.take_notices() };
        let current = self.current.get_or_insert_with(|| Current::begin(key, first_entry(&message.source, at), true));
        if current.session.facts.archived_at.take().is_some() {
            current.entry.unarchive();
        }
        if let Some(Command::Reset { model: Some(model), .. }) = &parcel.command {
            current.entry.choose_model(&model.provider, &model.name);
        }
        arrival::note_message(&mut current.session, at, counts_as);
        current.changed = true;
        match chat.and_then(Address::of_chat) {
            Some(address) if is_late && current.has_route() => current.add_participant(address),
            Some(address) => current.route_to(address),
            None => {}
        }
        current.events.extend((!notices.is_empty()).then_some(Event::Notices(notices, at)));
        current.events.extend((!text.is_empty()).then_some(Event::Message(parcel, text)));
        Ok(Applied::Done)
    }

    fn dock(&mut self, chat: &Chat, channel: &str, at: Millis) -> Applied {
        match (commands::dock(&self.env.site.settings, chat, channel), &mut self.current) {
            (Err(reason), _) => Applied::Refused(reason),
            (Ok(None), _) => Applied::Done,
            (Ok(Some(_)), None) => {
                Applied::Refused("cannot dock: the session does not exist yet; send a message first".into())
            }
            (Ok(Some(address)), Some(current)) => {
                current.route_to(address);
                current.touch(at);
                self.record(Deed::Dock, "spool", format!("the sender moved the replies to {channel}"));
                Applied::Done
            }
        }
    }

    fn renewal_if_stale(&self, chat: Option<&Chat>, at: Millis) -> Option<Renewal> {
        let (settings, now) = (&self.env.site.settings, self.env.now());
        let current = self.current.as_ref().filter(|current| !current.session.is_running(now))?;
        let reason =
            reset::on_arrival(&current.session, chat.map(Venue::of_chat).unwrap_or_default(), settings, at, now)?;
        let is_empty = current.cursor.next_seq <= 1 && current.events.is_empty();
        let follows_reset = !current.session.facts.other_windows.is_empty();
        Some(if is_empty && follows_reset { Renewal::StillEmpty } else { Renewal::Stale(reason) })
    }

    fn renew(&mut self, renewal: Renewal, written_at: Millis) -> Result<()> {
        self.drop_notices_for_reset();
        let Some(current) = &mut self.current else { return Ok(()) };
        let start = arrival::next_start(&current.session, written_at, self.env.now());
        match renewal {
            Renewal::Asked => self.rotate("manual", "the sender asked for a new session".into(), start),
            Renewal::Stale(reason) => {
                self.rotate(reason.word(), format!("it was stale ({reason}) when a message arrived"), start)
            }
            Renewal::StillEmpty => {
                current.session.facts.started_at = Some(start);
                Ok(())
            }
        }
    }

    fn rotate(&mut self, cause: &str, reason: String, start: Millis) -> Result<()> {
        self.flush()?;
        let Some(old) = &self.current else { return Ok(()) };
        let entry = old.entry.clone();
        let mut next = Current::begin(self.key, entry.rotated(self.key, &new_id(), &new_id(), start), false);
        arrival::carry_times(&old.session, &mut next.session);
        self.record(Deed::Reset, cause, reason).undo = Some(Undo { entry, archives: Vec::new() });
        self.current = Some(next);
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
            events::append(writer, &mut current.cursor, &event)?;
        }
        if current.cursor.next_seq > first_seq {
            writer.close_transcript(&current.cursor, now)?;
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
