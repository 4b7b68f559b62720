//! The entries of `budgets` in the worker's file.

use serde::Deserializer;

use super::deserialize::{parsed, word};
use super::selector::written_rule;
use super::{ConfigValue, node};
use crate::base::Result;
use crate::model::ids::{fold, non_blank};
use crate::policy::budgets::{Action, Budget, Limit, Period};

written_rule! {
    #[serde(deserialize_with = "tokens")]
    tokens: Option<Limit>,
    #[serde(deserialize_with = "cost")]
    cost: Option<Limit>,
    #[serde(deserialize_with = "word")]
    per: Option<Period>,
    together: bool,
    #[serde(deserialize_with = "word")]
    action: Option<Action>,
    say: Option<String>,
}

/// `list` is where they are written.
pub fn check_all(written: Vec<WrittenRule>, list: &ConfigValue) -> Result<Vec<Budget>> {
    let mut budgets: Vec<Budget> = Vec::new();
    for (budget, place) in written.into_iter().zip(list.items()?) {
        let budget = budget.check(&place)?;
        if budgets.iter().any(|earlier| fold(&earlier.name) == fold(&budget.name)) {
            return Err(place.error(format!("an earlier budget is named {:?} too; give each its own", budget.name)));
        }
        budgets.push(budget);
    }
    Ok(budgets)
}

impl WrittenRule {
    fn check(self, place: &ConfigValue) -> Result<Budget> {
        let limit = self.tokens.xor(self.cost);
        let limit =
            limit.ok_or_else(|| place.error("needs exactly one of tokens and cost; for both, write two budgets"))?;
        let per = self.per.ok_or_else(|| place.error("needs per: \"day\", \"week\" or \"month\""))?;
        if self.say.is_some() && self.action.is_none() {
            return Err(place.error("say is for a session that is paused; add action: \"pause\", or leave say out"));
        }
        Ok(Budget {
            name: self.name(place),
            selector: self.selector(place)?,
            limit,
            per,
            together: self.together,
            action: self.action.unwrap_or(Action::Alert),
            say: self.say.as_deref().and_then(non_blank).map(str::to_owned),
        })
    }
}

fn tokens<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Limit>, D::Error> {
    parsed(value, |text| {
        let limit = node::whole_number(text, 1..=1 << 53).map(Limit::Tokens);
        limit.map_err(|_| "must be a whole number above 0, in plain digits, such as 2000000".into())
    })
}

fn cost<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Limit>, D::Error> {
    parsed(value, |text| match text.trim().trim_start_matches('$').parse::<f64>() {
        Ok(dollars) if (Limit::LEAST_COST..=1e9).contains(&dollars) => Ok(Limit::Cost(dollars)),
        _ => Err("must be a number of US dollars above 0, such as 5 or 0.50".into()),
    })
}
