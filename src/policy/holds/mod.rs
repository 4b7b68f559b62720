//! Holds: where a retention rule keeps a session longer than the gateway would, the worker pins it.
//!
//! Where no pin stops the gateway, only a change of its settings does, and the worker says which.

mod conflicts;
mod gateway;
mod outlook;

pub use super::maintenance::Timers;
pub use conflicts::Conflicts;
pub use gateway::{Removal, Setting};
pub use outlook::Outlook;

use super::retention::deletes_by_age;
use super::rules::{Keep, Rule};
use super::{Capabilities, Session, Settings};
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
}

impl Hold {
    /// Why it is pinned.
    pub fn describe(&self, settings: &Settings) -> String {
        let (rule, setting) = (&settings.retention_rules[self.rule], self.against.setting);
        format!("{}, and the gateway goes by {}", rule.describe(), setting.describe(settings))
    }
}
