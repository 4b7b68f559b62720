//! Outside text made safe for a terminal or a log line.

use std::borrow::Cow;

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

/// The text with `[erased]` in place of each of the words, wherever one is not part of a longer word or number.
pub fn without_words(text: &str, words: &[&str]) -> String {
    let mut text = text.to_owned();
    for word in words.iter().filter(|word| !word.is_empty()) {
        let starts: Vec<usize> = text.match_indices(word).map(|(start, _)| start).collect();
        for start in starts.into_iter().rev() {
            let end = start + word.len();
            if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
                text.replace_range(start..end, "[erased]");
            }
        }
    }
    text
}
