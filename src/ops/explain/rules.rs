//! What `explain` says of `reset.rules`.

use serde::Serialize;

use super::{Worker, when};
use crate::model::Timestamp;
use crate::policy::Session;
use crate::policy::ending::Ending;
use crate::policy::rule_resets::{Cause, Outlook, Rule, RuleResets, Wait};
use crate::policy::schedule::Schedule;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NextRuleReset {
    /// The rule whose limit is passed, else the next by the clock, else the first that selects the session.
    pub name: String,
    pub reason: Cause,
    /// Its limit is passed.
    pub due: bool,
    /// When the clock alone will bring the reset.
    pub due_at: Option<Timestamp>,
    pub held_by: Option<&'static str>,
    pub carry: usize,
    pub detail: String,
}

impl NextRuleReset {
    /// `None` if no rule selects the session.
    pub(super) fn of(rules: &RuleResets, session: &Session, ending: &Ending, worker: Worker) -> Option<Self> {
        let Schedule { settings, now, .. } = *rules.schedule;
        let named = |rule: &Rule, detail: String| Self {
            name: rule.name.clone(),
            reason: rule.cause(),
            due: true,
            due_at: None,
            held_by: None,
            carry: rule.carry.unwrap_or(settings.reset_carry),
            detail,
        };
        Some(match rules.decide(session, ending) {
            Outlook::Due(breach) => named(breach.rule, format!("Due now: {}. {}", breach.describe(), worker.does_it())),
            Outlook::Waiting(breach, wait) => {
                let due_at = if let Wait::Delayed(_, until) = wait { until } else { None };
                let until = due_at.map(|at| format!(" until {}", when(at, settings, now))).unwrap_or_default();
                let (why, because) = (breach.describe(), wait.describe(settings));
                let detail = format!("Due, since {why}; but {}{until}, because {because}.", worker.does("wait"));
                Self { due_at, held_by: Some(wait.word()), ..named(breach.rule, detail) }
            }
            Outlook::Within(next) => {
                let rule = next.map(|(rule, _)| rule).or(rules.rules_for(session).next())?;
                let limits: Vec<_> = rules.rules_for(session).map(Rule::describe).collect();
                let date = next.map(|(_, at)| format!("Next at {}. ", when(at, settings, now))).unwrap_or_default();
                let detail = format!("{date}{} it {}.", worker.does_first("reset"), limits.join(", or "));
                Self { due: false, due_at: next.map(|(_, at)| at), ..named(rule, detail) }
            }
        })
    }
}
