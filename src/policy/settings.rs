//! Everything that the configs decide, with defaults filled in.

use super::admission::AccessRules;
use super::budgets::Budget;
use super::commands::Commands;
use super::live::LiveRules;
use super::maintenance::{Maintenance, Timers};
use super::reset_blocks::ResetBlocks;
use super::routing::Routing;
use super::rules::{Keep, Rule, TextRule};
use super::sender_limits::SenderLimits;
use super::{RuleSet, Session, Traits, reset_rule};
use crate::model::time::Zone;
use crate::model::{AgentId, Span};

#[derive(Clone, Debug)]
pub struct Settings {
    pub rules: RuleSet,
    pub traits: Traits,
    pub zone: Zone,
    pub routing: Routing,
    pub reset: ResetBlocks,
    /// The worker's own.
    pub reset_rules: Vec<reset_rule::Rule>,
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
    pub text_rules: Vec<TextRule>,
    /// From a rule's deletion, or the pass that finds a conversation due, to its erasure.
    pub erase_grace: Span,
    pub budgets: Vec<Budget>,
    pub access_rules: AccessRules,
    pub commands: Commands,
    pub sender_limits: SenderLimits,
}

impl Settings {
    /// The position of the retention rule that decides for the session, which is the first that matches it.
    pub fn retention_rule(&self, agent: &AgentId, session: &Session) -> Option<usize> {
        self.retention_rules.iter().position(|rule| rule.matches(agent, session))
    }

    /// The rule that decides for the session, if that keeps it for ever.
    pub fn keeps_forever(&self, agent: &AgentId, session: &Session) -> Option<&Rule> {
        let rule = &self.retention_rules[self.retention_rule(agent, session)?];
        (rule.keep == Keep::Forever).then_some(rule)
    }
}
