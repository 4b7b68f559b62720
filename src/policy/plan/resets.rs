//! The scheduled resets of one store.

use crate::model::{SessionKey, Timestamp};
use crate::policy::Session;
use crate::policy::reset::{self, Mode, Verdict};
use crate::policy::schedule::{Decision, Delay, Schedule, Timing};
use crate::policy::step::{Change, Reason, Step};

/// Which stale sessions a job takes. One that is stale on both counts goes to whichever job comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// It began before the latest daily boundary, or is marked for a reset.
    Daily,
    Idle,
}

impl Trigger {
    fn takes(self, verdict: &Verdict, now: Timestamp) -> bool {
        match self {
            Self::Daily => verdict.is_past_daily_boundary() || verdict.reason == reset::Reason::PendingReset,
            Self::Idle => verdict.idle_expires_at.is_some_and(|expiry| expiry < now),
        }
    }
}

/// A due reset whose delay will end by itself.
pub struct Waiting<'a> {
    pub key: &'a SessionKey,
    pub delay: Delay,
}

#[derive(Default)]
pub struct ResetPlan<'a> {
    pub steps: Vec<Step<'a>>,
    pub waiting: Vec<Waiting<'a>>,
    /// How many due resets only the plugin could make.
    pub left_to_gateway: usize,
    /// When the clock alone will next change the plan.
    pub next_due: Option<Timestamp>,
}

impl ResetPlan<'_> {
    fn due(&mut self, at: Option<Timestamp>) {
        self.next_due = self.next_due.into_iter().chain(at).min();
    }
}

pub fn scheduled_resets<'a>(sessions: &'a [Session], trigger: Trigger, schedule: &Schedule<'a, '_>) -> ResetPlan<'a> {
    let (mut plan, now) = (ResetPlan::default(), schedule.now);
    for session in sessions {
        let Decision { verdict, timing } = schedule.decide(session);
        let is_ours = trigger.takes(&verdict, now);
        match timing {
            Timing::Fresh(due_at) => plan.due(due_at.map(|due_at| due_at.max(now.just_after()))),
            Timing::Due(reason) if is_ours => {
                plan.steps.push(Step::on(session, Change::Reset, Reason::Stale(reason, verdict)));
            }
            // The other job takes it. Should that one be switched off, our own rule is yet to come due.
            Timing::Due(_) => {
                if verdict.policy.mode == Mode::Daily {
                    plan.due(Some(schedule.next_boundary(&verdict)));
                }
                plan.due(verdict.idle_expires_at.map(Timestamp::just_after).filter(|due| *due > now));
            }
            Timing::Delayed(delay, until) => {
                plan.due(until.or(session.next_mark_expiry(now)));
                if is_ours && delay.is_passing() {
                    plan.waiting.push(Waiting { key: &session.key, delay });
                } else if is_ours && delay == Delay::LeftToGateway {
                    plan.left_to_gateway += 1;
                }
            }
        }
    }
    plan
}
