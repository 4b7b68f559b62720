//! Budgets that are used up, or nearly. Each is told once a period: its mark has the time at which that ends.

use super::{Alert, Edit, Observed, Plan, Wording, code};
use crate::policy::budgets::{Level, Reached};

const TOLD: &str = "budget:";

pub(super) fn add(plan: &mut Plan, observed: &Observed) {
    let past = plan.marks.under(TOLD).filter(|(_, until)| *until <= plan.now);
    plan.upkeep.extend(past.map(|(name, _)| Edit::clear(name)));
    for (level, stage, topic) in
        [(Level::UsedUp, "limit", "budgets used up"), (Level::Nearly, "near", "budgets nearly used up")]
    {
        for reached in observed.budgets.iter().filter(|it| it.level == level && it.until > plan.now) {
            let mark = |stage: &str| format!("{TOLD}{stage}:{}", reached.id);
            if [mark(stage), mark("limit")].iter().any(|name| plan.marks.get(name).is_some()) {
                continue;
            }
            let (text, edits) = (describe(reached, plan.wording), vec![Edit::set(&mark(stage), reached.until)]);
            plan.alerts.push(Alert { topic, listed_by: "status", text, can_wait: false, edits });
            plan.is_urgent = true;
        }
    }
}

fn describe(reached: &Reached, wording: &Wording) -> String {
    let Reached { budget, account, used, per, .. } = reached;
    let (name, when, until) = (code(budget), per.current(), wording.time(reached.until));
    let (news, they_are) = match account {
        Some(account) => {
            (format!("Session {} has used {used} of the budget {name} {when}.", code(&account.key)), "It is")
        }
        None => (format!("The sessions of the budget {name} have together used {used} {when}."), "They are"),
    };
    let outcome = match (reached.pause, reached.level) {
        // Another budget may have paused the same sessions.
        (None, _) => format!("{they_are} not paused by this budget."),
        (Some(Err(obstacle)), _) => format!("Nothing can be paused, as {}; {}.", obstacle.why(), obstacle.fix()),
        (Some(Ok(())), Level::UsedUp) => {
            let lift = match account {
                Some(account) => wording.command_on("lift", &account.agent_id, &account.key),
                None => wording.command_on_budget("lift", budget),
            };
            let lift = lift.unwrap_or_else(|| "see `sessionwarden lift --help`".to_owned());
            format!("{they_are} paused until {until}, for everyone but you. To lift that, {lift}.")
        }
        (Some(Ok(())), _) => format!("{they_are} paused at the limit, until {until}."),
    };
    format!("{news} {outcome}")
}
