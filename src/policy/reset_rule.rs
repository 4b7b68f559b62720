//! An entry of `reset.rules`, and what shows that a conversation has passed its limit.

use crate::model::key;
use crate::model::units::show_duration;
use crate::model::{AgentId, Span};
use crate::policy::Session;
use crate::policy::rules::Selector;

/// The most messages that a reset hands on.
pub const MOST_CARRIED: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Tokens(u64),
    /// Of the context window.
    Percent(u8),
    /// Since the conversation began.
    Age(Span),
    FailedTurns(u32),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub selector: Selector,
    pub limit: Limit,
    /// In place of `reset.carry`.
    pub carry: Option<usize>,
}

/// The `cause` of a rule's reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(serde::Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Cause {
    TokensOver,
    OlderThan,
    FailedTurns,
}

#[derive(Clone, Copy, Debug)]
pub struct Breach<'a> {
    pub rule: &'a Rule,
    /// Its tokens or failed turns.
    pub found: u64,
}

impl Rule {
    /// A rule for all sessions leaves automation out, as the other scheduled resets do.
    pub fn selects(&self, agent: &AgentId, session: &Session) -> bool {
        let is_named = !self.selector.kinds.is_empty() || !self.selector.keys.is_empty();
        self.selector.matches(agent, session) && (is_named || key::automation(&session.key).is_none())
    }

    pub fn cause(&self) -> Cause {
        match self.limit {
            Limit::Tokens(_) | Limit::Percent(_) => Cause::TokensOver,
            Limit::Age(_) => Cause::OlderThan,
            Limit::FailedTurns(_) => Cause::FailedTurns,
        }
    }

    /// What ends the sentence "It is reset …".
    pub fn describe(&self) -> String {
        let when = match self.limit {
            Limit::Tokens(limit) => format!("above {limit} tokens"),
            Limit::Percent(limit) => format!("above {limit}% of its context window"),
            Limit::Age(limit) => format!("{} after its conversation began", show_duration(limit)),
            Limit::FailedTurns(limit) => format!("after {limit} failed turns in a row"),
        };
        format!("{when} ({})", self.name)
    }
}

impl Breach<'_> {
    pub fn describe(&self) -> String {
        let Self { rule, found } = self;
        let evidence = match rule.limit {
            Limit::Tokens(limit) => format!("its context holds {found} tokens, which is over {limit}"),
            Limit::Percent(limit) => format!("its context holds {found} tokens, which is over {limit}% of its window"),
            Limit::Age(limit) => format!("its conversation began over {} ago", show_duration(limit)),
            Limit::FailedTurns(1) if *found == 1 => "its conversation made its last turn fail".to_owned(),
            Limit::FailedTurns(_) => format!("its conversation made {found} turns in a row fail"),
        };
        format!("{evidence} ({})", rule.name)
    }
}
