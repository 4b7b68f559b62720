//! An entry of `reset.rules` in the worker's file, and `carry`.

use serde::Deserializer;

use super::deserialize::parsed;
use super::selector::{positive_span, written_rule};
use super::{ConfigValue, node};
use crate::base::Result;
use crate::model::Span;
use crate::policy::rule_resets::{Limit, MOST_CARRIED, Rule};

written_rule! {
    #[serde(deserialize_with = "tokens_over")]
    tokens_over: Option<Limit>,
    #[serde(deserialize_with = "positive_span")]
    older_than: Option<Span>,
    #[serde(deserialize_with = "failed_turns")]
    failed_turns: Option<Limit>,
    #[serde(deserialize_with = "carry")]
    carry: Option<usize>,
}

impl WrittenRule {
    pub fn check(self, place: &ConfigValue) -> Result<Rule> {
        let limit = match [self.tokens_over, self.older_than.map(Limit::Age), self.failed_turns] {
            [Some(limit), None, None] | [None, Some(limit), None] | [None, None, Some(limit)] => limit,
            _ => return Err(place.error("needs exactly one of tokensOver, olderThan and failedTurns")),
        };
        Ok(Rule { name: self.name(place), selector: self.selector(place)?, limit, carry: self.carry })
    }
}

fn tokens_over<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Limit>, D::Error> {
    parsed(value, |text| {
        let limit = match text.trim().strip_suffix('%') {
            Some(percent) => node::whole_number(percent, 1..=100).map(Limit::Percent),
            None => node::whole_number(text, 1..=1 << 40).map(Limit::Tokens),
        };
        limit.map_err(|_| {
            "must be a whole number of tokens, such as 120000, or a share of the context window, such as \"90%\"".into()
        })
    })
}

fn failed_turns<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Limit>, D::Error> {
    parsed(value, |text| node::whole_number(text, 1..=1000).map(Limit::FailedTurns))
}

pub fn carry<'de, D: Deserializer<'de>>(value: D) -> Result<Option<usize>, D::Error> {
    parsed(value, |text| node::whole_number(text, 0..=MOST_CARRIED as u64))
}
