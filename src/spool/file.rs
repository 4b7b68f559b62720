//! One spool file: whether it is ready to be read.

use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::IgnoredAny;

use super::identity::hash;
use super::label::Label;
use super::snapshot::Snapshot;
use super::{Items, MAX_JSON_FILE_BYTES, MAX_JSONL_FILE_BYTES, Position};
use crate::base::files::if_exists;
use crate::base::{Context, Result};
use crate::model::units::show_size;

/// A file that ends in mid-message may be growing by separate appends. It is given this long to go on.
const SETTLE: Duration = Duration::from_secs(2);

pub struct SpoolFile {
    pub path: PathBuf,
    /// The producer's name for it.
    pub name: String,
    /// The same while the file stays in the spool, and new for a later file under its name.
    pub id: u64,
    /// Someone has it open for writing, so its end is not the end.
    pub has_writer: bool,
    inode_id: u64,
    fingerprint: u64,
}

pub enum Opened<'a> {
    Ready(SpoolFile, Items<'a>),
    Gone,
    /// Another process has it open for writing.
    BeingWritten,
    /// It looks unfinished; ask again after this long.
    Settling(Duration),
    /// The whole file is to be set aside, for this reason.
    Refused(String),
}

/// Ends a read with an error on shutdown, as a single line can take long.
struct Stoppable<'a, R> {
    source: R,
    is_stopping: &'a dyn Fn() -> bool,
}

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if (self.is_stopping)() {
            Err(std::io::Error::other("the worker is stopping"))
        } else {
            self.source.read(buffer)
        }
    }
}

impl SpoolFile {
    /// Never follows a link, and never reads anything but a regular file. `scratch` takes oversized lines.
    pub fn open<'a>(path: &Path, scratch: Option<&Path>, is_stopping: &'a dyn Fn() -> bool) -> Result<Opened<'a>> {
        const NOT_REGULAR: &str = "not a regular file; links, pipes, devices and folders are not read";
        let Some(found) = if_exists(path.symlink_metadata()).at(path)? else { return Ok(Opened::Gone) };
        if !found.is_file() {
            return Ok(Opened::Refused(NOT_REGULAR.into()));
        }
        let snapshot = match if_exists(Snapshot::of(path)) {
            Ok(Some(snapshot)) => snapshot,
            Ok(None) => return Ok(Opened::Gone),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Ok(Opened::Refused("this user may not read it; change its owner or mode".into()));
            }
            Err(error) => return Err(error).at(path),
        };
        let (label, length) = (path.file_name().and_then(Label::parse), snapshot.metadata.len());
        let is = |end: &str| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(end));
        let named_lines = is("jsonl") || is("ndjson");
        let is_lines = named_lines && (length > MAX_JSON_FILE_BYTES || !starts_as_document(&snapshot.head));
        // Producers go on in a new file under the old name, which must not overtake the whole lines in this one.
        let cannot_wait = || Ok::<_, std::io::Error>(label.is_some() && is_lines && snapshot.ends_in_newline()?);
        if snapshot.metadata.ino() != found.ino() || (snapshot.has_writer && !cannot_wait().at(path)?) {
            return Ok(Opened::BeingWritten);
        }
        let file = Self::new(path, &snapshot, label.as_ref());
        let start = label.filter(|label| label.fingerprint == file.fingerprint).map(|label| label.resume_at);
        let start = start.unwrap_or_default();

        let settling = snapshot.metadata.modified().ok().and_then(|at| SETTLE.checked_sub(at.elapsed().ok()?));
        let unfinished = |reason: String| settling.map_or(Opened::Refused(reason), Opened::Settling);
        let limit = if is_lines { MAX_JSONL_FILE_BYTES } else { MAX_JSON_FILE_BYTES };
        let items = if !named_lines && !is("json") {
            return Ok(unfinished("its name must end in .json or .jsonl; rename it".into()));
        } else if length > limit {
            return Ok(Opened::Refused(format!(
                "over the limit of {} for its kind of file; write it as smaller .jsonl files",
                show_size(limit)
            )));
        } else if length == 0 {
            return Ok(unfinished("it is empty; write into tmp/, then rename into new/".into()));
        } else if is_lines
            && let Some(wait) = settling
            && is_torn(&snapshot).at(path)?
        {
            return Ok(Opened::Settling(wait));
        } else if is_lines {
            lines_from(snapshot, start, scratch, is_stopping).at(path)?
        } else {
            let Some(bytes) = read_whole(snapshot) else { return Ok(Opened::BeingWritten) };
            let mut items = match Items::values(&bytes) {
                Ok(items) => items,
                Err(reason) => return Ok(unfinished(reason)),
            };
            items.skip_to(start).at(path)?;
            items
        };
        Ok(Opened::Ready(file, items))
    }

    fn new(path: &Path, snapshot: &Snapshot, label: Option<&Label>) -> Self {
        let (file_name, inode_id) = (path.file_name().unwrap_or_default(), snapshot.inode_id());
        let (id, name) = match label {
            Some(label) => (label.tag ^ inode_id, label.name.clone()),
            None => (
                hash(&[file_name.as_bytes(), &snapshot.metadata.ino().to_le_bytes(), &snapshot.born().to_le_bytes()]),
                file_name.to_string_lossy().into_owned(),
            ),
        };
        let (has_writer, fingerprint) = (snapshot.has_writer, snapshot.fingerprint());
        Self { path: path.to_owned(), name, id, has_writer, inode_id, fingerprint }
    }

    pub(super) fn label(&self, resume_at: Position) -> Label {
        Label { tag: self.id ^ self.inode_id, fingerprint: self.fingerprint, resume_at, name: self.name.clone() }
    }
}

