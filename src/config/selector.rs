//! What the worker's retention rules and reset rules have in common: which sessions they select, and an age.

use serde::{Deserialize, Deserializer, de};

use super::ConfigValue;
use super::deserialize::span;
use crate::base::Result;
use crate::model::ids::non_blank;
use crate::model::key::Kind;
use crate::model::{Span, Worded};

/// Declares `WrittenRule`: a name and a selector, and then the given fields. It is a macro because serde cannot both
/// flatten a struct and refuse unknown keys.
macro_rules! written_rule {
    ($($own_fields:tt)*) => {
        use $crate::config::selector::{kinds, names};

        #[derive(Default, serde::Deserialize)]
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
            $($own_fields)*
        }

        impl WrittenRule {
            /// A rule with no name goes by the place where it is written.
            fn name(&self, place: &ConfigValue) -> String {
                $crate::model::ids::non_blank(&self.name).map_or_else(|| place.place(), str::to_owned)
            }

            fn selector(&self, place: &ConfigValue) -> Result<$crate::policy::rules::Selector> {
                use $crate::model::ids::{agent_id, canonical_channel};
                Ok($crate::policy::rules::Selector {
                    kinds: kinds(&self.kind, place)?,
                    agents: self.agent.iter().map(|id| agent_id(id)).collect(),
                    channels: self.channel.iter().map(|id| canonical_channel(id)).collect(),
                    keys: self.key.iter().map(|glob| wildmatch::WildMatch::new_case_insensitive(glob)).collect(),
                })
            }
        }
    };
}
pub(super) use written_rule;

pub fn kinds(words: &[String], place: &ConfigValue) -> Result<Vec<Kind>> {
    let kind = |word: &String| Kind::from_word(&word.replace('-', ""));
    words.iter().map(kind).collect::<Result<_, _>>().map_err(|choices| place.error(format!("kind {choices}")))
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
