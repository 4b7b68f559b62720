//! One spool file: whether it is ready, and the messages in it.

use std::fs::{File, Metadata};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::libc;
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use super::identity::hash;
use super::{MAX_JSON_FILE_BYTES, MAX_JSON_FILE_MESSAGES, MAX_JSONL_FILE_BYTES, MAX_MESSAGE_BYTES};
use crate::base::files::if_exists;
use crate::base::{Context, Result};
use crate::policy::units::show_size;

/// A file that ends in mid-message may be growing by separate appends. It is given this long to go on.
const SETTLE: Duration = Duration::from_secs(2);

pub struct SpoolFile {
    pub path: PathBuf,
    /// The same while the file stays in the spool, and new for a later file under its name.
    pub id: u64,
    state: (u64, u64, Option<SystemTime>),
}

pub enum Opened {
    Ready(SpoolFile, Items<'static>),
    Gone,
    /// Another process has it open for writing.
    BeingWritten,
    /// It looks unfinished; ask again after this long.
    Settling(Duration),
    /// The whole file is to be set aside, for this reason.
    Refused(String),
}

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
}

/// The messages of a file, each with its number: the line, or the position in a `.json` file.
pub enum Items<'a> {
    Values(std::iter::Zip<std::ops::RangeFrom<u64>, std::vec::IntoIter<String>>),
    Lines { source: Box<dyn BufRead + 'a>, number: u64, scratch: Option<PathBuf> },
}

fn state_of(metadata: &Metadata) -> (u64, u64, Option<SystemTime>) {
    (metadata.ino(), metadata.len(), metadata.modified().ok())
}

/// The kernel refuses a read lease on a file that anyone has open for writing.
#[cfg(target_os = "linux")]
fn has_writer(file: &File) -> bool {
    use std::os::fd::AsRawFd;
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_raw_fd();
    // SAFETY: these calls take only integers, on a descriptor that `file` keeps open.
    unsafe {
        // A writer arriving while we hold the lease signals us: make that a signal which is ignored.
        if libc::fcntl(fd, F_SETSIG, libc::SIGURG) != 0 {
            return false;
        }
        let refused = libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) != 0;
        let busy = refused && std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN);
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
        // Filesystems without leases of their own, such as NFS, also say EAGAIN, and for ever.
        busy && nix::sys::statfs::fstatfs(file)
            .is_ok_and(|fs| ![0x6969, 0xff53_4d42, 0xfe53_4d42].contains(&(fs.filesystem_type().0 as u32)))
    }
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_: &File) -> bool {
    false
}

impl SpoolFile {
    /// Never follows a link, and never reads anything but a regular file. `scratch` takes oversized lines.
    pub fn open(path: &Path, scratch: Option<&Path>) -> Result<Opened> {
        const NOT_REGULAR: &str = "not a regular file; links, pipes, devices and folders are not read";
        let Some(found) = if_exists(path.symlink_metadata()).at(path)? else { return Ok(Opened::Gone) };
        if !found.is_file() {
            return Ok(Opened::Refused(NOT_REGULAR.into()));
        }
        let file =
            match if_exists(File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)) {
                Ok(Some(file)) => file,
                Ok(None) => return Ok(Opened::Gone),
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                    return Ok(Opened::Refused("this user may not read it; change its owner or mode".into()));
                }
                Err(error) => return Err(error).at(path),
            };
        let being_written = has_writer(&file);
        let metadata = file.metadata().at(path)?;
        if being_written || metadata.ino() != found.ino() {
            return Ok(Opened::BeingWritten);
        }
        let settling = metadata.modified().ok().and_then(|at| SETTLE.checked_sub(at.elapsed().ok()?));
        let unfinished = |reason: String| settling.map_or(Opened::Refused(reason), Opened::Settling);
        let is = |end: &str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(end));
        let named_lines = is("jsonl") || is("ndjson");
        let is_lines = named_lines && (metadata.len() > MAX_JSON_FILE_BYTES || !starts_as_document(&file).at(path)?);
        let limit = if is_lines { MAX_JSONL_FILE_BYTES } else { MAX_JSON_FILE_BYTES };
        let items = if !named_lines && !is("json") {
            return Ok(unfinished("its name must end in .json or .jsonl; rename it".into()));
        } else if metadata.len() > limit {
            return Ok(Opened::Refused(format!(
                "over the limit of {} for its kind of file; write it as smaller .jsonl files",
                show_size(limit)
            )));
        } else if metadata.len() == 0 {
            return Ok(unfinished("it is empty; write into tmp/, then rename into new/".into()));
        } else if is_lines
            && let Some(wait) = settling
            && is_torn(&file, metadata.len()).at(path)?
        {
            return Ok(Opened::Settling(wait));
        } else if is_lines {
            Items::lines(file.take(metadata.len()), scratch)
        } else {
            let mut bytes = vec![0; metadata.len() as usize];
            if (&file).read_exact(&mut bytes).is_err() {
                return Ok(Opened::BeingWritten);
            }
            match Items::values(&bytes) {
                Ok(items) => items,
                Err(reason) => return Ok(unfinished(reason)),
            }
        };
        let born = metadata
            .created()
            .or_else(|_| metadata.modified())
            .ok()
            .and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        let name = path.file_name().unwrap_or_default().as_bytes();
        let id = hash(&[name, &metadata.ino().to_le_bytes(), &born.unwrap_or_default().as_nanos().to_le_bytes()]);
        Ok(Opened::Ready(Self { path: path.to_owned(), id, state: state_of(&metadata) }, items))
    }

    /// False if it has grown or been replaced since it was opened, so that it holds something unread.
    pub fn is_unchanged(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|metadata| state_of(&metadata) == self.state)
    }
}

