//! One session as a batch of messages leaves it, worked out in memory. Its entry is then written once, however many
//! messages there were, or in a dry run not at all.

use indexmap::IndexSet;

use super::decision::{Arrival, Decision, Delivery, Recipient, Renewal, decide};
use super::notices::{self, Notice, NoticeQueue, Queued};
use super::times;
use crate::model::Entry;
use crate::model::{SessionId, SessionKey, Timestamp};
use crate::policy::delivery::Address;
use crate::policy::message::{Source, SystemEvent};
use crate::policy::{Capabilities, Facts, Session, Settings, reset};

/// A session as the batch finds it.
pub struct Stored {
    pub session: Session,
    pub entry: Entry,
    /// Its conversation has a header at most.
    pub is_empty: bool,
}

/// What goes into a transcript.
pub enum Addition<'a> {
    Notices { notices: Vec<Notice>, at: Timestamp },
    Message(Arrival<'a>),
}

/// What the messages did, for the history.
pub enum Effect {
    Created {
        messages: usize,
    },
    Appended {
        messages: usize,
    },
    Revived,
    /// With no `staleness`, the sender asked for it.
    Reset {
        staleness: Option<reset::Reason>,
        ended: Entry,
    },
    Docked {
        channel: String,
    },
    NoticeQueued(SystemEvent),
    NoticeRepeated(SystemEvent),
    NoticesDisplaced(usize),
    NoticesDroppedByReset(usize),
}

pub struct Logged {
    pub effect: Effect,
    /// For a reset, the conversation that ended.
    pub session_id: Option<SessionId>,
}

/// What the batch does to one conversation.
pub struct Conversation<'a> {
    pub session: Session,
    pub entry: Entry,
    /// Those who wrote before the one who has the route. They are linked too, so that the store shows everyone.
    pub earlier_addresses: IndexSet<Address>,
    pub additions: Vec<Addition<'a>>,
    /// The latest message's reply address, which becomes the route.
    address: Option<Address>,
    was_empty: bool,
    /// The key had no session.
    is_first: bool,
    is_changed: bool,
}

impl Conversation<'_> {
    fn of(stored: Stored) -> Self {
        Self {
            session: stored.session,
            entry: stored.entry,
            earlier_addresses: IndexSet::new(),
            additions: Vec::new(),
            address: None,
            was_empty: stored.is_empty,
            is_first: false,
            is_changed: false,
        }
    }

    fn begin(key: &SessionKey, entry: Entry) -> Self {
        Self::of(Stored { session: Session::new(key.clone(), Facts::of(&entry)), entry, is_empty: true })
    }

    pub fn messages(&self) -> usize {
        self.additions.iter().filter(|addition| matches!(addition, Addition::Message(_))).count()
    }

    fn touch(&mut self, at: Timestamp) {
        self.session.facts.updated_at = self.session.facts.updated_at.max(Some(at));
        self.is_changed = true;
    }

    fn route(&self) -> Option<Address> {
        self.address.clone().or_else(|| Address::of_entry(&self.entry))
    }

    fn route_to(&mut self, address: Address) {
        if self.address.as_ref() != Some(&address) {
            self.earlier_addresses.extend(self.address.replace(address));
        }
    }

    /// Records that an address has written, and leaves the route where it is, if there is one.
    fn add_participant(&mut self, address: Address) {
        match self.route() {
            None => self.route_to(address),
            Some(route) if route == address => {}
            Some(_) => drop(self.earlier_addresses.insert(address)),
        }
    }

    /// Brings the entry up to date with what the messages have changed.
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

pub struct Draft<'a> {
    pub key: &'a SessionKey,
    /// The conversations that changed, oldest first. The last is there only after [`Self::finish`].
    pub changed: Vec<Conversation<'a>>,
    pub notices: NoticeQueue,
    pub log: Vec<Logged>,
    current: Option<Conversation<'a>>,
    now: Timestamp,
    new_id: fn() -> String,
}

impl<'a> Draft<'a> {
    pub fn new(
        key: &'a SessionKey,
        mut stored: Option<Stored>,
        notices: NoticeQueue,
        now: Timestamp,
        new_id: fn() -> String,
    ) -> Self {
        if let Some(stored) = &mut stored {
            times::correct_times(&mut stored.session, now);
        }
        Self { key, changed: Vec::new(), notices, log: Vec::new(), current: stored.map(Conversation::of), now, new_id }
    }

    /// The id of the current conversation, if it had events before this batch.
    pub fn stored_conversation(&self) -> Option<&SessionId> {
        let current = self.current.as_ref().filter(|current| !current.was_empty)?;
        Some(&current.session.facts.session_id)
    }

