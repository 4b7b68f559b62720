//! Everything that the configs decide, with defaults filled in.

use super::admission::AccessRules;
use super::commands::Commands;
use super::holds::Timers;
use super::live::LiveRules;
use super::maintenance::Maintenance;
use super::reset_rules::ResetRules;
use super::routing::Routing;
use super::rules::Rule;
use super::sender_limits::SenderLimits;
use super::{RuleSet, rule_resets};
use crate::model::Span;
use crate::model::time::Zone;

#[derive(Clone, Debug)]
pub struct Settings {
    pub rules: RuleSet,
    pub zone: Zone,
    pub routing: Routing,
    pub reset: ResetRules,
    /// The worker's own.
    pub reset_rules: Vec<rule_resets::Rule>,
    /// How many messages a scheduled reset hands to the next conversation.
    pub reset_carry: usize,
    /// How long after a message a scheduled reset holds back.
    pub quiet: Span,
    /// The gateway has hooks that run on a reset, which a direct reset would skip.
    pub reset_hooks: bool,
    pub live: LiveRules,
    pub maintenance: Maintenance,
    pub gateway_timers: Timers,
    pub retention_rules: Vec<Rule>,
    pub access_rules: AccessRules,
    pub commands: Commands,
    pub sender_limits: SenderLimits,
}
