//! What each of an agent's sessions has spent lately, and whether that is a fast burn.

mod burn;
mod long_turn;

use std::collections::HashMap;

pub use burn::{Burn, SPAN_OF_BURN, SPAN_OF_HABIT};
use long_turn::OpenTurn;

use crate::model::call::{Call, Trigger};
use crate::model::spend::Spend;
use crate::model::time::is_far_ahead;
use crate::model::{SessionKey, Span, Timestamp, key};

/// Every zone's midnight is on such a boundary.
const ROW_SPANS: Span = Span::minutes(5);

/// What makes spend a fast burn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// One turn, whose steps fail or repeat.
    Repeats,
    /// One turn, of far more calls or tokens than any work takes.
    Endless,
    /// `usual` is the tokens of an earlier day's unattended turns, if there were any. Ordinary turns may have followed
    /// since `until`.
    AboveHabit { turns: u32, until: Timestamp, usual: Option<u64> },
}

/// One agent's. It holds no text of any message.
#[derive(Default)]
pub struct Ledger {
    accounts: HashMap<SessionKey, Account>,
}

/// One session's, or one cron job's with all its runs.
#[derive(Default)]
pub struct Account {
    /// Oldest first.
    rows: Vec<Row>,
    /// The turn of the call that was added last.
    turn_id: u64,
    /// `None` after a day with no call.
    lately: Option<Box<Lately>>,
}

/// Calls in a row that the same kind of thing started, within one `ROW_SPANS`.
#[derive(Clone, Copy)]
struct Row {
    first_at: Timestamp,
    last_at: Timestamp,
    trigger: Trigger,
    /// Those whose first call is here.
    turns: u32,
    spend: Spend,
}

#[derive(Default)]
struct Lately {
    turn: OpenTurn,
    /// The last turn before that one which looped.
    earlier_loop: Option<Box<OpenTurn>>,
    /// When someone last stopped a long turn.
    stopped_at: Option<Timestamp>,
    /// The id of the last cron job that ran here.
    job: Option<String>,
    /// The key of that job's last run, if it has one of its own.
    run: Option<SessionKey>,
}

/// A cron job's runs share its account.
fn account_of(key: &SessionKey) -> SessionKey {
    SessionKey::new(key::without_run(key))
}

impl Ledger {
    /// For a call that has not been counted before. `json` is its event.
    pub fn add_call(&mut self, key: &SessionKey, call: &Call, json: &str, now: Timestamp) {
        if is_far_ahead(call.at, now) {
            return;
        }
        let account_key = account_of(key);
        let is_run = account_key != *key;
        let account = self.accounts.entry(account_key).or_default();
        let turns = (std::mem::replace(&mut account.turn_id, call.turn_id) != call.turn_id).into();
        let (at, trigger) = (call.at, call.turn.trigger);
        account.add(Row { first_at: at, last_at: at, trigger, turns, spend: call.spend });
        if now - at > SPAN_OF_BURN {
            return;
        }
        let lately = account.lately.get_or_insert_default();
        let begins_turn = lately.turn.id != Some(call.turn_id);
        // An older transcript can be read after a newer one.
        if !begins_turn || call.at >= lately.turn.last_at {
            if begins_turn {
                let ended = std::mem::replace(&mut lately.turn, OpenTurn::new(call));
                lately.earlier_loop = ended.pattern().map(|_| Box::new(ended)).or(lately.earlier_loop.take());
                lately.job = call.turn.job.as_ref().map(|job| job.id.clone()).or(lately.job.take());
                lately.run = is_run.then(|| key.clone());
            }
            lately.turn.add_call(call, json);
            lately.heed_stop(json);
        }
    }

    /// For an event that is no call.
    pub fn add_event(&mut self, key: &SessionKey, json: &str) {
        if let Some(lately) = self.accounts.get_mut(&account_of(key)).and_then(|account| account.lately.as_mut()) {
            lately.turn.add_output(json);
            lately.heed_stop(json);
        }
    }

    /// Only the sessions that have spent something. It is exact if `since` is on a boundary of five minutes.
    pub fn spent_since(&self, since: Timestamp) -> impl Iterator<Item = (&SessionKey, Spend)> {
        let spent = self.accounts.iter().map(move |(key, account)| (key, total(account.rows_since(since))));
        spent.filter(|(_, spend)| !spend.is_empty())
    }

    /// Each session's spend since then, in parts that each lie within one day.
    pub fn parts_since(&self, since: Timestamp) -> impl Iterator<Item = (&SessionKey, Timestamp, Spend)> {
        self.accounts.iter().flat_map(move |(key, account)| {
            account.rows_since(since).iter().map(move |row| (key, row.first_at, row.spend))
        })
    }

    /// For a move.
    pub fn take(&mut self, key: &SessionKey) -> Option<Account> {
        self.accounts.remove(key)
    }

    pub fn put(&mut self, key: &SessionKey, moved: Account) {
        let account = self.accounts.entry(account_of(key)).or_default();
        moved.rows.into_iter().for_each(|row| account.add(row));
        account.lately = account.lately.take().or(moved.lately);
    }

    pub fn forget_before(&mut self, since: Timestamp, now: Timestamp) {
        self.accounts.retain(|_, account| {
            account.rows.retain(|row| row.last_at >= since);
            account.rows.shrink_to_fit();
            account.lately.take_if(|lately| now - lately.turn.last_at > SPAN_OF_BURN);
            !account.rows.is_empty()
        });
        self.accounts.shrink_to_fit();
    }
}

impl Account {
    fn add(&mut self, row: Row) {
        let period = |row: &Row| row.first_at.millis().div_euclid(ROW_SPANS.millis());
        // Many sessions never have a second row.
        self.rows.reserve_exact(usize::from(self.rows.is_empty()));
        let position = self.rows.partition_point(|earlier| earlier.first_at <= row.first_at);
        match self.rows[..position].last_mut() {
            Some(last) if last.trigger == row.trigger && period(last) == period(&row) => {
                last.last_at = last.last_at.max(row.last_at);
                last.turns = last.turns.saturating_add(row.turns);
                last.spend += row.spend;
            }
            _ => self.rows.insert(position, row),
        }
    }

    fn rows_since(&self, since: Timestamp) -> &[Row] {
        &self.rows[self.rows.partition_point(|row| row.first_at < since)..]
    }
}

impl Lately {
    fn heed_stop(&mut self, json: &str) {
        if self.turn.is_stopped_by(json) {
            self.stopped_at = Some(self.turn.last_at);
        }
    }
}

fn total<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Spend {
    let mut spend = Spend::default();
    rows.into_iter().for_each(|row| spend += row.spend);
    spend
}
