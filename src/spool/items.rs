//! The messages in a file, as text.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use super::{MAX_JSON_FILE_MESSAGES, MAX_MESSAGE_BYTES};
use crate::model::units::show_size;

pub enum Item {
    Json(String),
    /// A line that is not UTF-8.
    Garbled(Vec<u8>),
    /// A line over the limit, copied to a file if there is a folder for that.
    Oversized(Option<NamedTempFile>),
}

impl Item {
    /// The JSON, or why there is none.
    pub fn json(&self) -> Result<&str, String> {
        match self {
            Self::Json(json) if json.len() <= MAX_MESSAGE_BYTES => Ok(json),
            Self::Garbled(_) => Err("not valid UTF-8; write the file as UTF-8".into()),
            _ => Err(format!(
                "over the limit of {} for one message; shorten or split it",
                show_size(MAX_MESSAGE_BYTES as u64)
            )),
        }
    }

    /// Empty for a line too long to hold in memory.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Json(json) => json.as_bytes(),
            Self::Garbled(bytes) => bytes,
            Self::Oversized(_) => &[],
        }
    }
}

/// How far a file has been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    /// Of the last line, or of the last message in a `.json` file.
    pub number: u64,
    /// In a file of lines, the bytes of decoded text so far.
    pub offset: u64,
}

/// The messages of a file, each with its number: the line, or the position in a `.json` file.
pub struct Items<'a> {
    source: ItemSource<'a>,
    position: Position,
}

enum ItemSource<'a> {
    Values(std::vec::IntoIter<String>),
    Lines { text: Box<dyn BufRead + 'a>, scratch: Option<PathBuf> },
}

impl<'a> Items<'a> {
    pub fn lines(source: impl Read + 'a, scratch: Option<&Path>) -> Self {
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Self::rest_of_lines(text, Position::default(), scratch)
    }

    /// `text` is UTF-8, and starts at `position`.
    pub(super) fn rest_of_lines(text: impl Read + 'a, position: Position, scratch: Option<&Path>) -> Self {
        let source = ItemSource::Lines { text: Box::new(BufReader::new(text)), scratch: scratch.map(Path::to_owned) };
        Self { source, position }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// Reads and drops everything up to `position`. Call it before anything else is read.
    pub(super) fn skip_to(&mut self, position: Position) -> std::io::Result<()> {
        match &mut self.source {
            ItemSource::Values(values) => values.take(position.number as usize).for_each(drop),
            ItemSource::Lines { text, .. } => {
                std::io::copy(&mut text.take(position.offset), &mut std::io::sink())?;
            }
        }
        self.position = position;
        Ok(())
    }

    /// One message, an array of them, or several of either in a row.
    pub fn values(bytes: &[u8]) -> Result<Self, String> {
        let (text, _, false) = encoding_rs::UTF_8.decode(bytes) else {
            return Err("not valid UTF-8; write the file as UTF-8".into());
        };
        let too_many =
            || format!("more than {MAX_JSON_FILE_MESSAGES} messages in one .json file; write them as .jsonl");
        let mut messages = Vec::new();
        for value in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
            let json = value.map_err(|error| format!("not valid JSON: {error}"))?.get();
            // Counting keeps nothing, so a list of millions of tiny values costs no memory.
            let length = serde_json::from_str::<Vec<serde::de::IgnoredAny>>(json).map(|list| list.len());
            if messages.len() + length.as_ref().map_or(1, |length| *length) > MAX_JSON_FILE_MESSAGES {
                return Err(too_many());
            }
            let list = length.and_then(|_| serde_json::from_str::<Vec<&RawValue>>(json));
            match list {
                Ok(list) => messages.extend(list.into_iter().map(|message| message.get().to_owned())),
                Err(_) => messages.push(json.to_owned()),
            }
        }
        // Other JSON altogether is one mistake, not one for each value in it.
        if messages.len() > 1 && !messages.iter().any(|message| message.starts_with('{')) {
            return Err("a message must be a JSON object, in braces".into());
        }
        Ok(Self { source: ItemSource::Values(messages.into_iter()), position: Position::default() })
    }
}

/// What `erase` leaves in a message's place: braces with only spaces between them. A producer's `{}` is too short.
pub(super) fn is_erased(json: &str) -> bool {
    const SHORTEST_MESSAGE: usize = r#"{"text":""}"#.len();
    let inside = json.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    json.len() >= SHORTEST_MESSAGE && inside.is_some_and(|inside| inside.trim_ascii_start().is_empty())
}

/// Adds the line's length to `offset`.
fn read_line(source: &mut dyn BufRead, offset: &mut u64, scratch: Option<&Path>) -> std::io::Result<Option<Item>> {
    // Room for the limit and a CRLF.
    const ROOM: u64 = MAX_MESSAGE_BYTES as u64 + 2;
    let mut line = Vec::new();
    if source.take(ROOM).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.ends_with(b"\n") || (line.len() as u64) < ROOM {
        *offset += line.len() as u64;
        line.truncate(line.trim_ascii_end().len());
        return Ok(Some(String::from_utf8(line).map_or_else(|error| Item::Garbled(error.into_bytes()), Item::Json)));
    }
    let mut copy = scratch.map(NamedTempFile::new_in).transpose()?;
    loop {
        copy.iter_mut().try_for_each(|copy| copy.write_all(&line))?;
        *offset += line.len() as u64;
        let ended = line.ends_with(b"\n");
        line.clear();
        if ended || source.take(ROOM).read_until(b'\n', &mut line)? == 0 {
            return Ok(Some(Item::Oversized(copy)));
        }
    }
}

impl Iterator for Items<'_> {
    type Item = std::io::Result<(u64, Item)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let item = match &mut self.source {
                ItemSource::Values(values) => Ok(Item::Json(values.next()?)),
                ItemSource::Lines { text, scratch } => {
                    read_line(text, &mut self.position.offset, scratch.as_deref()).transpose()?
                }
            };
            self.position.number += 1;
            match item {
                Ok(Item::Json(json)) if is_erased(&json) => {}
                // Files that were joined with `cat` can have a byte-order mark on any line.
                Ok(Item::Json(json)) if json.starts_with('\u{feff}') && json.len() > 3 => {
                    return Some(Ok((self.position.number, Item::Json(json[3..].to_owned()))));
                }
                Ok(Item::Json(json)) if crate::model::ids::non_blank(&json).is_none() => {}
                other => return Some(other.map(|item| (self.position.number, item))),
            }
        }
    }
}
