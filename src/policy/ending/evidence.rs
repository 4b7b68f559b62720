//! Which failed turns are a conversation's own, so that a reset would mend them. Only all of a store's sessions
//! together can tell.
//!
//! | The error | Counts |
//! |---|---|
//! | points at the conversation | at once |
//! | is unexplained | once the model has answered another session since, unless one got over that error with no reset |
//! | is either, and other sessions fail alike | only if the model answered another session between two such failures |
//! | is anything else | never |

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{Cause, Ending, FailedTurn};
use crate::model::time::DAY;
use crate::model::{Span, Timestamp};
use crate::policy::Session;

/// Sessions fail alike if they end with the same error of the same model, this close together.
const ALIKE_WITHIN: Span = DAY;
/// How many answered sessions are read further back. It bounds the work in a large store.
const MOST_COMPARED: usize = 10;

/// A model, and the wording of an error.
type Kind<'a> = (Option<&'a str>, u64);

impl FailedTurn {
    fn kind(&self) -> Kind<'_> {
        (self.model.as_deref(), self.wording)
    }

    /// From so many sessions that fail alike, a setting is the likelier cause. `None` if it is never the conversation.
    fn sessions_of_a_setting(&self) -> Option<usize> {
        match self.cause {
            Cause::Conversation => Some(3),
            Cause::Unexplained => Some(2),
            _ => None,
        }
    }
}

/// By model.
#[derive(Default)]
pub struct ReplyTimes(HashMap<Option<String>, Vec<Timestamp>>);

impl ReplyTimes {
    fn add(&mut self, ending: &Ending) {
        for reply in &ending.replies {
            self.0.entry(reply.model.clone()).or_default().push(reply.at);
        }
    }
}

/// All that the evidence needs of the sessions that end with no failure.
#[derive(Default)]
pub struct Answered {
    /// For each model those that [`to_compare`] could choose, in its order.
    latest: HashMap<Option<String>, Vec<(Session, Ending)>>,
    others: ReplyTimes,
}

impl Answered {
    pub fn add(&mut self, session: Session, ending: Ending) {
        let Some(reply) = ending.replies.first() else { return };
        let latest = self.latest.entry(reply.model.clone()).or_default();
        let rank = (Reverse(Some(reply.at)), &session.key);
        let place = latest.partition_point(|(other, its)| (Reverse(its.last_reply_at()), &other.key) < rank);
        latest.insert(place, (session, ending));
        if latest.len() > MOST_COMPARED
            && let Some((_, ending)) = latest.pop()
        {
            self.others.add(&ending);
        }
    }

    /// Those that each model answered last, and the replies of the others.
    pub fn into_parts(self) -> (impl Iterator<Item = (Session, Ending)>, ReplyTimes) {
        (self.latest.into_values().flatten(), self.others)
    }
}

/// Sets `is_shared` on every ending.
pub fn mark_shared(endings: &mut [Ending]) {
    let mut by_kind: HashMap<Kind, Vec<Timestamp>> = HashMap::new();
    for last in endings.iter().filter_map(Ending::last_failure) {
        by_kind.entry(last.kind()).or_default().push(last.at);
    }
    let is_shared = |ending: &Ending| {
        let last = ending.last_failure()?;
        let mut alike = by_kind[&last.kind()].iter().filter(|at| (**at - last.at).abs() <= ALIKE_WITHIN);
        alike.nth(last.sessions_of_a_setting()? - 1).copied()
    };
    let shared: Vec<_> = endings.iter().map(|ending| is_shared(ending).is_some()).collect();
    endings.iter_mut().zip(shared).for_each(|(ending, is_shared)| ending.is_shared = is_shared);
}

/// The sessions whose earlier turns could settle a doubtful failure, by index, and how far back to read each.
pub fn to_compare(endings: &[Ending]) -> Vec<(usize, Timestamp)> {
    let mut doubtful_since: HashMap<Option<&str>, Timestamp> = HashMap::new();
    for ending in endings {
        for turn in ending.failures.iter().filter(|turn| ending.is_shared || turn.cause == Cause::Unexplained) {
            let since = doubtful_since.entry(turn.model.as_deref()).or_insert(turn.at);
            *since = turn.at.min(*since);
        }
    }
    let answered_since = |(index, ending): (usize, &Ending)| {
        let reply = ending.replies.first()?;
        doubtful_since.get(&reply.model.as_deref()).filter(|since| reply.at > **since).map(|since| (index, *since))
    };
    let mut answered: Vec<_> = endings.iter().enumerate().filter_map(answered_since).collect();
    answered.sort_by_key(|(index, _)| Reverse(endings[*index].last_reply_at()));
    answered.truncate(MOST_COMPARED);
    answered
}

/// Sets `own_failures` and `fails_while_others_are_answered`. A session's own replies all lie before its failures, so
/// they need not be told from the others'. `replies` are those of the sessions that have none of `endings`.
pub fn weigh(endings: &mut [Ending], mut replies: ReplyTimes) {
    endings.iter().for_each(|ending| replies.add(ending));
    replies.0.values_mut().for_each(|times| times.sort_unstable());
    let overcome: HashSet<Kind> = endings.iter().flat_map(|ending| &ending.overcome).map(FailedTurn::kind).collect();

    let judge = |ending: &Ending| {
        // The first and the last failure of each kind.
        let mut spans: HashMap<Kind, (Timestamp, Timestamp)> = HashMap::new();
        for turn in &ending.failures {
            spans.entry(turn.kind()).or_insert((turn.at, turn.at)).0 = turn.at;
        }
        let next_reply = |turn: &FailedTurn| {
            let times = replies.0.get(&turn.model)?;
            times.get(times.partition_point(|at| *at <= spans[&turn.kind()].0)).copied()
        };
        let has_reply_between = |turn: &FailedTurn| next_reply(turn).is_some_and(|at| at < spans[&turn.kind()].1);
        let is_own = |turn: &&FailedTurn| match turn.cause {
            Cause::Unexplained if overcome.contains(&turn.kind()) => false,
            Cause::Conversation | Cause::Unexplained if ending.is_shared => has_reply_between(turn),
            Cause::Conversation => true,
            Cause::Unexplained => next_reply(turn).is_some(),
            Cause::Setting | Cause::Service | Cause::Timeout | Cause::Unknown => false,
        };
        (ending.failures.iter().filter(is_own).count(), ending.last_failure().is_some_and(has_reply_between))
    };
    let verdicts: Vec<_> = endings.iter().map(judge).collect();
    for (ending, verdict) in endings.iter_mut().zip(verdicts) {
        (ending.own_failures, ending.fails_while_others_are_answered) = verdict;
    }
}
