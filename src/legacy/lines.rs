//! Finds the JSON objects in a JSONL file, however its lines were damaged.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use nix::fcntl::OFlag;
use serde_json::value::RawValue;

use super::Flaw;
use super::record::LineFields;
use crate::base::{Context, Error, Result, json5};

/// Several times the largest line met in the field, which was a pasted file of 20 MB.
const MAX_LINE_BYTES: usize = 128 << 20;
/// Each false start in a damaged line may cost a scan to its end.
const MAX_FALSE_STARTS: usize = 64;
/// JSON5 is parsed into a tree, which takes many times the memory of its text.
const MAX_JSON5_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub(super) enum Piece<'a> {
    Object(&'a str, &'a LineFields<'a>),
    /// Text that is not a whole JSON object.
    Torn(&'a str),
    Damage(Flaw, &'static str),
}

pub(super) struct Lines {
    input: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    line: Vec<u8>,
    pub number: u64,
    pub bytes_read: u64,
}

impl Lines {
    /// Follows no link, and does not wait on a pipe.
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        let file = OpenOptions::new().read(true).custom_flags(flags.bits()).open(path).at(path)?;
        let metadata = file.metadata().at(path)?;
        if !metadata.is_file() {
            return Err(Error::failed("it is not a regular file")).at(path);
        }
        let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let capacity = metadata.len().clamp(64, BUFFER_BYTES as u64) as usize;
        Ok(Self { input: BufReader::with_capacity(capacity, decoder), line: Vec::new(), number: 0, bytes_read: 0 })
    }

    /// Calls `visit` with the line's number and each piece of the next line. False at the end of the file.
    pub fn next(&mut self, path: &Path, mut visit: impl FnMut(u64, Piece) -> Result<()>) -> Result<bool> {
        self.line.clear();
        self.line.shrink_to(BUFFER_BYTES);
        let length = (&mut self.input).take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut self.line).at(path)?;
        if length == 0 {
            return Ok(false);
        }
        self.number += 1;
        self.bytes_read += length as u64;
        let number = self.number;
        let mut visit = |piece: Piece| visit(number, piece);
        if length == MAX_LINE_BYTES && !self.line.ends_with(b"\n") {
            self.bytes_read += self.input.skip_until(b'\n').at(path)? as u64;
            visit(Piece::Damage(Flaw::UnreadableLine, "is longer than 128 MiB; left out"))?;
            return Ok(true);
        }
        if self.line.trim_ascii() == b"{" {
            self.join_indented().at(path)?;
        }
        // The check is several times faster than the lossy conversion.
        let text = str::from_utf8(&self.line).map_or_else(|_| String::from_utf8_lossy(&self.line), Cow::Borrowed);
        let mut visit = |piece: Piece| {
            if matches!((&text, &piece), (Cow::Owned(_), Piece::Object(json, _)) if json.contains('\u{fffd}')) {
                visit(Piece::Damage(Flaw::InvalidUtf8, "has bytes that are not UTF-8; replaced with U+FFFD"))?;
            }
            visit(piece)
        };
        let json = text.trim_ascii();
        match LineFields::parse(json) {
            Some(record) => visit(Piece::Object(json, &record))?,
            None => match as_json5(json).as_deref().and_then(|strict| Some((strict, LineFields::parse(strict)?))) {
                Some((strict, record)) => {
                    visit(Piece::Damage(Flaw::LineSyntax, "is not strict JSON; read as JSON5"))?;
                    visit(Piece::Object(strict, &record))?;
                }
                None => salvage(json, &mut visit)?,
            },
        }
        Ok(true)
    }

    /// Joins the lines of an event that an editor or `jq` has spread out. The line so far is its opening brace.
    fn join_indented(&mut self) -> std::io::Result<()> {
        let margin = |line: &[u8]| line.len() - line.trim_ascii_start().len();
        let (opening_margin, mut next) = (margin(&self.line), Vec::new());
        self.line = b"{".into();
        // After an event that was torn at its first byte, the next one starts at the margin.
        while self.line.len() < MAX_LINE_BYTES && matches!(self.input.fill_buf()?.first(), Some(b' ' | b'\t' | b'}')) {
            next.clear();
            let room = MAX_LINE_BYTES - self.line.len();
            self.bytes_read += (&mut self.input).take(room as u64).read_until(b'\n', &mut next)? as u64;
            self.number += 1;
            self.line.extend(next.trim_ascii());
            if margin(&next) <= opening_margin {
                self.line.pop_if(|last| *last == b',');
                break;
            }
        }
        Ok(())
    }
}

/// For a line that was edited by hand, or by a program that writes `NaN`.
fn as_json5(line: &str) -> Option<String> {
    let is_worth_trying = line.len() <= MAX_JSON5_BYTES && line.starts_with('{') && line.ends_with('}');
    is_worth_trying.then(|| json5::parse(line).ok())?.map(|value| value.to_string())
}

/// After a crash the next event is appended right behind the torn one, or behind the NULs that the filesystem left.
fn salvage(line: &str, visit: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
    let is_filler = |c: char| c == '\0' || c == '\u{feff}' || c.is_whitespace();
    let report = |skipped: &str, visit: &mut dyn FnMut(Piece) -> Result<()>| match skipped.trim_matches(is_filler) {
        "" if skipped.contains('\0') => visit(Piece::Damage(Flaw::Padding, "has NUL bytes; left out")),
        // The brackets and commas of a transcript that was saved as an array.
        "" | "[" | "]" | "," => Ok(()),
        torn => visit(Piece::Torn(torn)),
    };
    let (mut used, mut from, mut false_starts) = (0, 0, 0);
    while let Some(start) =
        line[from..].find("{\"").map(|found| from + found).filter(|_| false_starts < MAX_FALSE_STARTS)
    {
        let Some(Ok(object)) = serde_json::Deserializer::from_str(&line[start..]).into_iter::<&RawValue>().next()
        else {
            (from, false_starts) = (start + 1, false_starts + 1);
            continue;
        };
        from = start + object.get().len();
        // What goes on like this is a value inside the torn event.
        let is_nested = line[from..].starts_with([',', '}', ']'])
            && !matches!(line[used..start].trim_matches(is_filler), "" | "[" | ",");
        if let Some(record) = LineFields::parse(object.get()).filter(|record| record.is_event() && !is_nested) {
            report(&line[used..start], visit)?;
            visit(Piece::Object(object.get(), &record))?;
            used = from;
        }
    }
    report(&line[used..], visit)
}
