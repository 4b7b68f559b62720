//! Finding a piece of text in what was said, in any letter case and however its accents are written.

mod folding;
mod period;
mod place;
mod raw;
mod senders;
mod words;

use std::ops::Range;

use folding::{count_bases, fold, is_accent, is_base};
pub use period::Period;
pub use place::Place;
pub use senders::Senders;
pub use words::{Words, opening};

/// One word or phrase.
pub struct Needle {
    folded: String,
    in_json: regex::bytes::Regex,
}

impl Needle {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the text to search for is blank".into());
        }
        let in_json = regex::bytes::Regex::new(&raw::pattern(text)).map_err(|error| error.to_string())?;
        Ok(Self { folded: fold(text), in_json })
    }

    /// False only if the event's message lacks it. It parses nothing.
    pub fn may_be_in(&self, json: &[u8]) -> bool {
        self.in_json.is_match(json)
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
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use unicode_normalization::UnicodeNormalization;

    use super::*;
    use crate::model::event::Event;
    use crate::model::utterance::Utterance;

    fn found(sought: &str, json_text: &str) -> Option<String> {
        let json = format!(r#"{{"type":"message","message":{{"role":"user","content":"{json_text}"}}}}"#);
        let words = Words::new(&[sought.to_owned()]).unwrap();
        let excerpt = words.excerpt(&Utterance::of(&Event::parse(&json).unwrap()).unwrap().words)?;
        assert!(words.may_be_in(json.as_bytes()), "{sought} in {json_text}");
        Some(excerpt)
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
