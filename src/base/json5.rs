//! JSON5 text as a value, with a bound on nesting.

use std::collections::HashSet;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Far more than any config or message needs, and far less than overflows a stack.
pub const MAX_DEPTH: usize = 64;

/// The error gives the line and column.
pub fn parse(text: &str) -> Result<Value, String> {
    if is_too_deep(text) {
        return Err(format!("nested more than {MAX_DEPTH} deep"));
    }
    json5::from_str(text).map_err(|error| {
        if ends_too_soon(&error) { format!("{error}: what opens there is never closed") } else { error.to_string() }
    })
}

fn ends_too_soon(error: &json5::Error) -> bool {
    use json5::ErrorCode::{EofParsingArray, EofParsingComment, EofParsingObject, EofParsingString};
    matches!(error.code(), Some(EofParsingArray | EofParsingComment | EofParsingObject | EofParsingString))
}

/// Fails if an object has a key twice, where `parse` would drop the first value. For text that `parse` accepts.
pub fn refuse_repeated_keys(text: &str) -> Result<(), String> {
    json5::from_str(text).map(|Unrepeated| ()).map_err(|error| error.to_string())
}

struct Unrepeated;

impl<'de> Deserialize<'de> for Unrepeated {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Unrepeated {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("any value")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, Self)) = fields.next_entry::<String, Self>()? {
            if let Some(key) = keys.replace(key) {
                return Err(serde::de::Error::custom(format!("{key} is given twice in the object")));
            }
        }
        Ok(self)
    }
}

/// For JSON or JSON5. Brackets in strings and comments do not count.
pub fn is_too_deep(text: &str) -> bool {
    let mut depth = 0usize;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, chars.peek()) {
            ('[' | '{', _) if depth == MAX_DEPTH => return true,
            ('[' | '{', _) => depth += 1,
            (']' | '}', _) => depth = depth.saturating_sub(1),
            ('"' | '\'', _) => {
                while let Some(inner) = chars.next().filter(|inner| *inner != c) {
                    chars.next_if(|_| inner == '\\');
                }
            }
            ('/', Some('/')) => {
                while chars.next_if(|c| !matches!(c, '\n' | '\r' | '\u{2028}' | '\u{2029}')).is_some() {}
            }
            ('/', Some('*')) => {
                chars.next();
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            _ => {}
        }
    }
    false
}
