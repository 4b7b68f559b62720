//! `sessions.json`, read one entry at a time: an index can be larger than the memory we may use, and a
//! damaged entry must not cost its neighbours.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use super::{Findings, Flaw};
use crate::base::files::{if_exists, modified_at};
use crate::base::{Context, Error, Result, json5};
use crate::config::layout::{is_database_name, real_path};
use crate::model::json::text_of;
use crate::model::{Entry, Timestamp};

/// The gateway keeps up to 512 KiB of prompt in an entry.
const MAX_ENTRY_BYTES: usize = 16 << 20;
/// UTF-16 is converted in memory, since entries are found again by their offset.
const MAX_UTF16_BYTES: u64 = 256 << 20;

const SQLITE_HEADER: &[u8] = b"SQLite format 3\0";
const IS_A_DATABASE: &str = "it is a SQLite database and not an index, so it stays where it is. \
    The gateway takes session.store for a database only if it ends in .sqlite";

trait Input: Read + Seek {}
impl<T: Read + Seek> Input for T {}

pub struct Index {
    path: PathBuf,
    pub modified_at: Timestamp,
    input: BufReader<Box<dyn Input>>,
    at: Position,
    /// The line of the first comment met.
    first_comment: Option<u64>,
    has_mark: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Position {
    offset: u64,
    pub line: u64,
}

pub struct Member {
    pub position: Position,
    /// As written, which may not be its stored form.
    pub key: String,
    pub entry: Entry,
}

/// One `key: value` without its layout and comments.
#[derive(Default)]
struct MemberText {
    bytes: Vec<u8>,
    colon: Option<usize>,
}

fn malformed(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

impl Index {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let open = || -> Result<Option<Self>> {
            let Some(metadata) = if_exists(path.metadata())? else { return Ok(None) };
            if !metadata.is_file() {
                return Err(Error::failed("it is not a regular file; move it away"));
            }
            // Closing a database that this process has open would drop its locks, so the name is looked at first.
            if is_database_name(&real_path(path)) {
                return Err(Error::failed(IS_A_DATABASE));
            }
            let mut file = File::open(path)?;
            let mut start = Vec::new();
            (&mut file).take(SQLITE_HEADER.len() as u64).read_to_end(&mut start)?;
            if start == SQLITE_HEADER {
                return Err(Error::failed(IS_A_DATABASE));
            }
            let (encoding, mark) = encoding_rs::Encoding::for_bom(&start).unwrap_or((encoding_rs::UTF_8, 0));
            let (input, offset): (Box<dyn Input>, _) = if encoding == encoding_rs::UTF_8 {
                (Box::new(file), mark as u64)
            } else {
                let text = crate::base::files::read_text(path, MAX_UTF16_BYTES)?.unwrap_or_default();
                (Box::new(Cursor::new(text)), 0)
            };
            let mut index = Self {
                path: path.to_owned(),
                modified_at: modified_at(&metadata),
                // About one entry: they are read again in another order.
                input: BufReader::with_capacity(4096, input),
                at: Position { offset, line: 1 },
                first_comment: None,
                has_mark: mark > 0,
            };
            index.go_to(index.at)?;
            Ok(Some(index))
        };
        open().at(path)
    }

    /// Calls `visit` with each entry that can be read. After an error, those before the damage have been visited.
    pub fn read(&mut self, findings: &mut Findings, mut visit: impl FnMut(Member, &mut Findings)) -> Result<()> {
        if self.has_mark {
            findings.add(&self.path, 1, Flaw::IndexSyntax, "starts with a byte-order mark; read past it");
        }
        let (path, read) = (self.path.clone(), self.read_members(findings, &mut visit));
        if let Some(line) = self.first_comment {
            findings.add(&path, line, Flaw::IndexSyntax, "has comments; read as JSON5");
        }
        match read {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(Error::failed(format!(
                "{}:{}: {error}. Put back a good copy, or run `sessionwarden import --recover` to \
                 rebuild the sessions from their transcripts",
                path.display(),
                self.at.line
            ))),
            other => other.at(&path),
        }
    }

    /// Where reading has got to.
    pub fn line(&self) -> u64 {
        self.at.line
    }

    /// An entry that [`Self::read`] has visited.
    pub fn entry_at(&mut self, position: Position) -> Result<Entry> {
        let text = self.go_to(position).and_then(|()| self.member_text()).at(&self.path)?;
        let changed = |_| Error::try_later("it changed during the import; run the import again");
        text.parse(&mut |_, _| {}).map(|(_, entry)| entry).map_err(changed).at(&self.path)
    }

    /// Writes the index as it is, in UTF-8, but for the entries at `positions`, which are in order.
    pub fn copy_without(&mut self, positions: &[Position], out: &mut impl Write) -> io::Result<()> {
        let mut from = 0;
        // The comma after the last entry that stays has to go, if no other follows it.
        let mut held_back = Vec::new();
        for position in positions {
            self.input.seek(SeekFrom::Start(from))?;
            self.pass_on(position.offset - from, &mut held_back, out)?;
            self.go_to(*position)?;
            self.member_text()?;
            from = self.at.offset;
            if self.next_token()? == Some(b',') {
                from = self.at.offset + 1;
            } else if let Some(comma) = held_back.trim_ascii_end().strip_suffix(b",") {
                held_back.truncate(comma.len());
            }
        }
        out.write_all(&held_back)?;
        self.input.seek(SeekFrom::Start(from))?;
        io::copy(&mut self.input, out).map(drop)
    }

    /// Copies `length` bytes, and keeps back the last few of all that have come so far.
    fn pass_on(&mut self, length: u64, held_back: &mut Vec<u8>, out: &mut impl Write) -> io::Result<()> {
        const HELD_BACK: u64 = 4096;
        if length > HELD_BACK {
            out.write_all(&std::mem::take(held_back))?;
            io::copy(&mut (&mut self.input).take(length - HELD_BACK), out)?;
        }
        (&mut self.input).take(length.min(HELD_BACK)).read_to_end(held_back).map(drop)
    }

    fn read_members(
        &mut self,
        findings: &mut Findings,
        visit: &mut dyn FnMut(Member, &mut Findings),
    ) -> io::Result<()> {
        match self.next_token()? {
            Some(b'{') => self.advance(),
            Some(_) => return Err(malformed("it is not a JSON object")),
            None => return Err(malformed("it is empty")),
        }
        let (mut commas, mut members) = (0, 0);
        loop {
            let token = self.next_token()?;
            let position = self.at;
            match token {
                None => return Err(malformed("it ends before its closing brace")),
                Some(b',') => {
                    self.advance();
                    commas += 1;
                    continue;
                }
                Some(b'}') => break,
                Some(_) => members += 1,
            }
            let text = self.member_text()?;
            let mut note = |flaw, message: String| findings.add(&self.path, position.line, flaw, message);
            match text.parse(&mut note) {
                Ok((key, entry)) => visit(Member { position, key, entry }, findings),
                Err(name) => note(Flaw::EntrySkipped, format!("{name} is not a JSON object; skipped")),
            }
        }
        if commas != (members - 1).max(0) {
            findings.add(&self.path, self.at.line, Flaw::IndexSyntax, "has a comma too many or too few; ignored");
        }
        self.advance();
        if self.next_token().map_or(true, |token| token.is_some()) {
            findings.add(&self.path, self.at.line, Flaw::IndexSyntax, "goes on after its closing brace; ignored");
        }
        Ok(())
    }

    /// Reads up to the comma or brace that follows the member, or the bracket that ends its value.
    fn member_text(&mut self) -> io::Result<MemberText> {
        let (mut text, mut depth, first_line) = (MemberText::default(), 0usize, self.at.line);
        loop {
            let before = self.at.offset;
            let unclosed = || malformed(format!("it ends inside the entry that begins on line {first_line}"));
            let byte = self.next_token()?.ok_or_else(unclosed)?;
            if depth == 0 && matches!(byte, b',' | b'}') {
                return Ok(text);
            }
            let is_word = |byte: &u8| !b"{}[],:\"'".contains(byte);
            if self.at.offset > before && is_word(&byte) && text.bytes.last().is_some_and(is_word) {
                text.bytes.push(b' ');
            }
            self.advance();
            text.bytes.push(byte);
            match byte {
                b'"' | b'\'' => self.copy_string(byte, &mut text.bytes)?,
                b':' if depth == 0 => text.colon = text.colon.or(Some(text.bytes.len() - 1)),
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth <= 1 => return Ok(text),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            if text.bytes.len() > MAX_ENTRY_BYTES {
                return Err(malformed(format!("the entry on line {first_line} is over {} MiB", MAX_ENTRY_BYTES >> 20)));
            }
        }
    }

    /// No string holds a line break, so one with its closing quote missing ends with its line.
    fn copy_string(&mut self, quote: u8, out: &mut Vec<u8>) -> io::Result<()> {
        while out.len() <= MAX_ENTRY_BYTES {
            let buffer = self.input.fill_buf()?;
            let stop = memchr::memchr3(quote, b'\\', b'\n', buffer);
            let (length, last) = (stop.map_or(buffer.len(), |stop| stop + 1), stop.map(|stop| buffer[stop]));
            out.extend_from_slice(&buffer[..length]);
            self.input.consume(length);
            self.at.offset += length as u64;
            match last {
                Some(b'\\') => {
                    if let Some(escaped) = self.peek()? {
                        out.push(escaped);
                        self.advance();
                    }
                }
                None if length > 0 => {}
                _ => {
                    self.at.line += u64::from(last == Some(b'\n'));
                    break;
                }
            }
        }
        Ok(())
    }

    /// The next byte that is not layout or a comment. It is not consumed.
    fn next_token(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.peek()? {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.advance(),
                Some(b'/') => {
                    let slash = self.at;
                    self.advance();
                    let end: &[u8] = match self.peek()? {
                        Some(b'/') => b"\n",
                        Some(b'*') => b"*/",
                        _ => return self.go_to(slash).and_then(|()| self.peek()),
                    };
                    self.first_comment.get_or_insert(slash.line);
                    self.advance();
                    let mut latest = [0; 2];
                    while let Some(byte) = self.peek()?.filter(|_| !latest.ends_with(end)) {
                        latest = [latest[1], byte];
                        self.advance();
                    }
                }
                other => return Ok(other),
            }
        }
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.input.fill_buf()?.first().copied())
    }

