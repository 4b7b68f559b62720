//! A pass that took unusually many sessions, going by the journal's history.

use super::{Alert, Observed, Plan};
use crate::model::{Span, Timestamp};

/// How far back earlier passes show what is usual. It spans a monthly job.
pub const COMPARED_OVER: Span = Span::days(35);
/// A pass is unusual if it took more than this many times the most that an earlier one did.
const TIMES_THE_USUAL: usize = 3;
/// Changes this close together are one pass. Beside a gateway they are paced.
const LONGEST_PAUSE: Span = Span::minutes(2);
/// So that the steady trickle of a large store is not one pass without end.
const LONGEST_PASS: Span = Span::hours(1);
/// An older pass is no news. A gateway that is down over a weekend still lets the owner hear of it.
const NEWS_FOR: Span = Span::days(3);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
pub enum Loss {
    Destroyed,
    Deleted,
    Archived,
    Reset,
}

impl Loss {
    /// Fewer are never unusual.
    fn least(self) -> usize {
        if self == Self::Reset { 20 } else { 10 }
    }
}

/// What the jobs took within one minute.
pub struct Losses {
    pub loss: Loss,
    pub at: Timestamp,
    pub count: usize,
}

#[derive(Clone)]
pub struct LargePass {
    loss: Loss,
    began_at: Timestamp,
    ended_at: Timestamp,
    count: usize,
    most_before: usize,
}

pub fn large_passes(mut minutes: Vec<Losses>) -> Vec<LargePass> {
    minutes.sort_by_key(|minute| (minute.loss, minute.at));
    let mut passes: Vec<LargePass> = Vec::new();
    for Losses { loss, at, count } in minutes {
        match passes.last_mut().filter(|last| last.loss == loss) {
            Some(last) if at - last.ended_at <= LONGEST_PAUSE && at - last.began_at < LONGEST_PASS => {
                (last.ended_at, last.count) = (at, last.count + count);
            }
            last => {
                let most_before = last.map_or(0, |last| last.most_before.max(last.count));
                passes.push(LargePass { loss, began_at: at, ended_at: at, count, most_before });
            }
        }
    }
    passes.retain(|pass| pass.count >= pass.loss.least() && pass.count > TIMES_THE_USUAL * pass.most_before);
    passes
}

pub(super) fn add(plan: &mut Plan, observed: &Observed) {
    let now = plan.now;
    for pass in observed.large_passes.iter().filter(|pass| now - pass.ended_at < NEWS_FOR) {
        let Some(told) = plan.once(&[pass.loss.into(), &pass.began_at.millis().to_string()]) else { continue };
        let count = pass.count;
        let restore = format!("{} brings one back", plan.wording.command_on_any("restore"));
        let (did, undo) = match pass.loss {
            Loss::Destroyed => (format!("destroyed the text of {count} conversations"), "that cannot be undone".into()),
            Loss::Deleted => (format!("deleted {count} sessions"), restore),
            Loss::Archived => (format!("archived {count} sessions"), restore),
            Loss::Reset => (format!("reset {count} sessions"), restore),
        };
        let usual = match pass.most_before {
            0 => "No recent pass took any".to_owned(),
            most => format!("No recent pass took more than {most}"),
        };
        let text = format!(
            "A pass at {} {did}. {usual}. If that was not meant, check your settings: `sessionwarden history` gives \
             each key and reason, and {undo}.",
            plan.wording.time(pass.began_at)
        );
        let edits = vec![told];
        plan.alerts.push(Alert { topic: "unusually large passes", listed_by: "history", text, can_wait: false, edits });
    }
}
