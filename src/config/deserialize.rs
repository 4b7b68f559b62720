//! Lets serde read the worker's own files with the tolerance and the messages of [`ConfigValue`]: `${VAR}` is expanded, a
//! number counts as its digits, and a single value as a list of one.

use std::fmt::{self, Display};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde_path_to_error::Segment;

use super::{ConfigValue, node};
use crate::base::{Error, Result};
use crate::model::{Span, Worded};

#[derive(Debug)]
pub enum Problem {
    /// It names the file and the key already.
    Placed(Error),
    Unplaced(String),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Placed(error)
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Placed(error) => error.fmt(f),
            Self::Unplaced(problem) => problem.fmt(f),
        }
    }
}

impl std::error::Error for Problem {}

impl de::Error for Problem {
    fn custom<T: Display>(problem: T) -> Self {
        Self::Unplaced(problem.to_string())
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::Unplaced(node::unknown_key(key, known))
    }
}

impl ConfigValue<'_> {
    pub(super) fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        let failure = match serde_path_to_error::deserialize(self.clone()) {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        let path = failure.path().clone();
        match failure.into_inner() {
            Problem::Placed(error) => Err(error),
            Problem::Unplaced(problem) => Err(self.follow(&path)?.error(problem)),
        }
    }

    fn follow(&self, path: &serde_path_to_error::Path) -> Result<Self> {
        let mut node = self.clone();
        for segment in path {
            let child = match segment {
                Segment::Map { key } => node.entries()?.into_iter().find(|(name, _)| name == key).map(|(_, node)| node),
                Segment::Seq { index } => node.items()?.into_iter().nth(*index),
                Segment::Enum { .. } | Segment::Unknown => None,
            };
            node = child.unwrap_or(node);
        }
        Ok(node)
    }
}

impl<'de> Deserializer<'de> for ConfigValue<'_> {
    type Error = Problem;

    /// Every other kind of value is parsed from its text.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_string(self.text()?.unwrap_or_default())
    }

    /// For a word, where `true` deserves the list of choices and not "must be text".
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.raw().as_bool() {
            Some(flag) => visitor.visit_string(flag.to_string()),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_bool(self.flag()?.unwrap_or_default())
    }

    /// A key that is there has a value, since its object refuses nulls.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_seq(SeqDeserializer::new(self.items()?.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Problem> {
        self.refuse_nulls()?;
        visitor.visit_map(MapDeserializer::new(self.entries()?.into_iter()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map enum ignored_any
    }
}

impl IntoDeserializer<'_, Problem> for ConfigValue<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// For `deserialize_with`, on a key that may be left out.
pub fn parsed<'de, D: Deserializer<'de>, T>(
    value: D,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, D::Error> {
    parse(&String::deserialize(value)?).map(Some).map_err(de::Error::custom)
}

/// A bare number could be minutes or days, so only 0 may go without a unit.
pub fn span<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Span>, D::Error> {
    parsed(value, |text| if text.trim() == "0" { Ok(Span::ZERO) } else { node::duration(text, None) })
}

pub fn word<'de, D: Deserializer<'de>, T: Worded>(value: D) -> Result<Option<T>, D::Error> {
    /// This is how serde's derive asks for an identifier.
    #[derive(serde::Deserialize)]
    #[serde(field_identifier)]
    enum Word {
        Any(String),
    }
    let Word::Any(text) = Word::deserialize(value)?;
    T::from_word(&text).map(Some).map_err(de::Error::custom)
}
