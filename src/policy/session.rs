//! A session as policy sees it: its entry's facts, and what the stores and the journal add to them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Facts;
use super::channels::{self, Naming, WEBCHAT};
use super::ties::Tie;
use crate::model::key::{self, Kind};
use crate::model::time::{self, DAY};
use crate::model::{SessionKey, Span, Timestamp};

/// A crash can leave `status: "running"` behind. Just after one the gateway may resume the turn, so the mark is
/// believed until the session has shown no activity for this long. A gateway that runs is asked about real runs.
pub const RUNNING_MARK_LASTS: Span = DAY;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub key: SessionKey,
    pub facts: Facts,
    /// The time in the transcript's header. Read only where the entry has no start of its own.
    pub header_time: Option<Timestamp>,
    pub pending_input: bool,
    /// A child is marked as running.
    pub running_child: bool,
    /// The latest activity of such a child.
    pub child_active_at: Timestamp,
    /// The gateway has moved a transcript of it to cold storage, so only the gateway can delete it.
    pub cold: bool,
    /// What the gateway's shared database holds for it.
    pub shared_ties: Vec<Tie>,
    /// When the gateway's timer for this sub-agent runs out, and the gateway deletes it.
    pub timer_ends_at: Option<Timestamp>,
    pub noted: Option<NotedActivity>,
    /// Set if a stored time lies too far in the future to be believed.
    pub wrong_time: Option<WrongTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RealActivity {
    pub updated_at: Timestamp,
    pub active_at: Timestamp,
}

/// What the journal noted when the worker last reset or restored the session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NotedActivity {
    /// The `updatedAt` that the change left.
    pub stamp: Timestamp,
    pub real: RealActivity,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WrongTime {
    /// The latest time that is believed.
    pub limit: Timestamp,
    /// When the worker first saw it. The true time was no later, so this stands in for it.
    pub first_seen: Timestamp,
}

/// By parent, the latest activity of its children that are marked as running.
#[derive(Default)]
pub struct RunningChildren(HashMap<SessionKey, Timestamp>);

impl RunningChildren {
    pub fn add(&mut self, child: &Session) {
        let facts = &child.facts;
        for parent in [&facts.spawned_by, &facts.parent_key].into_iter().flatten().filter(|_| facts.running) {
            let latest = self.0.entry(parent.clone()).or_default();
            *latest = child.active_at().max(*latest);
        }
    }

    /// Sets `running_child` and `child_active_at`.
    pub fn mark_parent(&self, session: &mut Session) {
        let latest = self.0.get(&session.key);
        session.running_child = latest.is_some();
        session.child_active_at = latest.copied().unwrap_or(Timestamp::EPOCH);
    }
}

impl Session {
    pub fn new(key: SessionKey, facts: Facts) -> Self {
        Self { key, facts, ..Self::default() }
    }

    /// Sets `running_child` and `child_active_at` across one store's sessions.
    pub fn mark_parents_of_running(sessions: &mut [Self]) {
        let mut running = RunningChildren::default();
        sessions.iter().for_each(|session| running.add(session));
        sessions.iter_mut().for_each(|session| running.mark_parent(session));
    }

    pub fn is_running(&self, now: Timestamp) -> bool {
        self.facts.running && now - self.active_at() <= RUNNING_MARK_LASTS
    }

    pub fn has_running_child(&self, now: Timestamp) -> bool {
        self.running_child && now - self.child_active_at <= RUNNING_MARK_LASTS
    }

