//! The sessions that an explanation goes by: the named ones alone, unless an answer depends on the others.

use crate::base::Result;
use crate::config::StorePaths;
use crate::jobs::{self, Pass, rule_reset};
use crate::model::SessionKey;
use crate::policy::Session;
use crate::policy::ending::Ending;
use crate::policy::retention::Decision;
use crate::policy::rules::Keep;

/// The sessions are in key order, and each has a decision and an ending.
pub(super) struct Basis {
    pub sessions: Vec<Session>,
    pub decisions: Vec<Decision>,
    pub endings: Vec<Ending>,
}

impl Basis {
    /// No keys stand for every session.
    pub fn read(pass: Pass, store: &StorePaths, keys: &[&SessionKey]) -> Result<Self> {
        let catalog = pass.env.catalog(store);
        if !keys.is_empty() && !catalog.index_counts() {
            let named = Self::of(pass, store, catalog.sessions_of(keys)?)?;
            if keys.iter().all(|key| named.position(key).is_some()) && !named.depends_on_others(pass, store)? {
                return Ok(named);
            }
        }
        Self::of(pass, store, catalog.sessions()?.sessions)
    }

    fn of(pass: Pass, store: &StorePaths, sessions: Vec<Session>) -> Result<Self> {
        let decisions = jobs::retention::decisions(pass.env, store, &sessions);
        Ok(Self { decisions, endings: rule_reset::endings(pass, store, &sessions)?, sessions })
    }

    pub fn position(&self, key: &SessionKey) -> Option<usize> {
        self.sessions.binary_search_by(|session| session.key.cmp(key)).ok()
    }

    /// Whose fault a failed turn is shows only across sessions. So does a rank: among a cron job's runs, and under
    /// `maxEntries` once the store has more.
    fn depends_on_others(&self, pass: Pass, store: &StorePaths) -> Result<bool> {
        let settings = &pass.env.directory.settings;
        let is_ranked_by_rule = |session: &Session| {
            let rule = settings.retention_rule(&store.agent, session);
            rule.is_some_and(|position| matches!(settings.retention_rules[position].keep, Keep::Last(_)))
        };
        if self.endings.iter().any(|ending| !ending.failures.is_empty()) || self.sessions.iter().any(is_ranked_by_rule)
        {
            return Ok(true);
        }
        let is_beyond_cap =
            |(session, decision): (&Session, &Decision)| decision.fills_cap || session.facts.is_archived();
        if self.sessions.iter().zip(&self.decisions).all(is_beyond_cap) {
            return Ok(false);
        }
        pass.env.catalog(store).has_more_active_than(settings.maintenance.max_entries)
    }
}
