//! What the owner is to be told, given what is so now and what they have been told.
//!
//! Each kind of alert is a file with one function, `add`, which [`plan`] calls. Most need only [`Plan::once`].

mod abilities;
mod budgets;
mod erasures;
mod findings;
mod marks;
mod message;
mod outages;
mod passes;
mod rate;
mod set_aside;
mod store;
mod wording;

use std::collections::HashSet;

pub use abilities::PluginAbilities;
pub use marks::{Edit, Marks};
pub use passes::{COMPARED_OVER, LargePass, Loss, Losses, large_passes};
pub use rate::{failed_at, note_failure};
pub use set_aside::SetAsideFile;
pub use store::StoreNews;
pub use wording::Wording;
use wording::code;

use crate::model::{Span, Timestamp};
use crate::policy::budgets::Reached;
use crate::policy::digest;

/// The marks of [`Plan::once`].
const ONCE: &str = "once:";
/// Such a mark has the time at which its subject was last seen, to within this.
const RENEW_AFTER: Span = Span::hours(6);
/// A finding can vanish for the length of a turn, or from a daily reset until the next heartbeats. It is then not new.
const FORGET_AFTER: Span = Span::hours(30);

/// What is so now.
#[derive(Default)]
pub struct Observed<'a> {
    pub stores: Vec<&'a StoreNews>,
    /// Some store is not among them, so what is absent may still be so.
    pub is_partial: bool,
    pub large_passes: &'a [LargePass],
    pub set_aside: &'a [SetAsideFile],
    /// When text rules are to erase conversations, and how many. The earliest first.
    pub text_erasures: &'a [(Timestamp, usize)],
    pub budgets: &'a [Reached],
    /// `None` while that is not known.
    pub plugin: Option<&'a PluginAbilities>,
}

pub struct Alert {
    /// Names several of its kind, such as "failing sessions". Alerts are grouped by it.
    pub topic: &'static str,
    /// The command that lists them all.
    pub listed_by: &'static str,
    /// What happened and what to do, in Markdown. It never holds a message or a provider's error, which can quote one.
    pub text: String,
    /// It goes with the next message, but is no reason to send one.
    pub can_wait: bool,
    /// To be made once it has been told.
    pub edits: Vec<Edit>,
}

pub struct Plan<'a> {
    marks: &'a Marks,
    wording: &'a Wording<'a>,
    now: Timestamp,
    seen: HashSet<String>,
    /// Money is being spent, so the message does not wait long.
    is_urgent: bool,
    /// The most urgent first.
    pub alerts: Vec<Alert>,
    /// To be made whether or not anything is told.
    pub upkeep: Vec<Edit>,
}

pub fn plan<'a>(observed: &Observed, marks: &'a Marks, wording: &'a Wording, now: Timestamp) -> Plan<'a> {
    let mut plan =
        Plan { marks, wording, now, seen: HashSet::new(), is_urgent: false, alerts: Vec::new(), upkeep: Vec::new() };
    for add in [outages::add, budgets::add, findings::add, abilities::add, erasures::add, passes::add, set_aside::add] {
        add(&mut plan, observed);
    }
    if !observed.is_partial {
        let gone =
            marks.under(ONCE).filter(|(name, at)| !plan.seen.contains(*name) && (now - *at).abs() > FORGET_AFTER);
        plan.upkeep.extend(gone.map(|(name, _)| Edit::clear(name)));
    }
    plan
}

impl Plan<'_> {
    /// For something that is told once, however long it stays so. `subject` tells it from all else. If it is new, the
    /// result is the edit that its alert must carry.
    fn once(&mut self, subject: &[&str]) -> Option<Edit> {
        let name = format!("{ONCE}{}", digest(subject));
        let (edit, seen_at) = (Edit::set(&name, self.now), self.marks.get(&name));
        self.seen.insert(name);
        match seen_at {
            None => return Some(edit),
            Some(at) if (self.now - at).abs() > RENEW_AFTER => self.upkeep.push(edit),
            Some(_) => {}
        }
        None
    }
}
