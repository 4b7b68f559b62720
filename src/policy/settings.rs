//! Everything that the configs decide, with defaults filled in.

use super::admission::Doors;
use super::commands::Commands;
use super::live::LiveRules;
use super::reset::ResetRules;
use super::retention::Maintenance;
use super::routing::Routing;
use super::rules::Rule;
use super::time::{DAY, Millis, Zone};
use super::worded_enum;

worded_enum! {
    /// Gateway releases differ in their defaults. The differences are data for one engine.
    pub enum RuleSet {
        V7 = "2026.7",
        V8 = "2026.8",
        V9 = "2026.9",
    }
}

impl RuleSet {
    pub fn resets_daily_by_default(self) -> bool {
        self == Self::V7
    }

    pub fn default_max_entries(self) -> usize {
        if self == Self::V9 { 5000 } else { 500 }
    }

    pub fn keeps_direct_messages(self) -> bool {
        self == Self::V9
    }

    pub fn default_dashboard_age(self) -> Option<Millis> {
        (self != Self::V7).then_some(7 * DAY)
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub rules: RuleSet,
    pub zone: Zone,
    pub routing: Routing,
    pub reset: ResetRules,
    /// How long after a message a scheduled reset holds back.
    pub quiet: Millis,
    /// The gateway has hooks that run on a reset, which a direct reset would skip.
    pub reset_hooks: bool,
    pub live: LiveRules,
    pub maintenance: Maintenance,
    pub retention_rules: Vec<Rule>,
    pub doors: Doors,
    pub commands: Commands,
}
