//! The tokens and the cost of one call to a model, or of many together.

use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spend {
    pub calls: u64,
    /// All of them, the cached ones too.
    pub tokens: u64,
    /// The part of the prompt that was neither read from a cache nor written to one.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The tokens of the calls for which the gateway recorded no cost.
    pub unpriced_tokens: u64,
    /// Of the other calls.
    pub cost_usd: f64,
}

impl Spend {
    pub fn is_empty(&self) -> bool {
        self.tokens == 0 && self.cost_usd == 0.0
    }

    /// In US dollars; `None` if none of its tokens has a price. It is rounded, as a long sum of floats drifts.
    pub fn cost(&self) -> Option<f64> {
        let is_unknown = self.cost_usd == 0.0 && self.tokens > 0 && self.unpriced_tokens == self.tokens;
        (!is_unknown).then(|| (self.cost_usd * 1e8).round() / 1e8)
    }

    /// `$6.50`, or `$6.50+` if a part has no price, or `unknown`.
    pub fn show_cost(&self) -> String {
        match self.cost() {
            None => "unknown".into(),
            Some(cost) if self.unpriced_tokens > 0 => format!("{}+", show_dollars(cost)),
            Some(cost) => show_dollars(cost),
        }
    }
}

/// It saturates, as the counts come from outside.
impl AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            calls: self.calls.saturating_add(other.calls),
            tokens: self.tokens.saturating_add(other.tokens),
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            unpriced_tokens: self.unpriced_tokens.saturating_add(other.unpriced_tokens),
            cost_usd: self.cost_usd + other.cost_usd,
        };
    }
}

/// `$6.50`. Less than a cent gets four places, so that it does not look free.
pub fn show_dollars(dollars: f64) -> String {
    if dollars > 0.0 && dollars < 0.01 { format!("${:.4}", dollars.max(0.0001)) } else { format!("${dollars:.2}") }
}

/// `950`, `2.0M` or `225M`.
pub fn show_tokens(tokens: u64) -> String {
    // From 999,500 on, thousands would be rounded to 1000k.
    let units = [(1e9, "B"), (1e6, "M"), (1e3, "k")];
    let Some((size, unit)) = units.into_iter().find(|(size, _)| tokens as f64 >= size * 0.9995) else {
        return tokens.to_string();
    };
    let amount = tokens as f64 / size;
    if amount < 99.95 { format!("{amount:.1}{unit}") } else { format!("{amount:.0}{unit}") }
}
