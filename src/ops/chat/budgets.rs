//! `/warden lift`, and the budgets in `/warden`.

use super::Asked;
use crate::base::Result;
use crate::base::text::count;
use crate::model::markup::literal;
use crate::ops::budgets::lift;
use crate::ops::status::BudgetStatus;

/// Of the budgets, and of the sessions that each has paused.
const SHOWN: usize = 3;

impl Asked<'_> {
    /// It changes no session, so it need not wait for the answer to go out.
    pub(super) fn lift(self, typed: Option<&str>) -> Result<String> {
        let mut runner = self.runner.clone();
        runner.options.agent = Some(self.own.store.agent.clone());
        let result = lift(&runner, typed.unwrap_or(&self.own.key), false)?;
        let whom = match &result.session {
            Some(session) => self.name(&session.agent_id, &session.key),
            None => "the sessions of that budget".to_owned(),
        };
        let zone = &self.pass.env.directory.settings.zone;
        Ok(match result.lifted.iter().map(|pause| pause.until).min() {
            Some(until) => format!("Done: the pause is lifted for {whom}, until {} {}.", zone.show(until), zone.name),
            None => format!("There is no pause to lift for {whom}. `/warden` shows what is paused."),
        })
    }

    /// The fullest budgets. Only for the owner in private.
    pub(super) fn describe_budgets(self, all: &[BudgetStatus]) -> Vec<String> {
        let mut budgets: Vec<_> = all.iter().collect();
        budgets.sort_by(|a, b| b.used.share.total_cmp(&a.used.share));
        let describe = |budget: &&BudgetStatus| {
            let (name, highest) = (&budget.used.name, budget.highest.as_ref());
            let by = highest.map(|it| format!(", by {}", self.name(&it.agent_id, &it.key))).unwrap_or_default();
            let mut lines = vec![format!("**budget** {}: {}{by}", literal(name), budget.amount)];
            if budget.all_paused {
                lines.push(format!("Its sessions are paused. Send {}", literal(&format!("/warden lift {name}"))));
            } else if !budget.paused.is_empty() {
                lines.push(format!("It has paused {}. Send", count(budget.paused.len(), "session")));
                lines.extend(budget.paused.iter().take(SHOWN).map(|it| self.verb("lift", &it.agent_id, &it.key)));
            }
            lines.join("\n")
        };
        budgets.iter().take(SHOWN).map(describe).collect()
    }
}
