//! Reset rules that never fire.

use super::Finding;
use crate::model::ids::canonical_channel;
use crate::policy::Settings;
use crate::policy::reset::{Mode, ResetBlock, ResetType};

pub fn dead_reset_rules(settings: &Settings) -> Vec<Finding> {
    let rules = &settings.reset;
    let mut findings = Vec::new();
    let mut check = |rule: &ResetBlock, mode: Mode, idle_minutes: Option<u32>| {
        let source = &rule.source;
        let (problem, fix) = match (mode, idle_minutes.unwrap_or(0)) {
            (Mode::Idle, 0) if rule.at_hour.is_some() => (
                format!("{source} has mode \"idle\" but no idleMinutes, so it never resets"),
                "set mode to \"daily\"; or remove atHour and add idleMinutes",
            ),
            (Mode::Idle, 0) => {
                (format!("{source} has mode \"idle\" but no idleMinutes, so it never resets"), "add idleMinutes")
            }
            (Mode::Idle, _) if rule.at_hour.is_some() && rule.mode.is_some() => {
                (format!("{source}.atHour never fires under mode \"idle\""), "remove atHour")
            }
            (Mode::None, _) if rule.idle_minutes.is_some() || rule.at_hour.is_some() => (
                format!("{source} has mode \"none\", so its idleMinutes and atHour never fire"),
                "remove them; or for resets, set mode to \"daily\" with atHour or to \"idle\" with idleMinutes",
            ),
            // The longest day, at the end of summer time, has 25 hours.
            (Mode::Daily, 1500..) => (
                format!("{source} resets daily, so an idle limit of over a day never fires"),
                "set mode to \"idle\", with no atHour; or give it an idleMinutes of under a day",
            ),
            _ => return,
        };
        findings.push(Finding::new("reset-never-fires", problem, fix));
    };
    if let Some(base) = &rules.base {
        check(base, base.mode.unwrap_or(Mode::Daily), base.idle_minutes.or(rules.legacy_idle_minutes));
    }
    for (reset_type, rule) in rules.by_type.iter().flatten() {
        let policy = rules.policy(settings.rules, *reset_type, None);
        check(rule, policy.mode, policy.idle_minutes);
    }
    let (reachable, misspelt): (Vec<_>, Vec<_>) =
        rules.by_channel.iter().partition(|(name, _)| canonical_channel(name) == **name);
    for (name, rule) in reachable {
        let policy = rules.policy(settings.rules, ResetType::Direct, Some(name));
        check(rule, policy.mode, policy.idle_minutes);
    }
    for (name, rule) in misspelt {
        let problem = format!(
            "{} never matches, because a message's channel is looked up by its lower-case, canonical name",
            rule.source
        );
        findings.push(Finding::new("reset-never-fires", problem, format!("rename it to {}", canonical_channel(name))));
    }
    findings
}
