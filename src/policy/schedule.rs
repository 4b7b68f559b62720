//! Whether a stale session is reset now, with no message arriving, or waits.

use super::reset::{self, Reason, Venue, Verdict};
use super::time::HOUR;
use super::{Millis, Session, Settings, key, live, worded_enum};

/// How long a time far in the future holds a reset back. A clock that is behind after a boot is set within minutes.
const CLOCK_PATIENCE: Millis = HOUR;

worded_enum! {
    pub enum Hold {
        Archived = "archived",
        Automation = "automation",
        ModelLocked = "model-locked",
        Running = "running",
        RunningChild = "running-child",
        PendingInput = "pending-input",
        Quiet = "quiet-period",
        ClockBehind = "clock-behind",
        NothingNew = "no-message-since-reset",
        ResetHooks = "reset-hooks",
        LeftToGateway = "left-to-gateway",
        LongUnused = "long-unused",
        NeedsGateway = "needs-gateway",
    }
}

impl Hold {
    pub fn describe(self, settings: &Settings) -> &'static str {
        match self {
            Self::Archived => "it is archived",
            Self::Automation => "automation is not reset on a schedule",
            Self::ModelLocked => "its model is locked",
            Self::Running => "it has a run in progress",
            Self::RunningChild => "a child session is still running",
            Self::PendingInput => "it has input waiting for a turn",
            Self::Quiet => "its last message is within reset.quiet",
            Self::ClockBehind => "its last activity lies in the future; check the clock",
            Self::NothingNew => "nothing has been said since it began",
            Self::ResetHooks => "the gateway has reset hooks, which only run when the gateway does the reset",
            Self::LeftToGateway if settings.live.resets => {
                "the gateway resets it on its next message; a reset on time needs the plugin, see `sessionwarden status`"
            }
            Self::LeftToGateway => "the gateway resets it on its next message, as reset.live is \"never\"",
            Self::NeedsGateway => {
                "it has a bound chat, an undelivered result or the like, so the gateway resets it on its next message"
            }
            Self::LongUnused => "it has been unused for over 7 days, so the gateway resets it on its next message",
        }
    }

    /// It ends by itself, so a pass counts the session as waiting.
    pub fn is_passing(self) -> bool {
        !matches!(
            self,
            Self::Archived
                | Self::Automation
                | Self::ModelLocked
                | Self::NothingNew
                | Self::LeftToGateway
                | Self::LongUnused
                | Self::NeedsGateway
        )
    }
}

/// What the current transcript holds since its last reset.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tail {
    pub has_messages: bool,
    pub follows_reset: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Fresh until that time, or for good.
    Fresh(Option<Millis>),
    Reset(Reason),
    /// Stale but held, until that time if the clock alone ends the hold.
    Held(Hold, Option<Millis>),
}

/// Who would carry out the reset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Means {
    /// No gateway has run here.
    Alone,
    /// The worker writes to a stopped gateway's store.
    Direct,
    Live,
}

/// `tail` is read only for a stale session that has no `lastInteractionAt`, and `has_plugin` is asked only for
/// a stale session beside a running gateway.
pub fn decide<'a>(
    session: &Session,
    settings: &'a Settings,
    means: Means,
    now: Millis,
    tail: impl FnOnce() -> Tail,
    has_plugin: impl FnOnce() -> bool,
) -> (Verdict<'a>, Step) {
    let verdict = reset::verdict(session, Venue::of_session(session), settings, now);
    (verdict, step(session, &verdict, settings, means, now, tail, has_plugin))
}

fn step(
    session: &Session,
    verdict: &Verdict,
    settings: &Settings,
    means: Means,
    now: Millis,
    tail: impl FnOnce() -> Tail,
    has_plugin: impl FnOnce() -> bool,
) -> Step {
    let facts = &session.facts;
    let never = [
        (facts.is_archived(), Hold::Archived),
        (key::automation(&session.key).is_some(), Hold::Automation),
        (facts.model_locked, Hold::ModelLocked),
    ];
    if let Some((_, hold)) = never.into_iter().find(|(applies, _)| *applies) {
        return Step::Held(hold, None);
    }
    let latest = match session.wrong_time {
        Some(wrong) => Some(wrong.first_seen + CLOCK_PATIENCE),
        None => facts.last_interaction_at.max(facts.started_at),
    };
    if verdict.is_fresh() {
        return Step::Fresh(verdict.due_at(settings));
    } else if latest > Some(now) {
        return Step::Held(Hold::ClockBehind, latest);
    }

    let mut reason = verdict.reason;
    if facts.last_interaction_at.is_none() {
        // A reset clears `lastInteractionAt`, and old entries never had it. The transcript tells them apart.
        let tail = tail();
        if !tail.has_messages {
            return Step::Held(Hold::NothingNew, None);
        }
        // Since the last reset there were only heartbeats and the like: enough for the daily rule alone.
        if reason == Reason::Idle && (tail.follows_reset || !facts.other_windows.is_empty()) {
            if !verdict.is_past_daily_boundary() {
                let next_day = verdict.daily_reset_at.map(|_| settings.zone.next_boundary(verdict.policy.at_hour, now));
                return Step::Held(Hold::NothingNew, next_day);
            }
            reason = Reason::Daily;
        }
    }

    let quiet = verdict.policy.idle_limit().map_or(settings.quiet, |limit| limit.min(settings.quiet));
    let last_message_at = facts.last_interaction_at.map(|at| session.believed(at));
    let quiet_until = last_message_at.map(|last| last + quiet).filter(|until| now < *until);
    let last_used = last_message_at.unwrap_or_else(|| session.active_at());
    if means == Means::Live {
        if now - last_used > live::LONGEST_UNUSED && settings.live.resets {
            return Step::Held(Hold::LongUnused, None);
        }
        if !settings.live.resets || !has_plugin() {
            return Step::Held(Hold::LeftToGateway, None);
        }
    }
    let waits = [
        (session.is_running(now), Hold::Running, None),
        (session.has_running_child(now), Hold::RunningChild, None),
        (session.pending_input, Hold::PendingInput, None),
        // Live too: the gateway's reset call unbinds chats, which its own reset on a message does not.
        (session.reset_needs_gateway().is_some(), Hold::NeedsGateway, None),
        (means == Means::Direct && settings.reset_hooks, Hold::ResetHooks, None),
        (quiet_until.is_some(), Hold::Quiet, quiet_until),
    ];
    waits
        .into_iter()
        .find(|(applies, ..)| *applies)
        .map_or(Step::Reset(reason), |(_, hold, until)| Step::Held(hold, until))
}
