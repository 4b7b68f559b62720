//! What a message says that its call to a model cost.

use super::number;
use crate::model::json::{Field, text};
use crate::model::json_fields::{Fields, Place, json_fields, object};
use crate::model::spend::Spend;

/// No call to a model comes near these. A greater figure counts as not recorded, or it alone would use up a budget.
const MOST_TOKENS: f64 = 1e10;
const MOST_DOLLARS: f64 = 1e6;

json_fields! {
    /// Old transcripts can have them in a provider's own words.
    struct Tokens {
        input: "input",
        output: "output",
        cache_read: "cacheRead",
        cache_write: "cacheWrite",
        total: "totalTokens",
        providers_input: "inputTokens" | "input_tokens" | "prompt_tokens",
        providers_output: "outputTokens" | "output_tokens" | "completion_tokens",
        providers_cache_read: "cache_read_input_tokens",
        providers_cache_write: "cache_creation_input_tokens",
        providers_total: "total" | "total_tokens",
    }
}

json_fields! {
    struct Cost {
        total: "total",
        total_origin: "totalOrigin",
    }
}

#[derive(Default)]
struct Usage<'a> {
    tokens: Tokens<'a>,
    cost: Field<'a>,
    cost_fields: Cost<'a>,
}

impl<'a> Fields<'a> for Usage<'a> {
    fn place_of(&mut self, name: &str) -> Place<'_, 'a> {
        if name == "cost" { Place::Object(&mut self.cost, &mut self.cost_fields) } else { self.tokens.place_of(name) }
    }
}

/// `usage` is the message's field of that name.
pub(super) fn spend_in(usage: Field) -> Spend {
    let Usage { tokens: given, cost_fields: cost, .. } = usage.and_then(object).unwrap_or_default();
    let count = |field: Field, other: Field| {
        number(field).or_else(|| number(other)).filter(|tokens| *tokens <= MOST_TOKENS).unwrap_or(0.0) as u64
    };
    let (input, output) = (count(given.input, given.providers_input), count(given.output, given.providers_output));
    let cache_read = count(given.cache_read, given.providers_cache_read);
    let cache_write = count(given.cache_write, given.providers_cache_write);
    let tokens = match count(given.total, given.providers_total) {
        0 => [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add),
        total => total,
    };
    // The gateway records 0 for a model with no prices. Only a provider's own bill can say that a call was free.
    let recorded = number(cost.total).filter(|dollars| *dollars <= MOST_DOLLARS);
    let cost_usd = recorded.unwrap_or(0.0);
    let is_billed = || recorded.is_some() && text(cost.total_origin).is_some_and(|origin| origin == "provider-billed");
    let unpriced_tokens = if cost_usd > 0.0 || is_billed() { 0 } else { tokens };
    Spend { calls: 1, tokens, input, output, cache_read, cache_write, unpriced_tokens, cost_usd }
}