    /// Consumes the byte that was peeked at.
    fn advance(&mut self) {
        self.at.line += u64::from(self.input.buffer().first() == Some(&b'\n'));
        self.at.offset += 1;
        self.input.consume(1);
    }

    fn go_to(&mut self, position: Position) -> io::Result<()> {
        self.at = position;
        self.input.seek(SeekFrom::Start(position.offset)).map(drop)
    }
}

impl MemberText {
    /// The error names the entry as well as it can.
    fn parse(&self, note: &mut dyn FnMut(Flaw, String)) -> Result<(String, Entry), String> {
        let unnamed = || "this entry".to_owned();
        let (key, value) = self.bytes.split_at(self.colon.ok_or_else(unnamed)?);
        let (key, value) = (String::from_utf8_lossy(key), String::from_utf8_lossy(&value[1..]));
        let strict_key = serde_json::from_str::<&RawValue>(&key).ok().and_then(text_of);
        let loose_key = || json5::parse(&format!("{{{key}:0}}")).ok()?.as_object()?.keys().next().cloned();
        let name = strict_key.clone().or_else(loose_key).ok_or_else(unnamed)?;
        let strict_entry = Entry::parse(&value).ok();
        let is_strict = strict_key.is_some() && strict_entry.is_some();
        let loose_entry = || Entry::parse(&json5::parse(&value).ok()?.to_string()).ok();
        let entry = strict_entry.or_else(loose_entry).ok_or_else(|| name.clone())?;
        if !is_strict {
            note(Flaw::IndexSyntax, format!("{name} is not strict JSON; read as JSON5"));
        }
        if str::from_utf8(&self.bytes).is_err() {
            note(Flaw::InvalidUtf8, format!("{name} has bytes that are not UTF-8; replaced with U+FFFD"));
        }
        Ok((name, entry))
    }
}
