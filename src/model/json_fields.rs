//! Picks the fields that are wanted out of a JSON object, in one pass and without copying.
//!
//! `jiter` does that in a third of the time that `serde_json` takes. But it refuses half a surrogate pair, which
//! JavaScript writes when it cuts an emoji, and deep nesting. So `serde_json` has the last word on what it refuses.

use jiter::{Jiter, JiterError, Peek};
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json::{Field, text};

/// Where a field's value goes.
pub enum Place<'s, 'a> {
    Unused,
    Value(&'s mut Field<'a>),
    /// If the value is an object, its fields are picked too. Those of an object within that are not.
    Object(&'s mut Field<'a>, &'s mut dyn Fields<'a>),
}

pub trait Fields<'a> {
    fn place_of(&mut self, name: &str) -> Place<'_, 'a>;
}

/// Declares a struct of [`Field`]s, each with its names in JSON.
macro_rules! json_fields {
    ($(#[$about:meta])* $seen:vis struct $name:ident { $($field:ident: $($key:literal)|+,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Default)]
        $seen struct $name<'a> {
            $($field: $crate::model::json::Field<'a>,)+
        }

        impl<'a> $crate::model::json_fields::Fields<'a> for $name<'a> {
            fn place_of(&mut self, name: &str) -> $crate::model::json_fields::Place<'_, 'a> {
                match name {
                    $($($key)|+ => $crate::model::json_fields::Place::Value(&mut self.$field),)+
                    _ => $crate::model::json_fields::Place::Unused,
                }
            }
        }
    };
}
pub(crate) use json_fields;

/// `None` unless the whole text is one valid JSON object. Of two fields with one name the last counts, as in JavaScript.
pub fn object<'a, T: Fields<'a> + Default>(json: &'a str) -> Option<T> {
    let mut fields = T::default();
    pick(json, &mut fields).then_some(fields)
}

/// One field of an object.
pub fn member<'a>(parent: Field<'a>, name: &str) -> Field<'a> {
    struct Named<'n, 'a>(&'n str, Field<'a>);
    impl<'a> Fields<'a> for Named<'_, 'a> {
        fn place_of(&mut self, name: &str) -> Place<'_, 'a> {
            if name == self.0 { Place::Value(&mut self.1) } else { Place::Unused }
        }
    }
    let mut named = Named(name, None);
    pick(parent?, &mut named).then_some(named.1)?
}

/// The objects in a list. Anything else has none.
pub fn objects<'a, T: Fields<'a> + Default>(list: Field<'a>) -> Vec<T> {
    let Some(list) = list.filter(|list| list.starts_with('[')) else { return Vec::new() };
    let quickly = || -> Result<_, JiterError> {
        let (mut jiter, mut found) = (Jiter::new(list.as_bytes()), Vec::new());
        let mut next = jiter.next_array()?;
        while next.is_some() {
            pick_quickly(list, &mut jiter, found.push_mut(T::default()), true)?;
            next = jiter.array_step()?;
        }
        Ok(found)
    };
    quickly().unwrap_or_else(|_| {
        let items: Vec<&RawValue> = serde_json::from_str(list).unwrap_or_default();
        items.into_iter().filter_map(|item| object(item.get())).collect()
    })
}

/// Fails unless the whole text is one valid JSON value.
pub fn check(json: &str) -> serde_json::Result<()> {
    let mut jiter = Jiter::new(json.as_bytes());
    jiter.next_skip().and_then(|()| jiter.finish()).or_else(|_| serde_json::from_str::<&RawValue>(json).map(drop))
}

pub fn is_object(field: Field) -> bool {
    field.is_some_and(|json| json.starts_with('{'))
}

fn pick<'a>(json: &'a str, fields: &mut dyn Fields<'a>) -> bool {
    let mut jiter = Jiter::new(json.as_bytes());
    pick_quickly(json, &mut jiter, fields, true).and_then(|()| jiter.finish()).is_ok()
        || Thorough { fields, is_outermost: true }.pick(json).is_ok()
}

fn pick_quickly<'a>(
    json: &'a str,
    jiter: &mut Jiter<'a>,
    fields: &mut dyn Fields<'a>,
    is_outermost: bool,
) -> Result<(), JiterError> {
    let mut next = jiter.next_object()?;
    while let Some(name) = next {
        let place = fields.place_of(name);
        let (kind, start) = (jiter.peek()?, jiter.current_index());
        match place {
            Place::Object(value, inner) if is_outermost && kind == Peek::Object => {
                pick_quickly(json, jiter, inner, false)?;
                *value = json.get(start..jiter.current_index());
            }
            Place::Object(value, _) | Place::Value(value) => {
                jiter.known_skip(kind)?;
                *value = json.get(start..jiter.current_index());
            }
            Place::Unused => jiter.known_skip(kind)?,
        }
        next = jiter.next_key()?;
    }
    Ok(())
}

struct Thorough<'s, 'a> {
    fields: &'s mut dyn Fields<'a>,
    is_outermost: bool,
}

impl<'a> Thorough<'_, 'a> {
    fn pick(self, json: &'a str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_map(self).and_then(|()| parser.end())
    }
}

impl<'a> Visitor<'a> for Thorough<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((name, json)) = map.next_entry::<&RawValue, &RawValue>()? {
            let (name, json) = (text(Some(name.get())).unwrap_or_default(), json.get());
            match self.fields.place_of(&name) {
                Place::Object(value, fields) if self.is_outermost && is_object(Some(json)) => {
                    Thorough { fields, is_outermost: false }.pick(json).map_err(serde::de::Error::custom)?;
                    *value = Some(json);
                }
                Place::Object(value, _) | Place::Value(value) => *value = Some(json),
                Place::Unused => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    json_fields! {
        struct Pair {
            a: "a",
            b: "b" | "β",
        }
    }

    fn pair(json: &str) -> Option<(Field<'_>, Field<'_>)> {
        object(json).map(|pair: Pair| (pair.a, pair.b))
    }

    #[test]
    fn what_javascript_wrote_is_read_as_any_other_json() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        for odd in [r#""c": 1"#, r#""c": "cut \ud83d""#, r#""\ud83d": 1"#, r#""c": 1e400"#, &format!(r#""c":{deep}"#)] {
            let json = format!(r#" {{ "a": 0, {odd}, "\u0061" : [1, {{"b": 2}}] , "β":null }} "#);
            assert_eq!(pair(&json), Some((Some(r#"[1, {"b": 2}]"#), Some("null"))), "{odd}");
            for other in ["", "2,"] {
                let list = format!(r#"[ {{{odd}, "a": 1}} , {other} {{"a": 3}} ]"#);
                let pairs: Vec<Pair> = objects(Some(&list));
                assert_eq!(Vec::from_iter(pairs.iter().map(|pair| pair.a)), [Some("1"), Some("3")], "{odd}");
            }
        }
    }

    #[test]
    fn only_one_whole_object_is_read() {
        for json in ["", "[1, 2]", r#""a""#, r#"{"a": 1"#, r#"{"a": 1} {"#, r#"{"a": 1,}"#, r#"{"a": NaN}"#] {
            assert_eq!(pair(json), None, "{json}");
        }
    }
}
