//! Finding a piece of text in what was said, in any letter case and however JSON has escaped it.

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::model::event::{Event, EventKind};

pub const LONGEST_TEXT: usize = 1000;
/// So many characters tell nearly all events apart, and keep the pattern for raw JSON small.
const CHARS_SOUGHT_IN_JSON: usize = 24;
/// On each side of the text.
const CHARS_OF_CONTEXT: usize = 60;

pub struct Needle {
    in_text: Regex,
    in_json: regex::bytes::Regex,
}

/// A message that holds the text.
pub struct Hit {
    pub role: &'static str,
    pub excerpt: String,
}

impl Needle {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the text to search for is blank".into());
        } else if text.chars().count() > LONGEST_TEXT {
            return Err(format!("the text to search for is over {LONGEST_TEXT} characters; give a part of it"));
        }
        let in_json: String = text.chars().take(CHARS_SOUGHT_IN_JSON).map(spellings_in_json).collect();
        let failed = |error: regex::Error| error.to_string();
        Ok(Self {
            in_text: RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().map_err(failed)?,
            in_json: regex::bytes::Regex::new(&in_json).map_err(failed)?,
        })
    }

    /// False only if [`Self::find_in`] would find nothing. It parses nothing.
    pub fn may_be_in(&self, json: &[u8]) -> bool {
        self.in_json.is_match(json)
    }

    /// Only in the words of a person or the assistant: not in tool calls, their output, or the model's thinking.
    pub fn find_in(&self, event: &Event) -> Option<Hit> {
        let message = event.message().filter(|_| event.kind() == EventKind::Message)?;
        let role = ["user", "assistant"].into_iter().find(|role| message.role().as_deref() == Some(role))?;
        let excerpt = message.content().texts().find_map(|text| self.excerpt(&text))?;
        Some(Hit { role, excerpt })
    }

    fn excerpt(&self, text: &str) -> Option<String> {
        let found = self.in_text.find(text)?;
        let start = text[..found.start()].char_indices().nth_back(CHARS_OF_CONTEXT - 1).map_or(0, |(at, _)| at);
        let end =
            text[found.end()..].char_indices().nth(CHARS_OF_CONTEXT).map_or(text.len(), |(at, _)| found.end() + at);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        Some(format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len())))
    }
}

/// A pattern for the character in each letter case: as it is, and in each of JSON's escapes.
fn spellings_in_json(character: char) -> String {
    let mut cases = ClassUnicode::new([ClassUnicodeRange::new(character, character)]);
    cases.case_fold_simple();
    let mut spellings = Vec::new();
    for case in cases.iter().flat_map(|range| range.start()..=range.end()) {
        spellings.push(regex::escape(&case.to_string()));
        spellings.push(case.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u(?i-u:{unit:04x})")).collect());
    }
    let short_escapes = ['"', '\\', '/', '\u{8}', '\u{c}', '\n', '\r', '\t']
        .into_iter()
        .zip(["\"", r"\\", "/", "b", "f", "n", "r", "t"]);
    spellings
        .extend(short_escapes.filter(|(escaped, _)| *escaped == character).map(|(_, letter)| format!(r"\\{letter}")));
    format!("(?:{})", spellings.join("|"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(15), ..Default::default() })]

        #[test]
        fn text_is_found_in_any_case_and_under_any_escaping(
            text in r#"k[aσςéЖ😀"\\/\n.*(%_ ]{0,6}"#,
            styles in prop::collection::vec(0..3, 7),
        ) {
            let spell = |(character, style): (char, i32)| {
                let units = || character.encode_utf16(&mut [0; 2]).to_vec().into_iter();
                match style {
                    0 => units().map(|unit| format!("\\u{unit:04x}")).collect(),
                    1 => units().map(|unit| format!("\\u{unit:04X}")).collect(),
                    _ => {
                        let quoted = serde_json::to_string(&character).unwrap();
                        quoted[1..quoted.len() - 1].replace('/', "\\/")
                    }
                }
            };
            let escaped: String = text.chars().zip(styles).map(spell).collect();
            let json = format!(r#"{{"type":"message","message":{{"role":"user","content":"<{escaped}>"}}}}"#);
            let needle = Needle::new(&text.to_uppercase()).unwrap();
            prop_assert!(needle.may_be_in(json.as_bytes()));
            prop_assert_eq!(needle.find_in(&Event::parse(&json).unwrap()).unwrap().excerpt, format!("<{text}>"));
        }
    }
}
