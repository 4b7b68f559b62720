//! A pattern that finds a text in JSON as it is stored, so that most events are neither parsed nor folded.

use std::ops::RangeInclusive;

use caseless::Caseless;
use unicode_normalization::char::decompose_canonical;

use super::folding::{DOT_ABOVE, decomposed, is_accent, is_base};

/// So many characters tell nearly all events apart, and keep the pattern small.
const BASES_SOUGHT: usize = 24;

/// Every character that folding changes is in one of these.
const CHANGING: [RangeInclusive<char>; 7] = [
    '\0'..='\u{30ff}',
    '\u{a640}'..='\u{abff}',
    '\u{f900}'..='\u{11fff}',
    '\u{16000}'..='\u{16fff}',
    '\u{1d100}'..='\u{1d1ff}',
    '\u{1e900}'..='\u{1e9ff}',
    '\u{2f800}'..='\u{2faff}',
];
/// They are as many as the rest, and come apart into [`HANGUL_LETTERS`] alone.
const HANGUL_SYLLABLES: RangeInclusive<char> = '\u{ac00}'..='\u{d7a3}';
const HANGUL_LETTERS: RangeInclusive<char> = '\u{1100}'..='\u{11ff}';

/// One base character of the text that is sought.
struct Place {
    /// The characters that fold to it, or to several of which it is the first.
    characters: Vec<char>,
    /// A character at an earlier place may stand for this one too, as `ß` does for a second `s`.
    is_optional: bool,
    may_have_marks: bool,
}

/// It matches the JSON of every message whose words have the text, and of a few others.
pub fn pattern(text: &str) -> String {
    // Between two lines the stored text may have more than the words, and U+FFFD stands for half a surrogate pair.
    let part = text.split(['\n', '\r', char::REPLACEMENT_CHARACTER]).max_by_key(|part| part.len()).unwrap_or_default();
    let (mut bases, mut marks, mut places) = (Vec::new(), Vec::new(), Vec::<Place>::new());
    for character in decomposed(part.chars()) {
        if !is_base(&character) {
            marks.push(character);
            places.last_mut().into_iter().for_each(|place| place.may_have_marks = true);
        } else if bases.len() < BASES_SOUGHT {
            bases.push(character);
            // Folding drops a dot on an i, and moves the marks behind a subscript iota in front of it.
            let may_have_marks = ['i', 'ι'].contains(&character);
            places.push(Place { characters: vec![character], is_optional: false, may_have_marks });
        }
    }
    let (has_marks, mut other_marks) = (!marks.is_empty(), vec![DOT_ABOVE]);
    let syllables = bases.iter().any(|base| HANGUL_LETTERS.contains(base)).then_some(HANGUL_SYLLABLES);
    let mut folded = Vec::new();
    for character in CHANGING.into_iter().chain(syllables).flatten().filter(is_changed_by_folding) {
        folded.clear();
        folded.extend(decomposed([character].into_iter()));
        if folded.iter().all(|part| !is_accent(part) || marks.contains(part) || *part == DOT_ABOVE && has_marks) {
            folded.retain(is_base);
            if folded.is_empty() {
                other_marks.push(character);
            }
            add_where_it_fits(character, &folded, &bases, &mut places);
        }
    }
    marks.extend(other_marks);
    marks.sort_unstable();
    marks.dedup();
    let between = format!("{}*", any_of(if has_marks { &marks } else { &[DOT_ABOVE] }));
    let of_place = |place: &Place| {
        let after = if place.may_have_marks { between.as_str() } else { "" };
        format!("{}{}{after}", any_of(&place.characters), if place.is_optional { "?" } else { "" })
    };
    // A pattern that starts with a few fixed characters is sought much faster, and any end of this one will do.
    let is_fixed = |run: &[Place]| {
        run.iter().all(|place| !place.is_optional) && run[..run.len() - 1].iter().all(|place| !place.may_have_marks)
    };
    places[places.windows(3).position(is_fixed).unwrap_or(0)..].iter().map(of_place).collect()
}

/// Much faster than folding it.
fn is_changed_by_folding(character: &char) -> bool {
    let mut is_changed = *character == 'ı';
    decompose_canonical(*character, |part| is_changed |= part != *character);
    is_changed || [*character].into_iter().default_case_fold().ne([*character])
}

/// `folded` are the character's bases. They may begin before the text that is sought, and end behind it.
fn add_where_it_fits(character: char, folded: &[char], bases: &[char], places: &mut [Place]) {
    let starts = (0..bases.len()).map(|place| (place, folded));
    for (place, folded) in starts.chain((1..folded.len()).map(|skipped| (0, &folded[skipped..]))) {
        let shared = folded.len().min(bases.len() - place);
        if shared > 0 && folded[..shared] == bases[place..][..shared] {
            places[place].characters.push(character);
            places[place + 1..place + shared].iter_mut().for_each(|later| later.is_optional = true);
        }
    }
}

/// Each as it is, and in each of JSON's escapes.
fn any_of(characters: &[char]) -> String {
    const SHORT_ESCAPES: [(char, &str); 6] =
        [('"', "\""), ('\\', r"\\"), ('/', "/"), ('\u{8}', "b"), ('\u{c}', "f"), ('\t', "t")];
    let mut spellings = Vec::new();
    for character in characters {
        spellings.push(regex::escape(&character.to_string()));
        let mut units = [0; 2];
        spellings
            .push(character.encode_utf16(&mut units).iter().map(|unit| format!(r"\\u(?i-u:{unit:04x})")).collect());
        let short = SHORT_ESCAPES.iter().find(|(escaped, _)| escaped == character);
        spellings.extend(short.map(|(_, letter)| format!(r"\\{letter}")));
    }
    format!("(?:{})", spellings.join("|"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A later version of Unicode may add a script.
    #[test]
    fn no_character_that_folding_changes_is_overlooked() {
        let is_listed = |character: &char| CHANGING.iter().chain([&HANGUL_SYLLABLES]).any(|it| it.contains(character));
        let unlisted = ('\0'..='\u{323af}').filter(|character| !is_listed(character));
        assert_eq!(unlisted.filter(is_changed_by_folding).collect::<Vec<_>>(), []);
    }
}
