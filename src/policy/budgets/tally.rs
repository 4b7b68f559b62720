//! What has been spent under one budget in its current period, and by whom.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;

use super::{Budget, Periods};
use crate::model::spend::Spend;
use crate::model::time::Zone;
use crate::model::{AgentId, SessionKey, Timestamp, key};
use crate::policy::Session;
use crate::policy::digest;

const NEARLY: f64 = 0.8;

/// Whose spend is counted: a session, or a cron job with all its runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub agent_id: AgentId,
    pub key: SessionKey,
}

impl Account {
    pub fn of(agent: &AgentId, key: &SessionKey) -> Self {
        Self { agent_id: agent.clone(), key: SessionKey::new(key::without_run(key)) }
    }

    /// `plugin/pauses.js` makes the same.
    pub(super) fn digest(&self) -> String {
        digest(&[&self.agent_id, &self.key])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Level {
    Within,
    Nearly,
    UsedUp,
}

pub struct Tally<'a> {
    pub budget: &'a Budget,
    /// Of this budget in this period. A pause, a lift and an alert go by it, so a changed budget starts afresh.
    pub id: String,
    pub period: Range<Timestamp>,
    pub total: Spend,
    /// Each with the spend of its sub-agents.
    pub accounts: BTreeMap<Account, Spend>,
    /// For each sub-agent that counts under another account: those who spawned it, up to that account.
    pub(super) spawners: BTreeMap<Account, Vec<Account>>,
}

impl<'a> Tally<'a> {
    pub fn new(budget: &'a Budget, kept: &Periods, zone: &Zone, now: Timestamp) -> Self {
        let id_in = |period: &Range<Timestamp>| digest(&[&budget.terms(), &period.start.millis().to_string()]);
        let own = kept.by_tally.iter().find(|(id, period)| period.contains(&now) && id_in(period) == **id);
        let period = own.map_or_else(|| budget.per.around(now, zone), |(_, period)| period.clone());
        let id = id_in(&period);
        Self { budget, id, period, total: Spend::default(), accounts: BTreeMap::new(), spawners: BTreeMap::new() }
    }

    /// `lineage` is the session that spent it, then the one that spawned that, and so on. The last of them that the
    /// budget selects pays, so that handing work to a sub-agent is no way round.
    pub fn add(&mut self, lineage: &[(AgentId, Session)], spend: Spend) {
        let Some(payer) = lineage.iter().rposition(|(agent, session)| self.budget.selects(agent, session)) else {
            return;
        };
        let mut accounts: Vec<_> = lineage[..=payer].iter().map(|(agent, it)| Account::of(agent, &it.key)).collect();
        if accounts[payer].key.is_empty() {
            // A transcript under no key is known only by its agent.
            if self.budget.together && !self.budget.selects_by_session() {
                self.total += spend;
            }
            return;
        }
        self.total += spend;
        *self.accounts.entry(accounts[payer].clone()).or_default() += spend;
        if payer > 0 {
            self.spawners.insert(accounts.remove(0), accounts);
        }
    }

    /// `None` if the budget does not cover the session.
    pub fn payer_for(&self, agent: &AgentId, session: &Session) -> Option<Account> {
        let own = Account::of(agent, &session.key);
        let spawner = self.spawners.get(&own).and_then(|spawners| spawners.last()).cloned();
        spawner.or_else(|| (self.accounts.contains_key(&own) || self.budget.selects(agent, session)).then_some(own))
    }

    /// What counts against the account's limit.
    pub fn used_by(&self, account: &Account) -> Spend {
        if self.budget.together { self.total } else { self.accounts.get(account).copied().unwrap_or_default() }
    }

    pub fn level(&self, spend: &Spend) -> Level {
        match self.budget.limit.share(spend) {
            1.0.. => Level::UsedUp,
            NEARLY.. => Level::Nearly,
            _ => Level::Within,
        }
    }

    /// Each amount that has a limit of its own, with its account unless it is that of all together. The largest first.
    pub fn amounts(&self) -> Vec<(Option<&Account>, &Spend)> {
        if self.budget.together {
            return vec![(None, &self.total)];
        }
        let mut amounts: Vec<_> = self.accounts.iter().map(|(account, spend)| (Some(account), spend)).collect();
        amounts.sort_by(|a, b| self.budget.limit.share(b.1).total_cmp(&self.budget.limit.share(a.1)));
        amounts
    }
}