    /// Decides on the next message, and makes its changes.
    pub fn take(&mut self, arrival: Arrival<'a>, settings: &Settings, capabilities: Capabilities) -> Decision<'a> {
        let recipient = self.current.as_ref().map(|current| Recipient {
            session: &current.session,
            is_empty: current.was_empty && current.additions.is_empty(),
        });
        let decision = decide(&arrival, recipient, settings, capabilities, self.now);
        match &decision {
            Decision::Deliver(delivery) => self.deliver(arrival, delivery),
            // A running gateway has a queue of its own.
            Decision::Notice(_) if capabilities.is_live() => {}
            Decision::Notice(_) if self.current.is_none() && self.notices.has_no_room => {
                let limit = notices::MAX_SESSIONS;
                return Decision::Refuse(format!(
                    "its session does not exist, and {limit} others have notices waiting; check the key, or send a message first"
                ));
            }
            Decision::Notice(event) => self.queue_notice(*event, &arrival),
            Decision::Dock(address) => self.dock(address, arrival.written_at),
            Decision::Nothing | Decision::Wait(_) | Decision::Refuse(_) => {}
        }
        decision
    }

    /// Call this after the last message.
    pub fn finish(&mut self) {
        let Some(mut current) = self.current.take().filter(|current| current.is_changed) else { return };
        current.settle_entry();
        let (messages, session_id) = (current.messages(), Some(current.session.facts.session_id.clone()));
        if current.is_first {
            self.log.push(Logged { effect: Effect::Created { messages }, session_id });
        } else if messages > 0 {
            self.log.push(Logged { effect: Effect::Appended { messages }, session_id });
        }
        self.changed.push(current);
    }

    fn note(&mut self, effect: Effect) {
        let session_id = self.current.as_ref().map(|current| current.session.facts.session_id.clone());
        self.log.push(Logged { effect, session_id });
    }

    fn queue_notice(&mut self, event: SystemEvent, arrival: &Arrival) {
        // An `updatedAt` of 0 asks for a reset, which a system event must not cancel.
        if let Some(current) = &mut self.current
            && current.session.facts.updated_at != Some(Timestamp::EPOCH)
        {
            current.touch(arrival.written_at);
        }
        match self.notices.add(Notice { at: arrival.written_at, text: arrival.message.text.clone() }) {
            Queued::Repeat => self.note(Effect::NoticeRepeated(event)),
            Queued::Added { dropped } => {
                self.note(Effect::NoticeQueued(event));
                if dropped > 0 {
                    self.note(Effect::NoticesDisplaced(dropped));
                }
            }
        }
    }

    fn dock(&mut self, address: &Address, at: Timestamp) {
        let Some(current) = &mut self.current else { return };
        current.route_to(address.clone());
        current.touch(at);
        self.note(Effect::Docked { channel: address.channel.clone() });
    }

    fn deliver(&mut self, arrival: Arrival<'a>, delivery: &Delivery) {
        if delivery.revives {
            self.note(Effect::Revived);
        }
        if let Some(renewal) = delivery.renewal {
            self.renew(renewal, delivery.at);
        }
        let current = self.current.get_or_insert_with(|| {
            let entry = first_entry(&arrival.message.source, delivery.at, self.new_id);
            Conversation { is_first: true, ..Conversation::begin(self.key, entry) }
        });
        current.is_changed = true;
        if current.session.facts.archived_at.take().is_some() {
            current.entry.unarchive();
        }
        if let Some(model) = delivery.model {
            current.entry.choose_model(&model.provider, &model.name);
        }
        times::note_message(&mut current.session, delivery.at, delivery.counts_as);
        // A hook's reply address is no reason to move the route of someone's conversation.
        match arrival.message.reply_address().filter(|_| delivery.counts_as == times::Use::Interaction) {
            Some(address) if delivery.is_late => current.add_participant(address),
            Some(address) => current.route_to(address),
            None => {}
        }
        if arrival.text().is_empty() {
            return;
        }
        let notices = self.notices.take();
        if !notices.is_empty() {
            current.additions.push(Addition::Notices { notices, at: delivery.at });
        }
        current.additions.push(Addition::Message(arrival));
    }

    fn renew(&mut self, renewal: Renewal, at: Timestamp) {
        let dropped = self.notices.take().len();
        if dropped > 0 {
            self.note(Effect::NoticesDroppedByReset(dropped));
        }
        let Some(current) = &mut self.current else { return };
        let start = times::next_start(&current.session, at, self.now);
        let staleness = match renewal {
            Renewal::Asked(_) => None,
            Renewal::Stale(reason) => Some(reason),
            Renewal::StillEmpty => {
                current.session.facts.started_at = Some(start);
                return;
            }
        };
        if current.is_changed {
            current.settle_entry();
        }
        let (ended, session_id) = (current.entry.clone(), Some(current.session.facts.session_id.clone()));
        let (next_id, revision) = (SessionId::new((self.new_id)()), (self.new_id)());
        let mut next = Conversation::begin(self.key, ended.rotated(self.key, &next_id, &revision, start));
        times::carry_times(&current.session, &mut next.session);
        self.finish();
        self.log.push(Logged { effect: Effect::Reset { staleness, ended }, session_id });
        self.current = Some(next);
    }
}

fn first_entry(source: &Source, at: Timestamp, new_id: fn() -> String) -> Entry {
    let mut entry = Entry::new(&SessionId::new(new_id()), &new_id(), at);
    let via = match source {
        Source::Chat(_) => "channel",
        Source::Cron { .. } => "cron",
        _ => "run",
    };
    entry.set("createdVia", via);
    entry.set("delivery", serde_json::json!({"kind": "none"}));
    entry
}
