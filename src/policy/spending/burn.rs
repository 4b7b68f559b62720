//! A fast burn: one turn that loops, or spend far above a session's habit with no person writing.

use std::ops::Range;

use super::long_turn::OpenTurn;
use super::{Account, Lately, Ledger, Pattern, Row, total};
use crate::model::call::Trigger;
use crate::model::spend::Spend;
use crate::model::time::{DAY, HOUR};
use crate::model::{SessionKey, Span, Timestamp};

/// A burn is looked for within this span, so one in the night is still a finding in the morning.
pub const SPAN_OF_BURN: Span = DAY;
/// The days before that make the habit. With seven, a weekly job has one.
const DAYS_OF_HABIT: i64 = 7;
pub const SPAN_OF_HABIT: Span = Span::days(DAYS_OF_HABIT + 1);
const TIMES_THE_HABIT: u64 = 4;
const MILLION: u64 = 1_000_000;

/// Spend within a span that is a burn, if it is also far above the habit for such a span.
struct Limit {
    within: Span,
    turns: Turns,
    tokens: u64,
    habit: Habit,
}

#[derive(Clone, Copy, PartialEq)]
enum Turns {
    /// Heartbeats and cron turns. Sub-agents that a person asked for report in many quick turns too.
    Scheduled(u32),
    Unattended(u32),
    /// One large turn may carry on a person's work, so what people spend is part of its habit.
    Any,
}

#[derive(Clone, Copy, PartialEq)]
enum Habit {
    /// With none, the limit does not hold.
    Needed,
    /// One of fewer days counts as none.
    IfOfDays(usize),
}

/// The default heartbeat makes 48 turns a day, which in a full window of 200,000 tokens is 10 million. One a minute
/// passes the first limit within a quarter of an hour.
const LIMITS: [Limit; 6] = [
    Limit {
        within: Span::minutes(15),
        turns: Turns::Scheduled(12),
        tokens: 3 * MILLION / 2,
        habit: Habit::IfOfDays(1),
    },
    Limit { within: HOUR, turns: Turns::Unattended(30), tokens: 4 * MILLION, habit: Habit::IfOfDays(1) },
    Limit { within: HOUR, turns: Turns::Any, tokens: 10 * MILLION, habit: Habit::Needed },
    Limit { within: DAY, turns: Turns::Unattended(100), tokens: 25 * MILLION, habit: Habit::IfOfDays(1) },
    Limit { within: DAY, turns: Turns::Any, tokens: 50 * MILLION, habit: Habit::IfOfDays(1) },
    // A burn that began yesterday is not its own habit.
    Limit { within: DAY, turns: Turns::Unattended(200), tokens: 100 * MILLION, habit: Habit::IfOfDays(4) },
];

#[derive(Clone, Debug)]
pub struct Burn {
    /// For a cron job's runs, the job's.
    pub key: SessionKey,
    /// The key of that job's last run.
    pub run: Option<SessionKey>,
    pub pattern: Pattern,
    /// What started most of it.
    pub trigger: Trigger,
    /// The id of the cron job, if that was one.
    pub job: Option<String>,
    pub spend: Spend,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    /// A later turn has begun.
    pub is_over: bool,
    /// When a person last had a turn here or stopped one, before it.
    pub attended_at: Option<Timestamp>,
}

impl Ledger {
    /// It must reach back by [`SPAN_OF_HABIT`].
    pub fn burns(&self, now: Timestamp) -> Vec<Burn> {
        let known = self.accounts.iter().filter(|(key, _)| !key.is_empty());
        known.filter_map(|(key, account)| account.burn(key, now)).collect()
    }

    /// False if no habit could make a burn of anything. For this it need only reach back by [`SPAN_OF_BURN`].
    pub fn may_have_burns(&self, now: Timestamp) -> bool {
        self.accounts.values().any(|account| {
            let Some(lately) = &account.lately else { return false };
            let rows = account.unattended(lately, now);
            account.looping(lately, now).is_some() || LIMITS.iter().any(|limit| limit.peak_over(rows).is_some())
        })
    }
}

impl Account {
    fn burn(&self, key: &SessionKey, now: Timestamp) -> Option<Burn> {
        let lately = self.lately.as_ref()?;
        let burn = |pattern, trigger, spend, (first_at, last_at), is_over| Burn {
            key: key.clone(),
            run: lately.run.clone(),
            job: lately.job.clone().filter(|_| trigger == Trigger::Cron),
            attended_at: self.attended_at(lately, first_at),
            pattern,
            trigger,
            spend,
            first_at,
            last_at,
            is_over,
        };
        let looped = self.looping(lately, now).map(|(turn, pattern)| {
            burn(pattern, turn.trigger, turn.spend, (turn.first_at, turn.last_at), turn.id != lately.turn.id)
        });
        // A loop that has ended must not hide what was spent after it.
        let (rows, loop_end) = (self.unattended(lately, now), looped.as_ref().map(|it| it.last_at));
        let rows = &rows[rows.partition_point(|row| Some(row.first_at) <= loop_end)..];
        let above_habit = || {
            let is_passed =
                |limit: &&Limit| limit.peak_over(rows).is_some_and(|peak| self.is_above_habit(limit, peak, now));
            let (last_at, rows) = (rows.last()?.last_at, LIMITS.iter().find(is_passed)?.burst_in(rows)?);
            let tokens_of = |trigger: &Trigger| total(rows.iter().filter(|row| row.trigger == *trigger)).tokens;
            let trigger = [Trigger::Heartbeat, Trigger::Cron, Trigger::Other].into_iter().max_by_key(tokens_of)?;
            let (turns, usual) = (rows.iter().map(|row| row.turns).sum(), median(&self.earlier_peaks(DAY, false, now)));
            let pattern = Pattern::AboveHabit { turns, until: rows.last()?.last_at, usual };
            Some(burn(pattern, trigger, total(rows), (rows.first()?.first_at, last_at), false))
        };
        above_habit().or(looped)
    }

