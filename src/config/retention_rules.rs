//! An entry of `retention.rules` in the worker's file.

use serde::Deserializer;

use super::deserialize::{parsed, word};
use super::selector::{positive_span, written_rule};
use super::{ConfigValue, node};
use crate::base::Result;
use crate::model::Span;
use crate::model::ids;
use crate::model::key::Kind;
use crate::policy::rules::{Disposal, Keep, Rule};

written_rule! {
    #[serde(deserialize_with = "positive_span")]
    older_than: Option<Span>,
    #[serde(deserialize_with = "keep_last")]
    keep_last: Option<Keep>,
    #[serde(deserialize_with = "forever")]
    keep: Option<Keep>,
    #[serde(deserialize_with = "word")]
    action: Option<Disposal>,
}

impl WrittenRule {
    pub fn check(self, place: &ConfigValue) -> Result<Rule> {
        let keep = match [self.older_than.map(Keep::For), self.keep_last, self.keep] {
            [Some(keep), None, None] | [None, Some(keep), None] | [None, None, Some(keep)] => keep,
            _ => return Err(place.error("needs exactly one of olderThan, keepLast and keep")),
        };
        let selector = self.selector(place)?;
        if matches!(keep, Keep::Last(_)) && selector.kinds.iter().any(|kind| *kind != Kind::Cron) {
            return Err(place.error("keepLast counts the runs of a cron job, so kind can only be cron"));
        }
        Ok(Rule { name: self.name(place), selector, keep, disposal: self.action })
    }
}

fn keep_last<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Keep>, D::Error> {
    parsed(value, |text| node::whole_number(text, 1..=1 << 32).map(Keep::Last))
}

fn forever<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Keep>, D::Error> {
    parsed(value, |word| match ids::fold(word).as_str() {
        "forever" | "for ever" => Ok(Keep::Forever),
        _ => Err("must be \"forever\"; for an age, write olderThan".into()),
    })
}
