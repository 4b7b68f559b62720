//! An entry of `retention.rules` in the worker's file.

use serde::{Deserialize, Deserializer};

use super::deserialize::{parsed, word};
use super::selector::{WrittenSelector, names, positive_span};
use super::{ConfigValue, node};
use crate::base::Result;
use crate::model::Span;
use crate::model::ids::{self, non_blank};
use crate::model::key::Kind;
use crate::policy::rules::{Disposal, Keep, Rule};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WrittenRule {
    name: String,
    #[serde(deserialize_with = "names")]
    kind: Vec<String>,
    #[serde(deserialize_with = "names")]
    agent: Vec<String>,
    #[serde(deserialize_with = "names")]
    channel: Vec<String>,
    #[serde(deserialize_with = "names")]
    key: Vec<String>,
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
    /// `place` is where it is written, which names a rule that has no name.
    pub fn check(self, place: &ConfigValue) -> Result<Rule> {
        let keep = match [self.older_than.map(Keep::For), self.keep_last, self.keep] {
            [Some(keep), None, None] | [None, Some(keep), None] | [None, None, Some(keep)] => keep,
            _ => return Err(place.error("needs exactly one of olderThan, keepLast and keep")),
        };
        let selector = WrittenSelector { kind: self.kind, agent: self.agent, channel: self.channel, key: self.key };
        let selector = selector.check(place)?;
        if matches!(keep, Keep::Last(_)) && selector.kinds.iter().any(|kind| *kind != Kind::Cron) {
            return Err(place.error("keepLast counts the runs of a cron job, so kind can only be cron"));
        }
        Ok(Rule {
            name: non_blank(&self.name).map_or_else(|| place.place(), str::to_owned),
            selector,
            keep,
            disposal: self.action,
        })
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
