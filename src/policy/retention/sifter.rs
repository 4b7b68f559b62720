//! The decisions of [`super::plan`] for sessions that come one at a time. Most are kept whatever becomes of the others,
//! so only their number has to stay in memory.

use super::{Decision, Options, Planner, Unlisted};
use crate::model::{AgentId, Timestamp};
use crate::policy::{Capabilities, Session, Settings};

pub struct Sifter<'a> {
    planner: Planner<'a>,
    undecided: Vec<Session>,
}

impl<'a> Sifter<'a> {
    /// Unless the store `may_be_over_cap`, the cap takes nothing. Should it fill up meanwhile, the next pass sees that.
    pub fn new(
        agent: &'a AgentId,
        settings: &'a Settings,
        options: &'a Options,
        capabilities: Capabilities,
        now: Timestamp,
        may_be_over_cap: bool,
    ) -> Self {
        let unlisted = Unlisted { is_within_cap: !may_be_over_cap, ..Unlisted::default() };
        Self { planner: Planner { agent, settings, options, capabilities, now, unlisted }, undecided: Vec::new() }
    }

    /// The decision to keep it, or `None` if it is among those that [`Self::finish`] returns.
    pub fn add(&mut self, session: &Session) -> Option<Decision> {
        let planner = &mut self.planner;
        let mut rows = [planner.first_row(session)];
        planner.repair(&mut rows);
        planner.expire(&mut rows);
        let [row] = rows;
        let depends_on_others = (row.evictable && !planner.unlisted.is_within_cap) || planner.series_of(&row).is_some();
        // The job has to note a wrong time.
        if !row.is_kept() || depends_on_others || session.wrong_time.is_some() {
            self.undecided.push(session.clone());
            return None;
        }
        let fills_cap = planner.fills_cap(&row);
        planner.unlisted.active += usize::from(row.counts());
        planner.unlisted.filling_cap += usize::from(fills_cap);
        Some(Decision { fills_cap, ..row.decision })
    }

    /// The other sessions in key order, with a decision for each.
    pub fn finish(mut self, has_plugin: impl FnOnce() -> bool) -> (Vec<Session>, Vec<Decision>) {
        self.undecided.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let decisions = self.planner.plan(&self.undecided, has_plugin);
        (self.undecided, decisions)
    }
}
