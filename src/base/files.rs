//! Files that are private to the user and survive power loss.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::{Context, Error, Result};
use crate::model::Timestamp;

/// Creates the folder and its missing parents, each durably.
pub fn create_private_dir(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_private_dir(parent)?;
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)?;
    sync_dir(parent)
}

/// Opens a file for writing, creating it with mode 0600. It is not truncated.
pub fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path).at(path)
}

/// Makes the renames and removals in a folder durable.
pub fn sync_dir(path: &Path) -> Result<()> {
    File::open(path).and_then(|dir| dir.sync_all()).at(path)
}

/// Replaces `path` whole or not at all. `scratch` is a folder on the same filesystem.
pub fn write_atomically(path: &Path, scratch: &Path, content: &[u8]) -> Result<()> {
    write_atomically_with(path, scratch, |file| file.write_all(content))
}

/// As [`write_atomically`], for content that is too long to hold.
pub fn write_atomically_with(
    path: &Path,
    scratch: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(scratch).at(scratch)?;
    let mut sink = io::BufWriter::new(file.as_file());
    write(&mut sink).and_then(|()| sink.flush()).and_then(|()| file.as_file().sync_all()).at(path)?;
    drop(sink);
    file.persist(path).map_err(|failure| failure.error).at(path)?;
    sync_dir(path.parent().unwrap_or(scratch))
}

/// Turns "not found" into `None`.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// The entries of a folder; none if it does not exist.
pub fn list(dir: &Path) -> Result<impl Iterator<Item = fs::DirEntry> + use<>> {
    Ok(if_exists(fs::read_dir(dir)).at(dir)?.into_iter().flatten().flatten())
}

/// Reads a small text file, in UTF-8 or what its byte-order mark says.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<Option<String>> {
    let Some(metadata) = if_exists(fs::metadata(path)).at(path)? else { return Ok(None) };
    if !metadata.is_file() || metadata.len() > max_bytes {
        return Err(Error::failed(format!("must be a regular file of at most {max_bytes} bytes"))).at(path);
    }
    let bytes = fs::read(path).at(path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(Some(text.into_owned())),
        _ => Err(Error::failed("not valid UTF-8; save it as UTF-8")).at(path),
    }
}

pub fn modified_at(metadata: &fs::Metadata) -> Timestamp {
    Timestamp::from_millis(metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000))
}

/// `path` with text added to its file name.
pub fn with_suffix(path: &Path, suffix: &str) -> std::path::PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
