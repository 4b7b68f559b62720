//! Resets by the operator's `reset.rules`: for a conversation that is too large, too old, or fails on every turn.
//!
//! The gateway knows nothing of these rules, so no such reset can be left to it.

use std::collections::HashMap;

use super::ending::Ending;
use super::reset::{self, ResetScope};
pub use super::reset_rule::{Breach, Cause, Limit, MOST_CARRIED, Rule};
use super::schedule::{Delay, Schedule};
use super::{Session, Settings};
use crate::model::time::DAY;
use crate::model::{AgentId, SessionKey, Span, Timestamp};

/// A conversation that goes bad this soon after a rule's reset was not mended by it.
const RELAPSE_WITHIN: Span = DAY;

/// What last changed a session's conversation, if it was one of these.
#[derive(Clone, Copy, Debug)]
pub enum LastChange {
    RuleReset(Cause, Timestamp),
    Restore(Timestamp),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// As for any scheduled reset; until that time, if the clock alone ends it.
    Delayed(Delay, Option<Timestamp>),
    Relapse,
    Restored,
}

#[derive(Clone, Copy, Debug)]
pub enum Outlook<'a> {
    /// No limit is passed. An age limit will be, at that time.
    Within(Option<(&'a Rule, Timestamp)>),
    Due(Breach<'a>),
    Waiting(Breach<'a>, Wait),
}

impl Wait {
    pub fn word(self) -> &'static str {
        match self {
            Self::Delayed(delay, _) => delay.into(),
            Self::Relapse => "went-bad-again",
            Self::Restored => "restored",
        }
    }

    pub fn describe(self, settings: &Settings) -> &'static str {
        match self {
            Self::Relapse => "a rule has reset it before, and that did not mend it",
            Self::Restored => "it was restored, and has not been in use for a day since",
            Self::Delayed(Delay::LeftToGateway, _) if settings.live.resets => {
                "the plugin is not ready; see `sessionwarden status`"
            }
            Self::Delayed(Delay::LeftToGateway, _) => "reset.live is \"never\"",
            Self::Delayed(Delay::NeedsGateway, _) => {
                "it has a bound chat, an undelivered result or the like; `sessionwarden reset` goes ahead anyway"
            }
            Self::Delayed(delay, _) => delay.describe(settings),
        }
    }
}

/// Decides for the sessions of one store, at one moment.
pub struct RuleResets<'a, 'b> {
    pub schedule: &'b Schedule<'a, 'b>,
    pub agent: &'b AgentId,
    pub last_changes: &'b HashMap<SessionKey, LastChange>,
}

impl<'a> RuleResets<'a, '_> {
    /// None select a session that cannot be reset.
    pub fn rules_for(&self, session: &Session) -> impl Iterator<Item = &'a Rule> {
        let can_be_reset = !session.facts.is_archived() && !session.facts.model_locked;
        let rules = self.schedule.settings.reset_rules.iter();
        rules.filter(move |rule| can_be_reset && rule.selects(self.agent, session))
    }

    /// Every rule that selects the session applies. The first that can act gives the reason.
    pub fn decide(&self, session: &Session, ending: &Ending) -> Outlook<'a> {
        let mut stopped = None;
        for breach in self.rules_for(session).filter_map(|rule| self.breach(rule, session, ending)) {
            match (self.repetition(breach.rule.cause(), session, ending), self.schedule.delay_for_rule(session, ending))
            {
                (Some(wait), _) => stopped = stopped.or(Some(Outlook::Waiting(breach, wait))),
                (None, Some((delay, until))) => return Outlook::Waiting(breach, Wait::Delayed(delay, until)),
                (None, None) => return Outlook::Due(breach),
            }
        }
        let ages = self.rules_for(session).filter_map(|rule| Some((rule, self.too_old_at(rule, session)?)));
        stopped.unwrap_or_else(|| Outlook::Within(ages.min_by_key(|(_, at)| *at)))
    }

    /// The limit that it has passed again, after a rule's reset did not mend it.
    pub fn relapse(&self, session: &Session, ending: &Ending) -> Option<Breach<'a>> {
        let stopped = |rule: &&Rule| self.repetition(rule.cause(), session, ending) == Some(Wait::Relapse);
        self.rules_for(session).filter(stopped).find_map(|rule| self.breach(rule, session, ending))
    }

    fn breach(&self, rule: &'a Rule, session: &Session, ending: &Ending) -> Option<Breach<'a>> {
        let (usage, rules) = (&session.facts.consumption, self.schedule.settings.rules);
        let found = match rule.limit {
            Limit::Tokens(limit) => usage.fresh_tokens(rules).filter(|tokens| *tokens > limit)?,
            Limit::Percent(limit) => {
                usage.context_share(rules).filter(|share| *share > f64::from(limit) / 100.0)?;
                usage.fresh_tokens(rules)?
            }
            Limit::Age(_) => self.too_old_at(rule, session).filter(|at| *at < self.schedule.now).map(|_| 0)?,
            Limit::FailedTurns(limit) => {
                Some(ending.own_failures as u64).filter(|failures| *failures >= limit.into())?
            }
        };
        Some(Breach { rule, found })
    }

    /// `None` also while nobody has written since the last reset, so that no session is reset twice in a row.
    fn too_old_at(&self, rule: &Rule, session: &Session) -> Option<Timestamp> {
        let (Limit::Age(limit), Schedule { settings, now, tail, .. }) = (rule.limit, self.schedule) else {
            return None;
        };
        if session.facts.last_interaction_at.is_none() {
            // Old entries never had that field.
            let tail = tail(session);
            if !tail.has_messages || tail.follows_reset || !session.facts.other_windows.is_empty() {
                return None;
            }
        }
        let started_at = reset::verdict(session, ResetScope::of_session(session), settings, *now).started_at;
        (started_at > Timestamp::EPOCH).then(|| started_at + limit)
    }

    /// Keeps a rule from resetting in a loop, and from undoing a restore. The clock alone ends neither: the session has
    /// to be in use again a day later.
    fn repetition(&self, cause: Cause, session: &Session, ending: &Ending) -> Option<Wait> {
        let is_recent = |at: Timestamp| session.active_at() - at <= RELAPSE_WITHIN;
        match *self.last_changes.get(&session.key).filter(|_| cause != Cause::OlderThan)? {
            LastChange::Restore(at) if is_recent(at) => Some(Wait::Restored),
            LastChange::RuleReset(before, at) if before == cause => {
                let was_never_answered = cause == Cause::FailedTurns && ending.replies.is_empty();
                (is_recent(at) || was_never_answered).then_some(Wait::Relapse)
            }
            _ => None,
        }
    }
}
