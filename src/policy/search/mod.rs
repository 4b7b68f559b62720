//! Finding a piece of text in what was said, in any letter case and however its accents are written.

mod folding;
mod raw;

use std::ops::Range;

use folding::{count_bases, fold, is_accent, is_base};

use crate::model::utterance::{Speaker, Utterance};

pub const LONGEST_TEXT: usize = 1000;
/// On each side of the text.
const CHARS_OF_CONTEXT: usize = 60;

pub struct Needle {
    folded: String,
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
        let in_json = regex::bytes::Regex::new(&raw::pattern(text)).map_err(|error| error.to_string())?;
        Ok(Self { folded: fold(text), in_json })
    }

    /// False only if [`Self::find_in`] would find nothing. It parses nothing.
    pub fn may_be_in(&self, json: &[u8]) -> bool {
        self.in_json.is_match(json)
    }

    /// Not in the gateway's prompts, tool calls, their output, or the model's thinking.
    pub fn find_in(&self, said: &Utterance) -> Option<Hit> {
        let role = match said.speaker {
            Speaker::Person | Speaker::OtherSession => "user",
            Speaker::Assistant if !said.is_silent_reply() => "assistant",
            _ => return None,
        };
        Some(Hit { role, excerpt: self.excerpt(&said.words)? })
    }

    /// Folding changes lengths, so the place in `text` is found by counting base characters.
    fn locate(&self, text: &str) -> Option<Range<usize>> {
        let folded = fold(text);
        let ends_a_letter = |end: usize| !folded[end..].chars().take_while(|it| !is_base(it)).any(|it| is_accent(&it));
        let mut from = 0;
        let start = loop {
            let start = from + folded[from..].find(&self.folded)?;
            if ends_a_letter(start + self.folded.len()) {
                break start;
            }
            from = folded.ceil_char_boundary(start + 1);
        };
        let after_bases = |wanted: usize| {
            let mut bases = 0;
            let is_beyond = |(_, character): &(usize, char)| {
                bases += count_bases(character.encode_utf8(&mut [0; 4]));
                bases > wanted
            };
            text.char_indices().find(is_beyond).map_or(text.len(), |(at, _)| at)
        };
        let before = count_bases(&folded[..start]);
        Some(after_bases(before)..after_bases(before + count_bases(&self.folded)))
    }

    fn excerpt(&self, text: &str) -> Option<String> {
        let found = self.locate(text)?;
        let start = text[..found.start].char_indices().nth_back(CHARS_OF_CONTEXT - 1).map_or(0, |(at, _)| at);
        let end = text[found.end..].char_indices().nth(CHARS_OF_CONTEXT).map_or(text.len(), |(at, _)| found.end + at);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        Some(format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len())))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use unicode_normalization::UnicodeNormalization;

    use super::*;
    use crate::model::event::Event;

    fn found(sought: &str, json_text: &str) -> Option<String> {
        let json = format!(r#"{{"type":"message","message":{{"role":"user","content":"{json_text}"}}}}"#);
        let needle = Needle::new(sought).unwrap();
        let hit = needle.find_in(&Utterance::of(&Event::parse(&json).unwrap()).unwrap())?;
        assert!(needle.may_be_in(json.as_bytes()), "{sought} in {json_text}");
        Some(hit.excerpt)
    }

    #[test]
    fn letters_match_in_every_case_and_form_but_not_without_their_accents() {
        for (one, other, is_same) in [
            ("José", "JOSE\u{301}", true),
            ("istanbul", "İstanbul", true),
            ("ILIK", "ılık", true),
            ("STRASSE", "Straße", true),
            ("office", "oﬃce", true),
            ("ΟΔΟΣ", "οδος", true),
            ("ᾴ", "Α\u{345}\u{301}", true),
            ("한글", "\u{1112}\u{1161}\u{11ab}\u{1100}\u{1173}\u{11af}", true),
            ("Việt", "Vie\u{302}\u{323}t", true),
            ("が", "か\u{3099}", true),
            ("Jose", "Jose\u{301}", false),
            ("하", "한", false),
        ] {
            assert_eq!([found(one, other).is_some(), found(other, one).is_some()], [is_same; 2], "{one} {other}");
        }
        assert!(found("se", "Straße").is_some() && found("ras", "Straße").is_some());
        let far = format!("{}Maß{}", "ß".repeat(99), "İ".repeat(99));
        assert_eq!(found("MASS", &far).unwrap(), format!("…{}Maß{}…", "ß".repeat(60), "İ".repeat(60)));
        assert!(!Needle::new("boiler").unwrap().may_be_in("boil er, böiler".as_bytes()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(15), ..Default::default() })]

        #[test]
        fn text_is_found_in_any_case_and_under_any_escaping(
            text in r#"k[asσςéЖйßİıﬁǰᾴ각\u{301}\u{323}😀"\\/\n.*(%_ ]{0,6}"#,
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
            let sought = text.nfd().collect::<String>().to_uppercase();
            prop_assert_eq!(found(&sought, &format!("({escaped})")), Some(format!("({text})")));
        }
    }
}
