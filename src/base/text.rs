//! Outside text made safe for a terminal or a log line.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use crate::model::shell::is_unprintable;

/// Shows each unprintable character as an escape, so that the result is one harmless line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// With one space for each run of spaces and line breaks.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `1 session`, `2 sessions`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Each counts wherever it is not part of a longer word or number. Looking for many costs little more than for one.
#[derive(Default)]
pub struct Words {
    all: HashSet<String>,
    lengths: BTreeSet<usize>,
}

impl<W: Into<String>> Extend<W> for Words {
    fn extend<I: IntoIterator<Item = W>>(&mut self, words: I) {
        for word in words.into_iter().map(Into::<String>::into).filter(|word| !word.is_empty()) {
            self.lengths.insert(word.len());
            self.all.insert(word);
        }
    }
}

impl<W: Into<String>> FromIterator<W> for Words {
    fn from_iter<I: IntoIterator<Item = W>>(words: I) -> Self {
        let mut all = Self::default();
        all.extend(words);
        all
    }
}

impl Words {
    pub fn are_in(&self, text: &str) -> bool {
        self.next_in(text, 0).is_some()
    }

    /// The text with `[erased]` in place of each.
    pub fn taken_out_of(&self, text: &str) -> String {
        let (mut kept, mut from) = (String::new(), 0);
        while let Some(word) = self.next_in(text, from) {
            kept.extend([&text[from..word.start], "[erased]"]);
            from = word.end;
        }
        kept + &text[from..]
    }

    /// Of two that start at one place, the longer.
    fn next_in(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let starts = text[from..].char_indices().map(|(start, _)| from + start);
        starts.filter(|start| !text[..*start].ends_with(char::is_alphanumeric)).find_map(|start| {
            self.lengths.iter().rev().map(|length| start..start + length).find(|place| {
                let ends_word = text.get(place.end..).is_some_and(|after| !after.starts_with(char::is_alphanumeric));
                ends_word && self.all.contains(&text[place.clone()])
            })
        })
    }
}