    /// The last time before `end`.
    fn attended_at(&self, lately: &Lately, end: Timestamp) -> Option<Timestamp> {
        let written = self.rows.iter().rfind(|row| row.trigger == Trigger::Person && row.last_at < end);
        written.map(|row| row.last_at).max(lately.stopped_at.filter(|at| *at < end))
    }

    /// The last turn that looped, unless someone has stopped it or written since.
    fn looping<'a>(&self, lately: &'a Lately, now: Timestamp) -> Option<(&'a OpenTurn, Pattern)> {
        let mut turns = [&lately.turn].into_iter().chain(lately.earlier_loop.as_deref());
        let (turn, pattern) = turns.find_map(|turn| Some((turn, turn.pattern()?)))?;
        let has_written = self.rows.iter().any(|row| row.trigger == Trigger::Person && row.last_at > turn.last_at);
        let is_seen_to = has_written || lately.stopped_at >= Some(turn.last_at);
        (!is_seen_to && now - turn.last_at <= SPAN_OF_BURN).then_some((turn, pattern))
    }

    /// The rows of the last day that came after anyone's presence.
    fn unattended(&self, lately: &Lately, now: Timestamp) -> &[Row] {
        let rows = self.rows_since(now - SPAN_OF_BURN);
        let is_attended = |row: &Row| row.trigger == Trigger::Person || Some(row.first_at) <= lately.stopped_at;
        &rows[rows.iter().rposition(is_attended).map_or(0, |position| position + 1)..]
    }

    fn is_above_habit(&self, limit: &Limit, tokens: u64, now: Timestamp) -> bool {
        let days = self.earlier_peaks(limit.within, limit.turns == Turns::Any, now);
        let Some(usual) = median(&days) else { return limit.habit != Habit::Needed };
        if let Habit::IfOfDays(needed) = limit.habit
            && days.iter().filter(|peak| **peak > 0).count() < needed
        {
            return true;
        }
        let a_week_ago = days.last().copied().unwrap_or(0);
        tokens / TIMES_THE_HABIT >= usual.max(a_week_ago)
    }

    /// For each earlier day, the latest first: the most tokens within a span.
    fn earlier_peaks(&self, within: Span, with_people: bool, now: Timestamp) -> Vec<u64> {
        let peak_of = |days_ago: i64| {
            let end = now - DAY * days_ago;
            let of_day = self.rows_since(end - DAY).iter().take_while(|row| row.first_at < end);
            let rows: Vec<_> = of_day.filter(|row| with_people || row.trigger != Trigger::Person).copied().collect();
            windows(&rows, within).map(|window| total(&rows[window]).tokens).max().unwrap_or(0)
        };
        (1..=DAYS_OF_HABIT).map(peak_of).collect()
    }
}

impl Limit {
    /// The most tokens within its span, among the stretches that pass it.
    fn peak_over(&self, rows: &[Row]) -> Option<u64> {
        if total(rows).tokens < self.tokens {
            return None;
        }
        self.stretches_over(rows).map(|(_, tokens)| tokens).max()
    }

    /// The rows around that peak, for as long as they go on passing it.
    fn burst_in<'a>(&self, rows: &'a [Row]) -> Option<&'a [Row]> {
        let mut bursts: Vec<(Range<usize>, u64)> = Vec::new();
        for (stretch, tokens) in self.stretches_over(rows) {
            match bursts.last_mut().filter(|(burst, _)| stretch.start < burst.end) {
                Some((burst, peak)) => (burst.end, *peak) = (stretch.end, tokens.max(*peak)),
                None => bursts.push((stretch, tokens)),
            }
        }
        bursts.into_iter().max_by_key(|(_, peak)| *peak).map(|(burst, _)| &rows[burst])
    }

    /// Oldest first, each with its tokens.
    fn stretches_over(&self, rows: &[Row]) -> impl Iterator<Item = (Range<usize>, u64)> {
        windows(rows, self.within).filter_map(move |window| {
            let stretch = &rows[window.clone()];
            let tokens = total(stretch).tokens;
            (tokens >= self.tokens && self.has_turns(stretch)).then_some((window, tokens))
        })
    }

    fn has_turns(&self, rows: &[Row]) -> bool {
        let (least, counts_others) = match self.turns {
            Turns::Scheduled(least) => (least, false),
            Turns::Unattended(least) => (least, true),
            Turns::Any => return true,
        };
        let counted = rows.iter().filter(|row| counts_others || row.trigger != Trigger::Other);
        counted.map(|row| row.turns).sum::<u32>() >= least
    }
}

/// For each row, the longest stretch within the span that ends with it.
fn windows(rows: &[Row], within: Span) -> impl Iterator<Item = Range<usize>> {
    (0..rows.len()).map(move |last| {
        let first = rows[..last].partition_point(|row| rows[last].first_at - row.first_at >= within);
        first..last + 1
    })
}

/// Of the days with any spend. Of two in the middle it is the lower, so that one bad day is no habit.
fn median(days: &[u64]) -> Option<u64> {
    let mut spent: Vec<_> = days.iter().copied().filter(|tokens| *tokens > 0).collect();
    spent.sort_unstable();
    spent.get(spent.len().checked_sub(1)? / 2).copied()
}
