//! What the plugin could do beside the gateway, and can no longer. A mark stands for each ability that it had.

use super::{Alert, Edit, Observed, Plan, code};
use crate::policy::live::{Abilities, Ability, Plugin};

/// As of the last login.
#[derive(Clone, PartialEq)]
pub struct PluginAbilities {
    pub release: String,
    pub plugin: Plugin,
    pub abilities: Abilities,
    /// A trial of this build could give some back.
    pub is_untried: bool,
}

fn mark(ability: Ability) -> String {
    // Its name in a stored trial, which does not change.
    format!("able:{}", serde_json::json!(ability).as_str().unwrap_or_default())
}

pub(super) fn add(plan: &mut Plan, observed: &Observed) {
    let Some(now) = observed.plugin else { return };
    let had = |ability: &Ability| plan.marks.get(&mark(*ability)).is_some();
    let gained: Vec<_> =
        now.abilities.usable().filter(|it| !had(it)).map(|it| Edit::set(&mark(it), plan.now)).collect();
    let lost: Vec<_> = now.abilities.lacking().filter(had).collect();
    plan.upkeep.extend(gained);
    if lost.is_empty() {
        return;
    }
    let fix = match now.plugin {
        Plugin::Missing => "The gateway has not loaded the plugin; run `sessionwarden setup`".to_owned(),
        Plugin::Outdated(_) => "The gateway has another version of the plugin; run `sessionwarden setup`".to_owned(),
        _ if now.is_untried => "This build has not been tried; run `sessionwarden prove`".to_owned(),
        _ => format!("For the reason, see {}", plan.wording.list("status")),
    };
    let edits = lost.iter().map(|ability| Edit::clear(&mark(*ability))).collect();
    let text = format!(
        "The gateway runs OpenClaw {}, and beside it sessionwarden has lost: {}. {fix}.",
        code(&now.release),
        Ability::list(lost)
    );
    plan.alerts.push(Alert { topic: "lost abilities", listed_by: "status", text, can_wait: false, edits });
}
