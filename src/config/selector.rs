//! What the worker's retention rules and reset rules have in common: which sessions they select, and an age.

use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

use super::ConfigValue;
use super::deserialize::span;
use crate::base::Result;
use crate::model::ids::{self, canonical_channel, non_blank};
use crate::model::key::Kind;
use crate::model::{Span, Worded};
use crate::policy::rules::Selector;

/// Each rule has these fields itself, as serde cannot both flatten a struct and refuse unknown keys.
pub struct WrittenSelector {
    pub kind: Vec<String>,
    pub agent: Vec<String>,
    pub channel: Vec<String>,
    pub key: Vec<String>,
}

impl WrittenSelector {
    pub fn check(self, place: &ConfigValue) -> Result<Selector> {
        let kind = |word: &String| {
            Kind::from_word(&word.replace('-', "")).map_err(|choices| place.error(format!("kind {choices}")))
        };
        Ok(Selector {
            kinds: self.kind.iter().map(kind).collect::<Result<_>>()?,
            agents: self.agent.iter().map(|id| ids::agent_id(id)).collect(),
            channels: self.channel.iter().map(|id| canonical_channel(id)).collect(),
            keys: self.key.iter().map(|glob| WildMatch::new_case_insensitive(glob)).collect(),
        })
    }
}

/// An empty list would quietly select every session.
pub fn names<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    let written = Vec::<String>::deserialize(value)?;
    let names: Vec<String> = written.iter().filter_map(|name| non_blank(name)).map(str::to_owned).collect();
    if names.is_empty() {
        return Err(de::Error::custom("is empty; name something, or leave the key out"));
    }
    Ok(names)
}

pub fn positive_span<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Span>, D::Error> {
    match span(value)? {
        Some(Span::ZERO) => Err(de::Error::custom("must be more than 0")),
        age => Ok(age),
    }
}
