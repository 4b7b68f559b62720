//! How soon another message may follow. What has to wait is not dropped: it goes into that message.

use super::{Edit, Marks};
use crate::model::{Span, Timestamp};

const SENT: &str = "sent:";
const FAILED: &str = "failed";
const COUNTED_OVER: Span = Span::hours(6);
/// By the number of messages within `COUNTED_OVER`. A fault and its end come at once, and lasting trouble once an hour.
const PAUSES: [Span; 7] = [
    Span::seconds(20),
    Span::seconds(40),
    Span::minutes(2),
    Span::minutes(10),
    Span::minutes(30),
    Span::minutes(45),
    Span::hours(1),
];
const LONGEST_IF_URGENT: Span = Span::minutes(2);

/// A time in the future is from a clock that was wrong, and holds nothing up.
fn counts(sent_at: Timestamp, now: Timestamp) -> bool {
    (Span::ZERO..COUNTED_OVER).contains(&(now - sent_at))
}

pub(super) fn last_sent_at(marks: &Marks) -> Option<Timestamp> {
    marks.under(SENT).map(|(_, at)| at).max()
}

pub(super) fn allows(marks: &Marks, is_urgent: bool, now: Timestamp) -> bool {
    let times: Vec<_> = marks.under(SENT).map(|(_, at)| at).filter(|at| counts(*at, now)).collect();
    times.iter().max().is_none_or(|last| {
        let waited = now - *last;
        waited >= PAUSES[times.len().min(PAUSES.len()) - 1] || (is_urgent && waited >= LONGEST_IF_URGENT)
    })
}

pub(super) fn note_sent(marks: &Marks, now: Timestamp) -> Vec<Edit> {
    let old = marks.under(SENT).filter(|(_, at)| !counts(*at, now)).map(|(name, _)| Edit::clear(name));
    old.chain([Edit::clear(FAILED), Edit::set(&format!("{SENT}{}", now.millis()), now)]).collect()
}

/// When a message last could not be sent, if it still waits.
pub fn failed_at(marks: &Marks) -> Option<Timestamp> {
    marks.get(FAILED)
}

/// `None` says that no message waits any more.
pub fn note_failure(at: Option<Timestamp>) -> Edit {
    Edit { name: FAILED.to_owned(), at }
}
