//! A budget that is used up, or nearly: what the owner is to be told.

use super::{Account, Level, NoPause, Pauses, Period, Tally};
use crate::model::Timestamp;
use crate::model::spend::Spend;
use crate::policy::digest;

#[derive(Clone, PartialEq)]
pub struct Reached {
    /// Tells it from every other budget, period and account.
    pub id: String,
    pub budget: String,
    /// `None` for all its sessions together.
    pub account: Option<Account>,
    pub level: Level,
    /// The amount, for people.
    pub used: String,
    pub per: Period,
    pub until: Timestamp,
    /// `None` if the budget makes no pause, or the owner has lifted it.
    pub pause: Option<Result<(), NoPause>>,
}

impl Tally<'_> {
    /// `obstacle` is why the gateway would not heed a pause.
    pub fn reached(&self, pauses: &Pauses, obstacle: Option<NoPause>) -> Vec<Reached> {
        let amounts = self.amounts().into_iter().take_while(|(_, spend)| self.level(spend) > Level::Within);
        let reached = |(account, spend): (Option<&Account>, &Spend)| Reached {
            id: digest(&[&self.id, &account.map(Account::digest).unwrap_or_default()]),
            budget: self.budget.name.clone(),
            account: account.cloned(),
            level: self.level(spend),
            used: self.budget.limit.show_used(spend),
            per: self.budget.per,
            until: self.period.end,
            pause: (self.budget.pauses() && !pauses.is_lifted(self, account)).then(|| obstacle.map_or(Ok(()), Err)),
        };
        amounts.map(reached).collect()
    }
}
