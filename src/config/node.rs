//! A place in a config. Reading one expands `${VAR}`, and an error names the file and the key.
//! What is never read can never cause an error.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::Document;
use super::document::BROKEN;
use crate::base::{Error, Result};
use crate::model::ids::non_blank;
use crate::model::units::{parse_duration, parse_size};
use crate::model::{Span, Worded};

#[derive(Clone, Debug)]
pub struct ConfigValue<'a> {
    document: &'a Document,
    keys: Vec<String>,
    value: &'a Value,
}

impl<'a> ConfigValue<'a> {
    pub(super) fn root(document: &'a Document, value: &'a Value) -> Self {
        Self { document, keys: Vec::new(), value }
    }

    fn child(&self, key: String, value: &'a Value) -> Result<Self> {
        let node = Self { document: self.document, keys: [self.keys.as_slice(), &[key]].concat(), value };
        node.check_include()?;
        Ok(node)
    }

    fn check_include(&self) -> Result<()> {
        self.value.get(BROKEN).and_then(Value::as_str).map_or(Ok(()), |problem| Err(Error::usage(problem)))
    }

    /// Such as `bindings[0].match`.
    pub fn place(&self) -> String {
        self.keys.join(".").replace(".[", "[")
    }

    pub fn error(&self, problem: impl Display) -> Error {
        Error::usage(format!("{}: {}: {problem}", self.document.file_of(&self.keys).display(), self.place()))
    }

    /// Unexpanded.
    pub fn raw(&self) -> &'a Value {
        self.value
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub fn if_set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    fn object(&self) -> Result<Option<&'a serde_json::Map<String, Value>>> {
        self.check_include()?;
        match self.value {
            Value::Null => Ok(None),
            Value::Object(fields) => Ok(Some(fields)),
            _ => Err(self.error("must be an object, in braces")),
        }
    }

    /// Follows a dotted path. A missing key gives a node that is not set.
    pub fn get(&self, path: &str) -> Result<Self> {
        path.split('.').try_fold(self.clone(), |node, key| {
            node.child(key.to_owned(), node.object()?.and_then(|fields| fields.get(key)).unwrap_or(&Value::Null))
        })
    }

    pub fn entries(&self) -> Result<Vec<(&'a str, Self)>> {
        let fields = self.object()?.into_iter().flatten();
        fields.map(|(key, value)| Ok((key.as_str(), self.child(key.clone(), value)?))).collect()
    }

    /// A single value counts as a list of one.
    pub fn items(&self) -> Result<Vec<Self>> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => {
                items.iter().enumerate().map(|(at, item)| self.child(format!("[{at}]"), item)).collect()
            }
            _ => Ok(vec![self.clone()]),
        }
    }

    /// JSON5's `Infinity` and `NaN` arrive as null. Taking `pruneAfter: Infinity` for "not set" would prune at 30 days.
    pub fn refuse_nulls(&self) -> Result<()> {
        for (_, node) in self.entries()? {
            if !node.is_set() {
                return Err(node.error("cannot be null, NaN or Infinity; give a value, or leave the key out"));
            }
        }
        Ok(())
    }

    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        for (key, value) in self.object()?.into_iter().flatten() {
            if !known.contains(&key.as_str()) {
                return Err(self.child(key.clone(), value)?.error(unknown_key(key, known)));
            }
        }
        self.refuse_nulls()
    }

    /// A number counts as its digits, since ids are often written bare.
    pub fn text(&self) -> Result<Option<String>> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) => self.expand(text).map(Some),
            Value::Number(number) => Ok(Some(number.to_string())),
            _ => Err(self.error("must be text, in quotes")),
        }
    }

    /// Trimmed; blank counts as not set.
    pub fn id(&self) -> Result<Option<String>> {
        Ok(self.text()?.as_deref().and_then(non_blank).map(str::to_owned))
    }

    pub fn ids(&self) -> Result<Vec<String>> {
        self.items()?.iter().filter_map(|item| item.id().transpose()).collect()
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        match self.value {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(*flag)),
            _ => Err(self.error("must be true or false, without quotes")),
        }
    }

    pub fn parsed<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        self.text()?.map(|text| parse(&text).map_err(|problem| self.error(problem))).transpose()
    }

    pub fn word<T: Worded>(&self) -> Result<Option<T>> {
        match self.value {
            Value::Bool(flag) => T::from_word(&flag.to_string()).map(Some).map_err(|choices| self.error(choices)),
            _ => self.parsed(T::from_word),
        }
    }

    pub fn integer<T: TryFrom<u64>>(&self, range: RangeInclusive<u64>) -> Result<Option<T>> {
        self.parsed(|text| whole_number(text, range))
    }

    pub fn duration(&self, bare_unit: Option<Span>) -> Result<Option<Span>> {
        self.parsed(|text| duration(text, bare_unit))
    }

    pub fn size(&self) -> Result<Option<u64>> {
        self.parsed(|text| parse_size(text).ok_or_else(|| "must be a size such as \"500mb\" or \"2gb\"".into()))
    }

    /// Whether the gateway would find this variable set, as far as we can see its environment.
    pub fn has_variable(&self, name: &str) -> bool {
        self.document.variable(name).is_some()
    }

    fn expand(&self, text: &str) -> Result<String> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
        };
        let mut expanded = String::new();
        let mut left = text;
        while let Some((before, tail)) = left.split_once("${") {
            expanded.push_str(before);
            match tail.split_once('}').filter(|(name, _)| is_name(name)) {
                Some((name, rest)) if !before.ends_with('$') => {
                    let unset = || {
                        self.error(format!(
                            "${{{name}}} is not set; set it for this process, or in the state directory's .env"
                        ))
                    };
                    expanded.push_str(&self.document.variable(name).ok_or_else(unset)?);
                    left = rest;
                }
                // `$${NAME}` is the text `${NAME}`; its first `$` is already out.
                escaped => {
                    expanded.push_str(if escaped.is_some() { "{" } else { "${" });
                    left = tail;
                }
            }
        }
        Ok(expanded + left)
    }
}

pub(super) fn unknown_key(key: &str, known: &[&str]) -> String {
    match known.iter().find(|name| name.eq_ignore_ascii_case(&key.replace(['_', '-', ' '], ""))) {
        Some(name) => format!("unknown key; write it as {name}"),
        None => format!("unknown key; the keys here are {}", known.join(", ")),
    }
}

pub(super) fn whole_number<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<T, String> {
    if let Ok(number) = text.trim().parse::<f64>()
        && number.fract() == 0.0
        && number >= 0.0
        && range.contains(&(number as u64))
        && let Ok(number) = T::try_from(number as u64)
    {
        return Ok(number);
    }
    Err(format!("must be a whole number from {} to {}", range.start(), range.end()))
}

pub(super) fn duration(text: &str, bare_unit: Option<Span>) -> Result<Span, String> {
    // Units ignore letter case, so someone's six months would be six minutes.
    if text.trim().strip_suffix('M').is_some_and(|number| number.parse::<f64>().is_ok()) {
        return Err("M could mean minutes or months; write m for minutes, or give the days, as in \"180d\"".into());
    }
    parse_duration(text, bare_unit)
        .ok_or_else(|| "must be a duration such as \"30d\", \"12h\" or \"1h30m\" (units: ms, s, m, h, d)".into())
}
