//! Flags whose value is one of an enum's words.

use std::ffi::OsStr;
use std::marker::PhantomData;

use clap::builder::{PossibleValue, TypedValueParser};

use crate::model::Worded;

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
