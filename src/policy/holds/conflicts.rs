//! The rules that the gateway will not honour, each with the setting to change.

use std::collections::BTreeSet;

use super::{AS_GOOD_AS_FOR_EVER, Hold, Holds, Setting};
use crate::model::key::Kind;
use crate::model::units::show_duration;
use crate::policy::audit::Finding;
use crate::policy::live::GET_PLUGIN;
use crate::policy::rules::{Keep, Rule};
use crate::policy::{Capabilities, GatewayState, Session, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    /// A pin does not stop it.
    Setting(Setting),
    /// A pin would, but the running gateway has no plugin with which to make one.
    NoPlugin,
}

/// Over all stores: the position of each such rule, with what is in its way.
#[derive(Default)]
pub struct Conflicts(BTreeSet<(usize, Obstacle)>);

impl Conflicts {
    /// Those that the settings alone show. A cron run or a sub-agent is often gone before anyone looks.
    pub fn in_settings(settings: &Settings, capabilities: Capabilities) -> Self {
        let mut found = BTreeSet::new();
        if capabilities.gateway == GatewayState::NeverRan {
            return Self(found);
        }
        for (position, rule) in settings.retention_rules.iter().enumerate() {
            let names = |kind| rule.selector.keys.is_empty() && rule.selector.kinds.contains(&kind);
            let timers = [
                (Setting::CronRuns, names(Kind::Cron) || matches!(rule.keep, Keep::Last(_))),
                (Setting::Subagents, names(Kind::Subagent)),
            ];
            for (setting, is_named) in timers {
                let is_outlasted = |limit| !matches!(rule.keep, Keep::For(age) if age <= limit);
                if is_named && setting.age(settings).is_some_and(is_outlasted) {
                    found.insert((position, Obstacle::Setting(setting)));
                }
            }
        }
        Self(found)
    }

    pub fn add_store(&mut self, holds: Holds, sessions: &[Session], has_plugin: &dyn Fn() -> bool) {
        if holds.capabilities.gateway == GatewayState::NeverRan {
            return;
        }
        for session in sessions {
            let Some(hold) = holds.of(session) else { continue };
            if hold.pin_from.is_none() {
                self.0.insert((hold.rule, Obstacle::Setting(hold.against.setting)));
            } else if !session.facts.held && holds.capabilities.is_live() && !has_plugin() {
                self.0.insert((hold.rule, Obstacle::NoPlugin));
            }
        }
    }

    pub fn findings(&self, settings: &Settings) -> Vec<Finding> {
        let finding = |&(position, obstacle): &(usize, Obstacle)| {
            let rule = &settings.retention_rules[position];
            let problem = format!("{}, but {}", rule.describe(), obstacle.describe(settings));
            Finding::new("rule-not-held", problem, obstacle.fix(rule))
        };
        self.0.iter().map(finding).collect()
    }
}

impl Obstacle {
    fn describe(self, settings: &Settings) -> String {
        let Self::Setting(setting) = self else {
            return "the gateway does not read that rule, and beside it the worker needs the plugin to pin a session"
                .into();
        };
        let limit = setting.describe(settings);
        match setting {
            Setting::CronRuns => format!("the gateway deletes cron runs after {limit}, pinned or not"),
            Setting::Subagents => {
                format!("the gateway deletes a sub-agent that has a timer after {limit}, pinned or not")
            }
            Setting::PruneAfter | Setting::Dashboards => {
                format!("the gateway goes by {limit}, and heeds no pin on a child session, or in 2026.7 on any")
            }
        }
    }

    fn fix(self, rule: &Rule) -> String {
        let Self::Setting(setting) = self else { return GET_PLUGIN.into() };
        let value = match (setting, rule.keep) {
            (Setting::CronRuns | Setting::Dashboards, _) => "false".to_owned(),
            (Setting::Subagents, _) => "0".to_owned(),
            // Twice, so that a rule which archives gets there well before the gateway deletes.
            (Setting::PruneAfter, Keep::For(age)) => show_duration(age * 2),
            (Setting::PruneAfter, _) => show_duration(AS_GOOD_AS_FOR_EVER),
        };
        format!("run `openclaw config set {setting} {value}`")
    }
}

impl Hold {
    /// For one that is not made: why not, and what to do.
    pub fn describe_obstacle(&self, settings: &Settings) -> String {
        let rule = &settings.retention_rules[self.rule];
        let (obstacle, why) = match self.pin_from {
            Some(_) => (Obstacle::NoPlugin, "the worker needs the plugin to pin it"),
            None => (Obstacle::Setting(self.against.setting), "no pin stops the gateway here"),
        };
        format!("{}, but {why}; {}", rule.describe(), obstacle.fix(rule))
    }
}
