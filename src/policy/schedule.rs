//! Whether a stale session is reset now, with no message arriving, or waits.

use super::ending::Ending;
use super::live::Method;
use super::reset::{self, Reason, ResetScope, Verdict};
use super::{Actor, Capabilities, GatewayState, Session, Settings, live};
use crate::model::key;
use crate::model::time::HOUR;
use crate::model::{Span, Timestamp};

/// How long a time far in the future holds a reset back. A clock that is behind after a boot is set within minutes.
const CLOCK_PATIENCE: Span = HOUR;

/// What keeps a reset from being made now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Delay {
    Archived,
    Automation,
    ModelLocked,
    Running,
    RunningChild,
    PendingInput,
    #[strum(serialize = "quiet-period")]
    Quiet,
    ClockBehind,
    #[strum(serialize = "no-message-since-reset")]
    NothingNew,
    ResetHooks,
    LeftToGateway,
    LongUnused,
    NeedsGateway,
    Harness,
}

impl Delay {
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
            Self::Harness => {
                "a harness such as Codex holds its conversation, which on this build only the gateway's own reset ends"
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
                | Self::Harness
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
pub enum Timing {
    /// Fresh until that time, or for good.
    Fresh(Option<Timestamp>),
    Due(Reason),
    /// Stale but delayed, until that time if the clock alone ends the delay.
    Delayed(Delay, Option<Timestamp>),
}

#[derive(Clone, Copy, Debug)]
pub struct Decision<'a> {
    pub verdict: Verdict<'a>,
    pub timing: Timing,
}

/// Decides for the sessions of one store, at one moment.
pub struct Schedule<'a, 'b> {
    pub settings: &'a Settings,
    pub capabilities: Capabilities,
    pub now: Timestamp,
    /// Read only for a session that has no `lastInteractionAt`.
    pub tail: &'b dyn Fn(&Session) -> Tail,
    /// How the plugin resets, if it can. Asked only for a stale session beside a gateway.
    pub method: &'b dyn Fn() -> Option<Method>,
}

impl<'a> Schedule<'a, '_> {
    pub fn decide(&self, session: &Session) -> Decision<'a> {
        let verdict = reset::verdict(session, ResetScope::of_session(session), self.settings, self.now);
        Decision { verdict, timing: self.timing(session, &verdict) }
    }

    /// As [`Self::decide`], but it also looks ahead: an empty session will not be reset when it goes stale.
    pub fn forecast(&self, session: &Session) -> Decision<'a> {
        let mut decision = self.decide(session);
        if matches!(decision.timing, Timing::Fresh(Some(_)))
            && session.facts.last_interaction_at.is_none()
            && !(self.tail)(session).has_messages
        {
            decision.timing = Timing::Delayed(Delay::NothingNew, None);
        }
        decision
    }

    /// Who will make the next reset. `None` if none is in sight.
    pub fn actor(&self, session: &Session, timing: Timing) -> Option<Actor> {
        match timing {
            Timing::Due(_) => Some(Actor::Worker),
            Timing::Fresh(None)
            | Timing::Delayed(Delay::Archived | Delay::Automation | Delay::ModelLocked | Delay::NothingNew, None) => {
                None
            }
            Timing::Delayed(
                Delay::LeftToGateway | Delay::LongUnused | Delay::NeedsGateway | Delay::Harness | Delay::ResetHooks,
                _,
            ) => Some(Actor::Gateway),
            Timing::Fresh(Some(due)) | Timing::Delayed(_, Some(due)) => {
                let is_left = Self { now: due, ..*self }.delay_beside_gateway(session).is_some()
                    || session.reset_needs_gateway().is_some();
                Some(if is_left { Actor::Gateway } else { Actor::Worker })
            }
            Timing::Delayed(_, None) => Some(Actor::Worker),
        }
    }

    fn timing(&self, session: &Session, verdict: &Verdict) -> Timing {
        let facts = &session.facts;
        if let Some(delay) = lasting_delay(session) {
            return Timing::Delayed(delay, None);
        }
        let latest = latest_time(session);
        if verdict.is_fresh() {
            return Timing::Fresh(verdict.due_at(self.settings));
        } else if latest > Some(self.now) {
            return Timing::Delayed(Delay::ClockBehind, latest);
        }
        let mut reason = verdict.reason;
        if facts.last_interaction_at.is_none() {
            // A reset clears `lastInteractionAt`, and old entries never had it. The transcript tells them apart.
            let tail = (self.tail)(session);
            if !tail.has_messages {
                return Timing::Delayed(Delay::NothingNew, None);
            }
            // Since the last reset there were only heartbeats and the like: enough for the daily rule alone.
            if reason == Reason::Idle && (tail.follows_reset || !facts.other_windows.is_empty()) {
                if !verdict.is_past_daily_boundary() {
                    let next_day = verdict.daily_reset_at.map(|_| self.next_boundary(verdict));
                    return Timing::Delayed(Delay::NothingNew, next_day);
                }
                reason = Reason::Daily;
            }
        }
        if let Some(delay) = self.delay_beside_gateway(session).or_else(|| self.delay_while_busy(session)) {
            return Timing::Delayed(delay, None);
        }
        let quiet = verdict.policy.idle_limit().map_or(self.settings.quiet, |limit| limit.min(self.settings.quiet));
        match last_message_at(session) {
            Some(last) if self.now < last + quiet => Timing::Delayed(Delay::Quiet, Some(last + quiet)),
            _ => Timing::Due(reason),
        }
    }

    /// What holds back a reset by `reset.rules`, and until when if the clock alone ends that. A session that has long
    /// been unused is not left out: the gateway would not make up for it.
    pub fn delay_for_rule(&self, session: &Session, ending: &Ending) -> Option<(Delay, Option<Timestamp>)> {
        let mut last = last_message_at(session);
        if !ending.failures.is_empty() {
            // Or the person who keeps trying would put off the reset that helps them.
            last = last.min(ending.last_reply_at());
        }
        let quiet_at = last.map(|last| last + self.settings.quiet);
        if latest_time(session) > Some(self.now) {
            Some((Delay::ClockBehind, latest_time(session)))
        } else if let Some(delay) = self.delay_for_plugin(session).or_else(|| self.delay_while_busy(session)) {
            Some((delay, None))
        } else {
            (quiet_at > Some(self.now)).then_some((Delay::Quiet, quiet_at))
        }
    }

    pub fn next_boundary(&self, verdict: &Verdict) -> Timestamp {
        self.settings.zone.next_boundary(verdict.policy.at_hour, self.now)
    }

    fn delay_beside_gateway(&self, session: &Session) -> Option<Delay> {
        let last_used = last_message_at(session).unwrap_or_else(|| session.active_at());
        if self.capabilities.needs_gateway() && self.settings.live.resets && self.now - last_used > live::LONGEST_UNUSED
        {
            Some(Delay::LongUnused)
        } else {
            self.delay_for_plugin(session)
        }
    }

    fn delay_for_plugin(&self, session: &Session) -> Option<Delay> {
        if !self.capabilities.needs_gateway() {
            return None;
        }
        match self.settings.live.resets.then(self.method).flatten() {
            None => Some(Delay::LeftToGateway),
            Some(Method::Sdk) if session.facts.has_external_harness => Some(Delay::Harness),
            Some(_) => None,
        }
    }

    fn delay_while_busy(&self, session: &Session) -> Option<Delay> {
        let skips_hooks = self.capabilities.gateway == GatewayState::Stopped && !self.capabilities.needs_gateway();
        if session.is_running(self.now) {
            Some(Delay::Running)
        } else if session.has_running_child(self.now) {
            Some(Delay::RunningChild)
        } else if session.pending_input {
            Some(Delay::PendingInput)
        } else if session.reset_needs_gateway().is_some() {
            // Live too: the gateway's reset call unbinds chats, which its own reset on a message does not.
            Some(Delay::NeedsGateway)
        } else if skips_hooks && self.settings.reset_hooks {
            Some(Delay::ResetHooks)
        } else {
            None
        }
    }
}

fn lasting_delay(session: &Session) -> Option<Delay> {
    if session.facts.is_archived() {
        Some(Delay::Archived)
    } else if key::automation(&session.key).is_some() {
        Some(Delay::Automation)
    } else if session.facts.model_locked {
        Some(Delay::ModelLocked)
    } else {
        None
    }
}

/// No reset is made before the clock has reached this.
fn latest_time(session: &Session) -> Option<Timestamp> {
    match session.wrong_time {
        Some(wrong) => Some(wrong.first_seen + CLOCK_PATIENCE),
        None => session.facts.last_interaction_at.max(session.facts.started_at),
    }
}

fn last_message_at(session: &Session) -> Option<Timestamp> {
    session.facts.last_interaction_at.map(|at| session.believed(at))
}
