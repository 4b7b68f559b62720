//! What an entry records of a session's tokens.

use serde_json::value::RawValue;

use super::RuleSet;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Consumption {
    /// The size of the prompt at the last turn. It may be stale, so decide by [`Self::fresh_tokens`].
    pub tokens: Option<u64>,
    /// The model's context window at the last turn.
    pub context_window: Option<u64>,
    /// How often the conversation has been compacted.
    pub compactions: u64,
    marked_fresh: Option<bool>,
    has_known_version: bool,
}

impl Consumption {
    /// Takes in an entry's field, if it is one of these.
    pub(super) fn absorb(&mut self, name: &str, value: &RawValue) {
        let amount = || value.get().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        let count = || amount().map(|number| number as u64);
        match name {
            "totalTokens" => self.tokens = count(),
            "totalTokensFresh" => self.marked_fresh = value.get().parse().ok(),
            "totalTokensVersion" => self.has_known_version = value.get() == "1",
            "contextTokens" => self.context_window = count().filter(|tokens| *tokens > 0),
            "compactionCount" => self.compactions = count().unwrap_or(0),
            _ => {}
        }
    }

    /// `None` if the gateway itself would not go by the count: after a compaction or a turn that reported no usage, or,
    /// from 2026.8 on, if an earlier release counted it, which may have added up several calls.
    pub fn fresh_tokens(&self, rules: RuleSet) -> Option<u64> {
        let is_fresh = if rules.traits().trusts_unmarked_tokens {
            self.marked_fresh != Some(false)
        } else {
            self.marked_fresh == Some(true) && self.has_known_version
        };
        self.tokens.filter(|_| is_fresh)
    }

    /// How full the context is, where 1 is full. `None` if the count is stale or the window unknown.
    pub fn context_share(&self, rules: RuleSet) -> Option<f64> {
        Some(self.fresh_tokens(rules)? as f64 / self.context_window? as f64)
    }
}
