//! A spool file's text, with the place of each message in it. Memory holds one message at a time.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;

use crate::spool::MAX_JSON_FILE_BYTES;
use crate::spool::file::starts_as_document;

/// Of a message. One that was set aside for its size can be as large as its file.
const LONGEST: usize = MAX_JSON_FILE_BYTES as usize;
const READ_AT_ONCE: usize = 256 << 10;
/// More than any key or id has, so that each lies whole in one part.
const OVERLAP: usize = 16 << 10;
/// To the parser, a number that is cut off behind one of these is faulty, and not unfinished.
const WITHIN_NUMBER: &[u8] = b"-+.eE";

pub struct Contents<'a> {
    source: Box<dyn Read + 'a>,
    /// Then an offset is one in the decoded text, and not in the file.
    pub is_utf16: bool,
    buffer: Vec<u8>,
    /// Of the buffer's first byte.
    offset: u64,
    /// How much of the buffer has been dealt with.
    done: usize,
}

impl<'a> Contents<'a> {
    /// As far as the file goes now, since a producer may be adding to it.
    pub fn of(mut file: &'a File) -> io::Result<Self> {
        let mut head = [0; 3];
        let known = file.read_at(&mut head, 0)?;
        let (encoding, mark) = Encoding::for_bom(&head[..known]).unwrap_or((UTF_8, 0));
        file.rewind()?;
        let bytes = file.take(file.metadata()?.len());
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self {
            source: Box::new(text),
            is_utf16: encoding != UTF_8,
            buffer: Vec::new(),
            offset: mark as u64,
            done: 0,
        })
    }

    pub fn reads_as_document(mut self) -> io::Result<bool> {
        self.read_more()?;
        let end = self.buffer.iter().rposition(|byte| !WITHIN_NUMBER.contains(byte)).map_or(0, |last| last + 1);
        Ok(starts_as_document(&self.buffer[..end]))
    }

    /// Visits each JSON value, or each that an array has, with its offset. False if it has met anything else.
    pub fn each_value(mut self, mut visit: impl FnMut(u64, &[u8])) -> io::Result<bool> {
        while self.peek()?.is_some() {
            let is_valid = if self.skip(b'[')? { self.rest_of_array(&mut visit)? } else { self.value(&mut visit)? };
            if !is_valid {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Visits each line with its offset. False if it has left one out for its length.
    pub fn each_line(mut self, mut visit: impl FnMut(u64, &[u8])) -> io::Result<bool> {
        let (mut has_all, mut is_in_long_line) = (true, false);
        loop {
            let line_break = memchr::memchr(b'\n', self.rest());
            if line_break.is_none() && self.read_more()? {
                continue;
            }
            let line = &self.rest()[..line_break.unwrap_or(self.rest().len())];
            if line_break.is_none() && line.is_empty() {
                return Ok(has_all);
            }
            if is_in_long_line || line.len() > LONGEST {
                (has_all, is_in_long_line) = (false, line_break.is_none());
            } else {
                visit(self.position(), line.strip_suffix(b"\r").unwrap_or(line));
            }
            self.done = line_break.map_or(self.buffer.len(), |at| self.done + at + 1);
        }
    }

    /// For text in which nothing tells one message from the next.
    pub fn any_part(mut self, test: impl Fn(&str) -> bool) -> io::Result<bool> {
        while self.read_more()? {
            if test(&String::from_utf8_lossy(self.rest())) {
                return Ok(true);
            }
            self.done = self.buffer.len().saturating_sub(OVERLAP);
        }
        Ok(false)
    }

    fn rest_of_array(&mut self, visit: &mut impl FnMut(u64, &[u8])) -> io::Result<bool> {
        if self.skip(b']')? {
            return Ok(true);
        }
        while self.peek()?.is_some() && self.value(visit)? {
            if !self.skip(b',')? {
                return self.skip(b']');
            }
        }
        Ok(false)
    }

    /// False unless a value begins here.
    fn value(&mut self, visit: &mut impl FnMut(u64, &[u8])) -> io::Result<bool> {
        loop {
            let mut values = serde_json::Deserializer::from_slice(self.rest()).into_iter::<IgnoredAny>();
            let (parsed, length) = (values.next(), values.byte_offset());
            let may_go_on = match &parsed {
                Some(Err(error)) => error.is_eof() || self.buffer.last().is_some_and(|it| WITHIN_NUMBER.contains(it)),
                _ => length == self.rest().len(),
            };
            if may_go_on && self.read_more()? {
                continue;
            }
            let is_valid = matches!(parsed, Some(Ok(_))) && length <= LONGEST;
            if is_valid {
                visit(self.position(), &self.rest()[..length]);
                self.done += length;
            }
            return Ok(is_valid);
        }
    }

    /// The next byte that is not JSON's white space.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            self.done += self.rest().iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count();
            if !self.rest().is_empty() || !self.read_more()? {
                return Ok(self.rest().first().copied());
            }
        }
    }

    /// False unless that is the next byte.
    fn skip(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.done += usize::from(is_next);
        Ok(is_next)
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.done..]
    }

    fn position(&self) -> u64 {
        self.offset + self.done as u64
    }

    /// False at the end of the file, and once the rest is longer than any message.
    fn read_more(&mut self) -> io::Result<bool> {
        self.offset = self.position();
        self.buffer.drain(..std::mem::take(&mut self.done));
        // It doubles, so that a long message is parsed only a few times.
        let wanted = self.buffer.len().max(READ_AT_ONCE).min(LONGEST + 1 - self.buffer.len());
        self.buffer.reserve_exact(wanted);
        Ok(self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? > 0)
    }
}