/// Whether a file starts with an array or an indented object, which line by line would be many bad messages.
fn starts_as_document(file: &File) -> std::io::Result<bool> {
    let mut start = [0; 8];
    let length = std::os::unix::fs::FileExt::read_at(file, &mut start, 0)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&start[..length]);
    Ok(["[", "{\n", "{\r"].iter().any(|opening| text.starts_with(opening)))
}

/// Whether a file of lines ends in mid-message. It leaves the file at its start.
fn is_torn(mut file: &File, length: u64) -> std::io::Result<bool> {
    let mut end = [0];
    std::os::unix::fs::FileExt::read_at(file, &mut end, length - 1)?;
    if end == *b"\n" {
        return Ok(false);
    }
    let last = Items::lines(file.take(length), None).try_fold(None, |_, item| item.map(Some))?;
    std::io::Seek::rewind(&mut file)?;
    Ok(last.is_some_and(|(_, item)| !item.json().is_ok_and(|json| serde_json::from_str::<&RawValue>(json).is_ok())))
}

impl<'a> Items<'a> {
    pub fn lines(source: impl Read + 'a, scratch: Option<&Path>) -> Self {
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        Self::Lines { source: Box::new(BufReader::new(text)), number: 0, scratch: scratch.map(Path::to_owned) }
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
        Ok(Self::Values((1..).zip(messages)))
    }
}

fn read_line(source: &mut dyn BufRead, scratch: Option<&Path>) -> std::io::Result<Option<Item>> {
    // Room for the limit and a CRLF.
    const ROOM: u64 = MAX_MESSAGE_BYTES as u64 + 2;
    let mut line = Vec::new();
    if source.take(ROOM).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    if line.ends_with(b"\n") || (line.len() as u64) < ROOM {
        line.truncate(line.trim_ascii_end().len());
        return Ok(Some(String::from_utf8(line).map_or_else(|error| Item::Garbled(error.into_bytes()), Item::Json)));
    }
    let mut copy = scratch.map(NamedTempFile::new_in).transpose()?;
    loop {
        copy.iter_mut().try_for_each(|copy| copy.write_all(&line))?;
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
        match self {
            Self::Values(values) => values.next().map(|(number, json)| Ok((number, Item::Json(json)))),
            Self::Lines { source, number, scratch } => loop {
                *number += 1;
                match read_line(source, scratch.as_deref()).transpose()? {
                    // Files that were joined with `cat` can have a byte-order mark on any line.
                    Ok(Item::Json(json)) if json.starts_with('\u{feff}') && json.len() > 3 => {
                        break Some(Ok((*number, Item::Json(json[3..].to_owned()))));
                    }
                    Ok(Item::Json(json)) if crate::policy::ids::non_blank(&json).is_none() => {}
                    other => break Some(other.map(|item| (*number, item))),
                }
            },
        }
    }
}