    /// When its own or a child's mark of running will next cease to be believed.
    pub fn next_mark_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        let own = self.is_running(now).then(|| self.active_at());
        let childs = self.has_running_child(now).then_some(self.child_active_at);
        own.into_iter().chain(childs).min().map(|active_at| (active_at + RUNNING_MARK_LASTS).just_after())
    }

    pub fn stored_times(&self) -> impl Iterator<Item = Timestamp> {
        let facts = &self.facts;
        [facts.updated_at, facts.last_interaction_at, facts.last_activity_at, facts.started_at].into_iter().flatten()
    }

    /// The latest stored time, if it is too far in the future to be believed.
    pub fn far_future_time(&self, now: Timestamp) -> Option<Timestamp> {
        let noted = self.noted.map(|noted| noted.real.updated_at.max(noted.real.active_at));
        self.stored_times().chain(noted).max().filter(|latest| time::is_far_ahead(*latest, now))
    }

    pub fn believed(&self, stored: Timestamp) -> Timestamp {
        match self.wrong_time {
            Some(wrong) if stored > wrong.limit => wrong.first_seen,
            _ => stored,
        }
    }

    /// The times from before our own change, if nothing has happened since.
    fn before_our_change(&self) -> Option<RealActivity> {
        let noted = self.noted?;
        let is_last = self.facts.updated_at == Some(noted.stamp) && self.facts.last_interaction_at < Some(noted.stamp);
        is_last.then_some(noted.real)
    }

    /// What `pruneAfter` goes by. A reset does not make a session younger, and 0 marks a pending reset, not an age.
    pub fn updated_at(&self) -> Option<Timestamp> {
        match (self.before_our_change(), self.facts.updated_at) {
            (Some(real), _) => Some(self.believed(real.updated_at)),
            (None, Some(Timestamp::EPOCH)) => Some(self.active_at()).filter(|at| *at > Timestamp::EPOCH),
            (None, updated_at) => updated_at.map(|at| self.believed(at)),
        }
    }

    /// The latest sign of life, which orders sessions for the cap.
    pub fn active_at(&self) -> Timestamp {
        match self.before_our_change() {
            Some(real) => self.believed(real.active_at),
            None => self.stored_times().map(|at| self.believed(at)).fold(Timestamp::EPOCH, Timestamp::max),
        }
    }

    /// What a rule's `olderThan` goes by. A heartbeat moves only `updatedAt`, so in a conversation that counts
    /// only where the entry is too old to have a better time.
    pub fn used_at(&self) -> Timestamp {
        let facts = &self.facts;
        let uses = [facts.last_interaction_at, facts.last_activity_at, self.noted.map(|noted| noted.real.active_at)];
        if uses == [None; 3] || key::automation(&self.key).is_some() {
            // A move notes there the age of the conversations that it brought.
            return self
                .active_at()
                .max(self.noted.map_or(Timestamp::EPOCH, |noted| self.believed(noted.real.active_at)));
        }
        let our_reset = self.noted.map(|noted| noted.stamp);
        let anothers_start = facts.started_at.filter(|start| Some(*start) > our_reset);
        uses.into_iter()
            .flatten()
            .chain(anothers_start)
            .map(|at| self.believed(at))
            .fold(Timestamp::EPOCH, Timestamp::max)
    }

    /// What to note before a reset.
    pub fn real_activity(&self) -> RealActivity {
        RealActivity { updated_at: self.updated_at().unwrap_or_else(|| self.active_at()), active_at: self.used_at() }
    }

    /// Why only the gateway can archive, revive or delete it.
    pub fn needs_gateway(&self) -> Option<Tie> {
        self.reset_needs_gateway().or(self.facts.has_worktree.then_some(Tie::Worktree))
    }

    /// Why only the gateway can reset it. A reset leaves a worktree as it is.
    pub fn reset_needs_gateway(&self) -> Option<Tie> {
        let in_entry = [
            (self.facts.has_undelivered_reply, Tie::UndeliveredReply),
            (self.facts.has_tombstone, Tie::Tombstone),
            (self.facts.has_acp_agent, Tie::ExternalAgent),
        ];
        let in_entry = in_entry.into_iter().filter(|(applies, _)| *applies).map(|(_, tie)| tie);
        self.shared_ties.iter().copied().chain(in_entry).chain(self.pause()).min()
    }

    /// Why the gateway refuses to reset it, as it refuses every turn. A new entry would lift that.
    pub fn pause(&self) -> Option<Tie> {
        let review = self.facts.awaits_review.then_some(Tie::ProviderReview);
        review.or(self.facts.initialising.then_some(Tie::Initialising))
    }

    /// An ACP agent holds the conversation. Only the gateway's own reset reaches it.
    pub fn has_external_agent(&self) -> bool {
        self.facts.has_acp_agent || self.shared_ties.contains(&Tie::ExternalAgent)
    }

    pub fn kind(&self) -> Kind {
        let (key, facts) = (self.key.as_str(), &self.facts);
        key::automation(key).unwrap_or_else(|| {
            if key::is_main(key) {
                Kind::Direct
            } else if self.is_thread() || key::is_telegram_topic(key, &["direct", "dm"]) {
                Kind::Thread
            } else if key::is_room(key) || facts.in_room() {
                Kind::Group
            } else if key::direct(key).is_some() {
                Kind::Direct
            } else {
                Kind::Other
            }
        })
    }

    /// A Discord thread's key looks like a room's, so there the stored route tells.
    pub fn is_thread(&self) -> bool {
        key::has_thread(&self.key)
            || key::is_telegram_topic(&self.key, &["group"])
            || self.facts.chat_type.as_deref() == Some("thread")
            || (self.facts.routed_to_thread && self.has_key_of_room_or_thread())
    }

    pub fn has_key_of_room_or_thread(&self) -> bool {
        key::is_room(&self.key)
            && key::channel(&self.key).is_some_and(|name| channels::named(name).naming == Naming::ThreadsAreRooms)
    }

    pub fn channel(&self) -> Option<&str> {
        let in_webchat = self.facts.last_in_webchat && key::automation(&self.key).is_none();
        key::channel(&self.key).or(self.facts.channel.as_deref()).or(in_webchat.then_some(WEBCHAT))
    }
}
