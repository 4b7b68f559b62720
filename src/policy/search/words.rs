//! Several words or phrases that must all be in one message, and the part of it that is shown.

use std::cmp::Reverse;
use std::ops::Range;

use super::Needle;

const LONGEST_TEXT: usize = 1000;
/// On each side of a word.
const CHARS_AROUND: usize = 60;
/// Of a message in which no word was sought.
const CHARS_OF_OPENING: usize = 300;

/// With none, every message has them all.
pub struct Words {
    /// The longest first: it is likely the rarest, and most events are then looked through only once.
    needles: Vec<Needle>,
}

impl Words {
    pub fn new(texts: &[String]) -> Result<Self, String> {
        if texts.iter().map(|text| text.chars().count()).sum::<usize>() > LONGEST_TEXT {
            return Err(format!("the text to search for is over {LONGEST_TEXT} characters; give a part of it"));
        }
        let mut texts: Vec<_> = texts.iter().collect();
        texts.sort_by_key(|text| (Reverse(text.len()), *text));
        texts.dedup();
        Ok(Self { needles: texts.into_iter().map(|text| Needle::new(text)).collect::<Result<_, _>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.needles.is_empty()
    }

    /// False only if the event's message lacks one of them. It parses nothing.
    pub fn may_be_in(&self, json: &[u8]) -> bool {
        self.needles.iter().all(|needle| needle.may_be_in(json))
    }

    /// The text around the first place of each. `None` if one is missing.
    pub fn excerpt(&self, text: &str) -> Option<String> {
        if self.is_empty() {
            return Some(opening(text));
        }
        let around = |needle: &Needle| needle.locate(text).map(|found| widened(text, found));
        let mut parts: Vec<_> = self.needles.iter().map(around).collect::<Option<_>>()?;
        parts.sort_by_key(|part| part.start);
        Some(joined(text, parts))
    }
}

pub fn opening(text: &str) -> String {
    joined(text, std::iter::once(0..after_chars(text, 0, CHARS_OF_OPENING)))
}

fn after_chars(text: &str, from: usize, chars: usize) -> usize {
    text[from..].char_indices().nth(chars).map_or(text.len(), |(at, _)| from + at)
}

fn widened(text: &str, found: Range<usize>) -> Range<usize> {
    let start = text[..found.start].char_indices().nth_back(CHARS_AROUND - 1).map_or(0, |(at, _)| at);
    start..after_chars(text, found.end, CHARS_AROUND)
}

/// `parts` are in the order of their starts, and may overlap.
fn joined(text: &str, parts: impl IntoIterator<Item = Range<usize>>) -> String {
    let (mut shown, mut end) = (String::new(), 0);
    for part in parts {
        if part.start > end {
            shown.push('…');
        }
        shown += &text[part.start.max(end)..part.end.max(end)];
        end = end.max(part.end);
    }
    if end < text.len() {
        shown.push('…');
    }
    shown
}
