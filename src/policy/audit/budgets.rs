//! Budgets that cannot count, tell or pause as they seem to.

use super::Finding;
use crate::model::key::Kind;
use crate::model::spend::show_tokens;
use crate::policy::budgets::{Budget, Limit, NoPause, Tally};
use crate::policy::owner::Owners;

/// What the budgets depend on, besides their tallies.
pub struct BudgetNeeds<'a> {
    pub obstacles: &'a [NoPause],
    pub owners: &'a Owners,
    pub are_alerts_on: bool,
    /// Some agent runs its heartbeats in a session of their own.
    pub isolates_heartbeats: bool,
}

pub fn idle_budgets(tallies: &[Tally], needs: &BudgetNeeds) -> Vec<Finding> {
    let mut findings = Vec::new();
    for tally in tallies {
        let Budget { name, selector, limit, per, .. } = tally.budget;
        let pauses = tally.budget.pauses();
        for obstacle in needs.obstacles.iter().filter(|_| pauses) {
            let problem = format!("{name} can pause nobody, as {}", obstacle.why());
            findings.push(Finding::new("budget-cannot-pause", problem, obstacle.fix()));
        }
        if needs.owners.is_empty() {
            let also = if pauses { ", and its pause spares no owner's messages" } else { "" };
            let problem = format!("{name} has no owner to tell{also}");
            findings.push(Finding::new("budget-tells-nobody", problem, needs.owners.how_to_name()));
        } else if !pauses && !needs.are_alerts_on {
            let problem = format!("{name} only alerts, and alerts.enabled is false");
            findings.push(Finding::new("budget-tells-nobody", problem, "set alerts.enabled to true"));
        } else if !pauses && needs.obstacles.contains(&NoPause::NoPlugin) {
            let problem =
                format!("{name} only alerts, and the gateway lacks this version of the plugin, which sends alerts");
            findings.push(Finding::new("budget-tells-nobody", problem, NoPause::NoPlugin.fix()));
        }
        if matches!(limit, Limit::Cost(_)) && tally.total.unpriced_tokens > 0 {
            let (tokens, when) = (show_tokens(tally.total.unpriced_tokens), per.current());
            findings.push(Finding::new(
                "budget-without-prices",
                format!("{name} limits cost, but misses {tokens} tokens {when}, from models with no prices"),
                "limit tokens instead, or set cost for those models under models.providers in openclaw.json; \
                 `sessionwarden usage --by model` names them",
            ));
        }
        if selector.kinds == [Kind::Heartbeat] && tally.accounts.is_empty() && !needs.isolates_heartbeats {
            findings.push(Finding::new(
                "rule-matches-nothing",
                format!("{name} selects heartbeat sessions, but heartbeats run in the main session"),
                "set agents.defaults.heartbeat.isolatedSession to true, or select key: \"main\"",
            ));
        }
    }
    findings
}
