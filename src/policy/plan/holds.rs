//! The pins to make and to take off.

use crate::model::Timestamp;
use crate::model::time::SECOND;
use crate::policy::Session;
use crate::policy::holds::{Hold, Holds, Setting};
use crate::policy::step::{Change, Reason, Step};

pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    pub next_due: Option<Timestamp>,
}

impl Holds<'_> {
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