/// `None` if the file has become shorter.
fn read_whole(snapshot: Snapshot) -> Option<Vec<u8>> {
    let mut bytes = snapshot.head;
    let known = bytes.len();
    bytes.resize(snapshot.metadata.len() as usize, 0);
    snapshot.file.read_exact_at(&mut bytes[known..], known as u64).ok()?;
    Some(bytes)
}

fn lines_from<'a>(
    snapshot: Snapshot,
    start: Position,
    scratch: Option<&Path>,
    is_stopping: &'a dyn Fn() -> bool,
) -> std::io::Result<Items<'a>> {
    let (mut file, length) = (snapshot.file, snapshot.metadata.len());
    // After a byte-order mark, an offset in the text is not an offset in the file.
    if encoding_rs::Encoding::for_bom(&snapshot.head).is_some() {
        let mut items = Items::lines(Stoppable { source: file.take(length), is_stopping }, scratch);
        items.skip_to(start)?;
        return Ok(items);
    }
    file.seek(SeekFrom::Start(start.offset))?;
    let source = file.take(length.saturating_sub(start.offset));
    Ok(Items::rest_of_lines(Stoppable { source, is_stopping }, start, scratch))
}

/// Whether a file starts with an array or an indented object, which line by line would be many bad messages.
/// A line such as `[INFO] started` is the start of neither.
pub(super) fn starts_as_document(head: &[u8]) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(head);
    let first_line = text.lines().next().unwrap_or_default();
    ["[", "{\n", "{\r"].iter().any(|opening| text.starts_with(opening))
        && !serde_json::from_str::<IgnoredAny>(first_line).is_err_and(|error| error.is_syntax())
}

/// Whether a file of lines ends in mid-message. It leaves the file at its start.
fn is_torn(snapshot: &Snapshot) -> std::io::Result<bool> {
    if snapshot.ends_in_newline()? {
        return Ok(false);
    }
    let mut file = &snapshot.file;
    let last = Items::lines(file.take(snapshot.metadata.len()), None).try_fold(None, |_, item| item.map(Some))?;
    file.rewind()?;
    Ok(last.is_some_and(|(_, item)| !item.json().is_ok_and(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())))
}
