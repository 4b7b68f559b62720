//! An entry of `retention.rules` in the worker's file.

use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

use super::deserialize::{parsed, span, word};
use super::{ConfigValue, node};
use crate::base::Result;
use crate::model::ids::{self, canonical_channel, non_blank};
use crate::model::key::Kind;
use crate::model::{Span, Worded};
use crate::policy::rules::{Disposal, Keep, Rule};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct WrittenRule {
    name: String,
    #[serde(deserialize_with = "selector")]
    kind: Vec<String>,
    #[serde(deserialize_with = "selector")]
    agent: Vec<String>,
    #[serde(deserialize_with = "selector")]
    channel: Vec<String>,
    #[serde(deserialize_with = "selector")]
    key: Vec<String>,
    #[serde(deserialize_with = "older_than")]
    older_than: Option<Keep>,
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
        let keep = match [self.older_than, self.keep_last, self.keep] {
            [Some(keep), None, None] | [None, Some(keep), None] | [None, None, Some(keep)] => keep,
            _ => return Err(place.error("needs exactly one of olderThan, keepLast and keep")),
        };
        let kind = |word: &String| {
            Kind::from_word(&word.replace('-', "")).map_err(|choices| place.error(format!("kind {choices}")))
        };
        let kinds: Vec<Kind> = self.kind.iter().map(kind).collect::<Result<_>>()?;
        if matches!(keep, Keep::Last(_)) && kinds.iter().any(|kind| *kind != Kind::Cron) {
            return Err(place.error("keepLast counts the runs of a cron job, so kind can only be cron"));
        }
        Ok(Rule {
            name: non_blank(&self.name).map_or_else(|| place.place(), str::to_owned),
            kinds,
            agents: self.agent.iter().map(|id| ids::agent_id(id)).collect(),
            channels: self.channel.iter().map(|id| canonical_channel(id)).collect(),
            keys: self.key.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect(),
            keep,
            disposal: self.action,
        })
    }
}

/// An empty selector would quietly select every session.
fn selector<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    let written = Vec::<String>::deserialize(value)?;
    let names: Vec<String> = written.iter().filter_map(|name| non_blank(name)).map(str::to_owned).collect();
    if names.is_empty() {
        return Err(de::Error::custom("is empty; name something, or leave the key out"));
    }
    Ok(names)
}

fn older_than<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Keep>, D::Error> {
    match span(value)? {
        Some(Span::ZERO) => Err(de::Error::custom("must be more than 0")),
        age => Ok(age.map(Keep::For)),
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
