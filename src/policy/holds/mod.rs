//! Holds: where a retention rule keeps a session longer than the gateway would, the worker pins it.
//!
//! Where no pin stops the gateway, only a change of its settings does, and the worker says which.

mod conflicts;
mod gateway;
mod outlook;

pub use conflicts::Conflicts;
pub use gateway::{Removal, Setting, Timers};
pub use outlook::{Actor, Outlook};

use super::retention::deletes_by_age;
use super::rules::{Keep, Rule};
use super::step::{Change, Reason, Step};
use super::{Capabilities, Session, Settings};
use crate::model::time::SECOND;
use crate::model::{AgentId, Span, Timestamp};

/// The gateway has no way to switch `pruneAfter` off.
const AS_GOOD_AS_FOR_EVER: Span = Span::days(36500);

/// A pin comes this long before the gateway's date or earlier, so that a worker which runs once a day is in time.
const LEAST_LEAD: Span = Span::days(2);

/// Decides for the sessions of one store.
#[derive(Clone, Copy)]
pub struct Holds<'a> {
    pub agent: &'a AgentId,
    pub settings: &'a Settings,
    pub capabilities: Capabilities,
}

/// A rule keeps a session longer than the gateway would.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    /// The position of the retention rule.
    pub rule: usize,
    pub against: Removal,
    /// From when it is to be pinned. `None` if a pin would not stop the gateway.
    pub pin_from: Option<Timestamp>,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    pub next_due: Option<Timestamp>,
}

impl Holds<'_> {
    pub fn of(&self, session: &Session) -> Option<Hold> {
        let (settings, capabilities) = (self.settings, self.capabilities);
        let position = settings.retention_rule(self.agent, session)?;
        let rule = &settings.retention_rules[position];
        let removals =
            [gateway::by_timer(session, settings), gateway::by_age_at_worst(session, settings, capabilities)];
        let outlasted = removals.into_iter().flatten().filter(|removal| self.outlasts(rule, session, removal));
        let against = outlasted.min_by_key(|removal| removal.at)?;
        let can_pin = !against.setting.is_timer() && gateway::heeds_pin(session, settings, capabilities);
        if !can_pin && against.setting.age(settings) >= Some(AS_GOOD_AS_FOR_EVER) {
            return None;
        }
        let pin_from = match rule.keep {
            // The gateway's cap could take it at any time.
            Keep::Forever | Keep::Last(_) => Timestamp::EPOCH,
            Keep::For(_) => self.well_before(&against),
        };
        Some(Hold { rule: position, against, pin_from: can_pin.then_some(pin_from) })
    }

    /// Halfway, as a rule. A pin from the start would leave the gateway's cap only other sessions to take, however new.
    fn well_before(&self, removal: &Removal) -> Timestamp {
        removal.at - LEAST_LEAD.max(removal.setting.age(self.settings).unwrap_or_default() / 2)
    }

    fn outlasts(&self, rule: &Rule, session: &Session, removal: &Removal) -> bool {
        let Keep::For(age) = rule.keep else { return true };
        let ends_at = session.used_at() + age;
        if removal.deletes && !deletes_by_age(session, rule.disposal, self.capabilities) {
            // The rule archives what the gateway would delete, so the worker has to be first by a safe margin.
            return removal.setting.is_timer() || ends_at > self.well_before(removal);
        }
        ends_at > removal.at
    }

    /// The pins that are due, those nearest to the gateway's date first; then the pins that no rule needs any more.
    pub fn plan<'s>(&self, sessions: &'s [Session], now: Timestamp) -> Plan<'s> {
        let (mut pins, mut unpins, mut next_due) = (Vec::new(), Vec::new(), self.next_look(now));
        for session in sessions {
            match self.of(session) {
                Some(hold @ Hold { pin_from: Some(from), .. }) if from <= now => {
                    if !session.facts.held {
                        pins.push((hold, session));
                    }
                }
                hold => {
                    next_due = next_due.into_iter().chain(hold.and_then(|hold| hold.pin_from)).min();
                    if session.facts.held && !self.capabilities.file_backed {
                        unpins.push(Step::on(session, Change::Unpin, Reason::HoldEnded));
                    }
                }
            }
        }
        pins.sort_by_key(|(hold, _)| hold.against.at);
        let pins = pins.into_iter().map(|(hold, session)| Step::on(session, Change::Pin, Reason::Hold(hold)));
        Plan { steps: pins.chain(unpins).collect(), next_due }
    }

    /// Soon enough for a session that is made just now, however short the gateway's ages are.
    fn next_look(&self, now: Timestamp) -> Option<Timestamp> {
        let ages = [Setting::PruneAfter, Setting::Dashboards].map(|setting| setting.age(self.settings));
        let shortest = ages.into_iter().flatten().min()?;
        Some(now + (shortest / 4).max(SECOND))
    }
}

impl Hold {
    /// Why it is pinned.
    pub fn describe(&self, settings: &Settings) -> String {
        let (rule, setting) = (&settings.retention_rules[self.rule], self.against.setting);
        format!("{}, and the gateway goes by {}", rule.describe(), setting.describe(settings))
    }
}
