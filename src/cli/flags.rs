//! Flags and values that several commands take.

use std::ffi::OsStr;
use std::marker::PhantomData;

use clap::builder::{PossibleValue, TypedValueParser};

use crate::model::Worded;
use crate::model::key::Kind;
use crate::ops::Filter;

/// Each may be repeated, for sessions that match any of its values.
#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only sessions of this kind, such as direct, group, thread, cron or hook
    #[arg(long, value_delimiter = ',', value_parser = |word: &str| Kind::from_word(&word.replace('-', "")))]
    kind: Vec<Kind>,
    /// Only sessions on this channel, such as telegram
    #[arg(long, value_delimiter = ',', value_parser = not_blank)]
    channel: Vec<String>,
    /// Only keys that match, with or without agent:<id>:. * stands for any text
    #[arg(long, value_name = "PATTERN", value_parser = not_blank)]
    key: Vec<String>,
}

pub fn not_blank(text: &str) -> Result<String, &'static str> {
    crate::model::ids::non_blank(text).map(str::to_owned).ok_or("it is blank; name something, or leave the flag out")
}

impl FilterArgs {
    pub fn filter(&self) -> Filter {
        Filter { kinds: self.kind.clone(), channels: self.channel.clone(), keys: self.key.clone() }
    }
}

/// `None` is all.
#[derive(Clone, Copy)]
pub struct Limit(pub Option<usize>);

impl Limit {
    pub const ALL: Self = Self(None);

    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match text.parse() {
            Ok(count @ 1..) => Ok(Self(Some(count))),
            _ if text.eq_ignore_ascii_case("all") => Ok(Self::ALL),
            _ => Err("give a number from 1, or all"),
        }
    }

    /// How many of `total` rows to list.
    pub fn of(self, total: usize) -> usize {
        self.0.unwrap_or(total).min(total)
    }
}

/// Reads a word as the configs do, in any letter case, and gives help and completions the choices.
#[derive(Clone)]
pub struct OneOf<T>(PhantomData<T>);

pub fn one_of<T>() -> OneOf<T> {
    OneOf(PhantomData)
}

impl<T: Worded + Send + Sync> TypedValueParser for OneOf<T> {
    type Value = T;

    fn parse_ref(&self, command: &clap::Command, arg: Option<&clap::Arg>, value: &OsStr) -> Result<T, clap::Error> {
        T::from_word.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(T::VARIANTS.iter().map(|choice| PossibleValue::new(choice.word()))))
    }
}
