//! What each budget has counted, and whom it has paused.

use serde::Serialize;

use super::advice::RUN;
use super::figures::Advice;
use crate::base::text::count;
use crate::model::spend::Spend;
use crate::model::time::Zone;
use crate::model::{Timestamp, shell};
use crate::ops::budgets::{Counted, Standing};
use crate::policy::budgets::{Account, Action, Budget, Level, Limit, Period, Tally};

/// Of the sessions that a budget has paused.
const NAMED: usize = 3;

/// A budget, and one amount that counts against it.
#[derive(Debug, Serialize)]
pub struct BudgetUse {
    pub name: String,
    pub limit: Limit,
    pub per: Period,
    pub together: bool,
    pub action: Action,
    /// The end of the period.
    pub until: Timestamp,
    pub tokens: u64,
    /// `None` if none of the tokens has a price.
    pub cost: Option<f64>,
    /// 1 at the limit.
    pub share: f64,
}

impl BudgetUse {
    pub(in crate::ops) fn of(tally: &Tally, spend: &Spend) -> Self {
        let Budget { limit, per, together, action, .. } = *tally.budget;
        let (name, until) = (tally.budget.name.clone(), tally.period.end);
        let cost = if spend.tokens == 0 { Some(spend.cost_usd) } else { spend.cost() };
        Self { name, limit, per, together, action, until, tokens: spend.tokens, cost, share: limit.share(spend) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BudgetStatus {
    /// Of all together, or else of the session that has used most.
    #[serde(flatten)]
    pub used: BudgetUse,
    /// That session.
    pub highest: Option<Account>,
    /// Those that have spent and whose turns are refused.
    pub paused: Vec<Account>,
    /// So are those of every other session that it selects.
    pub all_paused: bool,
    /// The amount, for people.
    #[serde(skip)]
    pub amount: String,
    pub detail: String,
}

impl BudgetStatus {
    pub(super) fn of(tally: &Tally, standing: &Standing, zone: &Zone) -> Self {
        let (budget, pauses, amounts) = (tally.budget, &standing.pauses, tally.amounts());
        let (highest, spend) = amounts.first().map_or((None, Spend::default()), |(it, spend)| (it.cloned(), **spend));
        let is_heeded = standing.obstacles.is_empty();
        let paused: Vec<_> =
            tally.accounts.keys().filter(|it| is_heeded && pauses.refuses(tally, it)).cloned().collect();
        let all_paused = is_heeded && budget.together && pauses.has_pause(tally);
        let amount = format!("{} {}", budget.limit.show_used(&spend), budget.per.current());
        let by = match &highest {
            Some(account) => format!(", by {} as the highest of {}", account.key, count(amounts.len(), "session")),
            None if budget.together => ", by its sessions together".to_owned(),
            None => String::new(),
        };
        let until = format!("{} {}", zone.show(tally.period.end), zone.name);
        let state = if all_paused {
            format!("; its sessions are paused until {until}")
        } else if !paused.is_empty() {
            let keys: Vec<_> = paused.iter().take(NAMED).map(|account| account.key.as_str()).collect();
            let more = if paused.len() > NAMED { format!(" and {} more", paused.len() - NAMED) } else { String::new() };
            format!("; paused until {until}: {}{more}", keys.join(", "))
        } else if budget.pauses() && pauses.is_lifted(tally, highest.as_ref()) {
            "; its pause is lifted".to_owned()
        } else {
            "; nothing is paused".to_owned()
        };
        let detail = format!("{}: {amount}{by}{state}", budget.name);
        Self { used: BudgetUse::of(tally, &spend), highest, paused, all_paused, amount, detail }
    }
}

pub(super) fn advice(standing: &Standing, rows: &[BudgetStatus], daemon_running: bool, now: Timestamp) -> Vec<Advice> {
    let Standing { counted: Counted { tallies, unread }, pauses, obstacles } = standing;
    let mut advice = Vec::new();
    for (tally, row) in tallies.iter().zip(rows).filter(|(tally, _)| tally.budget.pauses()) {
        let name = &tally.budget.name;
        let is_due = |account: &Account| {
            tally.level(&tally.used_by(account)) == Level::UsedUp
                && !pauses.refuses(tally, account)
                && !pauses.is_lifted(tally, Some(account))
        };
        if let Some(obstacle) = obstacles.first() {
            advice.push(Advice::new(format!("{name} can pause nobody, as {}", obstacle.why()), obstacle.fix()));
        } else if !daemon_running && tally.accounts.keys().any(is_due) {
            advice.push(Advice::new(format!("{name} is used up, but no worker is running to make its pause"), RUN));
        } else if row.all_paused || !row.paused.is_empty() {
            let whom = if row.all_paused { "its sessions".to_owned() } else { count(row.paused.len(), "session") };
            let all = format!("`sessionwarden lift {}`", shell::for_shell(name.as_str()));
            let fix = format!("wait for its next period, or run `sessionwarden lift KEY` for one or {all} for all");
            advice.push(Advice::new(format!("{name} has paused {whom}"), fix));
        }
    }
    if !daemon_running && pauses.count_outdated(tallies, now) > 0 {
        advice.push(Advice::new("a budget that was changed or removed still pauses sessions", RUN));
    }
    let fix = "mend its store; where that is in PostgreSQL, no budget can count";
    advice.extend(unread.iter().map(|agent| Advice::new(Counted::describe_unread(agent), fix)));
    advice
}
