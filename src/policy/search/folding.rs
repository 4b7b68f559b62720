//! The form in which texts are compared: one letter case, and one way to write each accent.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::canonical_combining_class;

pub const DOT_ABOVE: char = '\u{307}';

/// Unicode's full case folding, with every accent apart from its letter. That leaves the Turkish dotted and dotless
/// i to each language. Nothing says which one a message is in, so all four count as `i`.
pub fn decomposed(text: impl Iterator<Item = char>) -> impl Iterator<Item = char> {
    let mut follows_i = false;
    let folded = text.nfd().default_case_fold().nfd().map(|character| if character == 'ı' { 'i' } else { character });
    folded.filter(move |character| !(std::mem::replace(&mut follows_i, *character == 'i') && *character == DOT_ABOVE))
}

pub fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { decomposed(text.chars()).nfc().collect() }
}

/// Anything but a mark that goes on another character. Folding keeps their order, which marks may change.
pub fn is_base(character: &char) -> bool {
    canonical_combining_class(*character) == 0
}

/// One of the marks of the Latin, Greek and Cyrillic scripts, which make another letter of the one that they are on.
pub fn is_accent(character: &char) -> bool {
    ('\u{300}'..='\u{36f}').contains(character) && !is_base(character)
}

/// The same for a text and its folded form.
pub fn count_bases(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { decomposed(text.chars()).filter(is_base).count() }
}
