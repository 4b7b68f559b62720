//! How fast the worker's scheduled changes reach the gateway, for all agents together.
//!
//! Messages and single commands do not come through here, so they never wait behind a backlog.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::model::SessionKey;

/// A change occupies the gateway's one thread. With no pause, 1,000 resets made turns elsewhere 2.4 times as slow.
/// So while turns run, the next change waits this many times as long as the last one took.
const PAUSE_FACTOR: u32 = 3;
/// A change that took longer was waiting, for a hook say, and not occupying the gateway.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How often a thread in a queue looks whether its job must stop.
const LOOK_UP_EVERY: Duration = Duration::from_millis(50);
/// A listing costs the gateway some 50 ms.
const LIST_A_TURN_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pace {
    pub(super) resets_and_archivings: ChangeQueue,
    /// One takes 2026.9 most of a second, and several at once are no faster. So they have a queue of their own.
    pub(super) deletes: ChangeQueue,
    /// When the gateway was last asked whether a session's turn still runs.
    listed_at: Mutex<HashMap<SessionKey, Instant>>,
}

impl Pace {
    /// Whether some thread is making a change, or waiting to.
    pub fn has_backlog(&self) -> bool {
        [&self.resets_and_archivings, &self.deletes].iter().any(|queue| !queue.state.lock().tickets.is_empty())
    }

    /// True at most once in `LIST_A_TURN_EVERY` for each key.
    pub(super) fn may_list_turn(&self, key: &SessionKey) -> bool {
        let mut listed_at = self.listed_at.lock();
        listed_at.retain(|_, at| at.elapsed() < LIST_A_TURN_EVERY);
        if listed_at.contains_key(key) {
            return false;
        }
        listed_at.insert(key.clone(), Instant::now());
        true
    }
}

/// One at a time, in the order of asking. An agent asks anew for each change, so the agents take turns.
#[derive(Default)]
pub(super) struct ChangeQueue {
    state: Mutex<QueueState>,
    moved: Condvar,
}

#[derive(Default)]
struct QueueState {
    /// The first is being served.
    tickets: VecDeque<u64>,
    issued: u64,
    paused_until: Option<Instant>,
}

/// A place in a queue, given up when it is dropped.
pub(super) struct PlaceInQueue<'a> {
    queue: &'a ChangeQueue,
    ticket: u64,
}

impl ChangeQueue {
    /// Waits for the front of the queue. `None` if `must_stop` comes first.
    pub fn wait(&self, must_stop: impl Fn() -> bool) -> Option<PlaceInQueue<'_>> {
        let place = self.join();
        while !must_stop() {
            let mut state = self.state.lock();
            let pause = state.paused_until.map_or(Duration::ZERO, |end| end.saturating_duration_since(Instant::now()));
            let is_first = state.tickets.front() == Some(&place.ticket);
            if is_first && pause.is_zero() {
                return Some(place);
            }
            self.moved.wait_for(&mut state, if is_first { pause.min(LOOK_UP_EVERY) } else { LOOK_UP_EVERY });
        }
        None
    }

    fn join(&self) -> PlaceInQueue<'_> {
        let mut state = self.state.lock();
        state.issued += 1;
        let ticket = state.issued;
        state.tickets.push_back(ticket);
        PlaceInQueue { queue: self, ticket }
    }

    /// For a change that took `span` while turns ran.
    pub fn pause_after(&self, span: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state.paused_until.max(Some(Instant::now() + LONGEST_PAUSE.min(span * PAUSE_FACTOR)));
    }
}

impl Drop for PlaceInQueue<'_> {
    fn drop(&mut self) {
        self.queue.state.lock().tickets.retain(|ticket| *ticket != self.ticket);
        self.queue.moved.notify_all();
    }
}
