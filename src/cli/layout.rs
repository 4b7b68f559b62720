//! How text and tables fit a terminal. No word is split, and no command in backticks, so that each can be copied.

use std::borrow::Cow;
use std::ops::Range;

use anstyle::{AnsiColor, Style};
use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

const GAP: usize = 2;
const INDENT: usize = 4;
/// Prose in a narrower column than this takes too many lines to read.
const NARROWEST_PROSE: usize = 36;
/// What a compact table keeps for the columns behind its first.
const BESIDE_FIRST: usize = 30;
/// What a compact table keeps for its last column, which also gets any room that is left. Most names fit.
const NARROWEST_LABEL: usize = 16;

pub const STRONG: Style = Style::new().bold();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();

/// Columns that do not fit go on to an indented line of their own. Only the last column is wrapped, at spaces.
pub struct Layout {
    widths: Vec<usize>,
    /// The columns of each line of a row.
    bands: Vec<Range<usize>>,
    room: usize,
    /// The last column is cut short instead of wrapped.
    is_compact: bool,
}

impl Layout {
    /// Without a `room`, each row is one line.
    pub fn new<const N: usize>(rows: &[[String; N]], room: Option<usize>) -> Self {
        let room = room.unwrap_or(usize::MAX);
        let widest = |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
        let widths: Vec<_> = (0..N).map(widest).collect();
        let longest_word = rows.iter().flat_map(|row| row[N - 1].split(' ')).map(display_width).max().unwrap_or(0);
        let (mut bands, mut first, mut used) = (Vec::new(), 0, 0);
        for (column, &width) in widths.iter().enumerate().filter(|(_, width)| **width > 0) {
            // A word too long for any line is no reason to move the whole column.
            let word = if longest_word + INDENT <= room { longest_word } else { 0 };
            let needed = if column == N - 1 { width.min(NARROWEST_PROSE.max(word)) } else { width };
            if column > first && used + needed > room {
                bands.push(first..column);
                (first, used) = (column, INDENT);
            }
            used += width + GAP;
        }
        bands.push(first..N);
        Self { widths, bands, room, is_compact: false }
    }

    /// One line for each row: of the columns in `wanted`, those that fit are taken in that order. The first column is
    /// always shown, and a cell of it that is too wide gets a line of its own. The last is cut to fit.
    pub fn compact<const N: usize>(rows: &[[String; N]], room: usize, wanted: &[usize]) -> Self {
        let widths_in = |column: usize| rows.iter().map(move |row| display_width(&row[column]));
        let mut widths = vec![0; N];
        widths[0] = widths_in(0).filter(|width| width + BESIDE_FIRST <= room).max().unwrap_or(INDENT - GAP);
        let mut used = widths[0];
        for &column in wanted {
            let widest = widths_in(column).max().unwrap_or(0);
            let width = if column == N - 1 { widest.min(NARROWEST_LABEL) } else { widest };
            if widths[column] == 0 && width > 0 && used + GAP + width <= room {
                widths[column] = width;
                used += GAP + width;
            }
        }
        Self { widths, bands: std::iter::once(0..N).collect(), room, is_compact: true }
    }

    pub fn shows(&self, column: usize) -> bool {
        self.widths[column] > 0
    }

    /// `style` is given a column's number.
    pub fn lines(&self, row: &[String], style: impl Fn(usize) -> Style) -> Vec<String> {
        let mut lines = Vec::new();
        for band in self.bands.iter().filter(|band| row[band.start..band.end].iter().any(|cell| !cell.is_empty())) {
            let mut used = if band.start == 0 { 0 } else { INDENT };
            let mut line = " ".repeat(used);
            for column in band.clone().filter(|&column| self.shows(column)) {
                let (mut cell, style) = (row[column].as_str(), style(column));
                if column + 1 < row.len() {
                    if display_width(cell) > self.widths[column] {
                        lines.push(format!("{style}{}{style:#}", std::mem::take(&mut cell)));
                    }
                    let padding = self.widths[column] + GAP - display_width(cell);
                    line += &format!("{style}{cell}{style:#}{:padding$}", "");
                    used += self.widths[column] + GAP;
                    continue;
                }
                let room = self.room.saturating_sub(used);
                let pieces = if self.is_compact { vec![cut(cell, room)] } else { wrap(cell, room) };
                for (number, piece) in pieces.iter().enumerate() {
                    if number > 0 {
                        lines.push(std::mem::replace(&mut line, " ".repeat(used)));
                    }
                    line += &format!("{style}{piece}{style:#}");
                }
            }
            lines.push(line.trim_end().to_owned());
        }
        lines
    }
}

fn cut(text: &str, width: usize) -> Cow<'_, str> {
    // A terminal may draw a symbol two columns wide when this selector follows it.
    let width_of = |c: char| if c == '\u{fe0f}' { 1 } else { display_width(c.encode_utf8(&mut [0; 4])) };
    if text.chars().map(width_of).sum::<usize>() <= width {
        return text.into();
    }
    let mut used = 0;
    let leaves_room_for_mark = |c: &char| {
        used += width_of(*c);
        used < width
    };
    text.chars().take_while(leaves_room_for_mark).chain(['…']).collect()
}

pub fn wrap(text: &str, width: usize) -> Vec<Cow<'_, str>> {
    if display_width(text) <= width {
        return vec![text.into()];
    }
    let options = Options::new(width)
        .break_words(false)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(text, options)
}

/// Divides at the spaces that are not between two backticks.
fn words(text: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let mut backticks_ahead = text.matches('`').count() / 2 * 2;
    let ends_word = move |c: char| {
        backticks_ahead = backticks_ahead.saturating_sub(usize::from(c == '`'));
        c == ' ' && backticks_ahead.is_multiple_of(2)
    };
    Box::new(text.split_inclusive(ends_word).map(Word::from))
}

/// Colour repeats what a word says; it never says anything by itself.
pub fn style_of(title: &str, cell: &str) -> Style {
    if !matches!(title, "OUTCOME" | "STATE" | "DID" | "WOULD") {
        return Style::new();
    }
    match cell {
        "done" => GOOD,
        "waiting" | "partial" | "set aside" => DOUBTFUL,
        "failed" | "no reply" | "delete" | "destroy" | "erase" => BAD,
        _ => Style::new(),
    }
}
