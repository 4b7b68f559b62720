//! Writes sessions as the files that 2026.7 reads and that every later release imports.

use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::delivery;
use super::transcript::VERSION;
use crate::base::{Context, Error, Result, files};
use crate::model::{Entry, SessionKey, Timestamp, time};

const DRAFT: &str = "sessions.json.partial";
const MAX_NAMES_TRIED: usize = 1000;

/// One agent's folder. Its index appears only when everything that it names is on disk.
pub struct ExportFolder {
    folder: PathBuf,
    index: BufWriter<File>,
    has_entries: bool,
}

/// How a transcript's file is named after `<stem>.jsonl`.
#[derive(Clone, Copy)]
pub enum Suffix {
    None,
    Reset(Timestamp),
    Deleted(Timestamp),
}

/// Removed when dropped unfinished, since a part of a transcript would pass for the whole.
pub struct TranscriptFile {
    path: PathBuf,
    file: BufWriter<File>,
    events: usize,
    is_finished: bool,
}

fn create(path: &Path) -> std::io::Result<BufWriter<File>> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).map(BufWriter::new)
}

/// A later header would make a 2026.7 gateway, and the importers, refuse events that they can read.
fn old_header(json: &str) -> Option<String> {
    let mut header = Entry::parse(json).ok()?;
    if header.text("type")? != "session" || header.get::<u32>("version")? <= VERSION {
        return None;
    }
    header.set("version", VERSION);
    Some(header.to_json())
}

impl ExportFolder {
    pub fn begin(folder: PathBuf) -> Result<Self> {
        files::create_private_dir(&folder)?;
        let mut index = create(&folder.join(DRAFT)).at(&folder)?;
        index.write_all(b"{").at(&folder)?;
        Ok(Self { folder, index, has_entries: false })
    }

    pub fn add_entry(&mut self, key: &SessionKey, mut entry: Entry) -> Result<()> {
        delivery::scatter(&mut entry);
        entry.remove("sessionFile");
        let comma = if self.has_entries { "," } else { "" };
        let fields = serde_json::to_string_pretty(&entry)?.replace('\n', "\n  ");
        write!(self.index, "{comma}\n  {}: {fields}", serde_json::to_string(key)?).at(&self.folder)?;
        self.has_entries = true;
        Ok(())
    }

    /// Where the name is taken, the time in it is moved on.
    pub fn create_transcript(&self, stem: &str, mut suffix: Suffix) -> Result<TranscriptFile> {
        if stem.contains(['/', '\0']) {
            return Err(Error::failed("its session id cannot be a file name; run `openclaw doctor --fix`"));
        }
        let stamp = |at| time::iso(at).replace(':', "-");
        for _ in 0..MAX_NAMES_TRIED {
            let (name, next) = match suffix {
                Suffix::None => (format!("{stem}.jsonl"), Suffix::Reset(Timestamp::EPOCH)),
                Suffix::Reset(at) => (format!("{stem}.jsonl.reset.{}", stamp(at)), Suffix::Reset(at.just_after())),
                Suffix::Deleted(at) => {
                    (format!("{stem}.jsonl.deleted.{}", stamp(at)), Suffix::Deleted(at.just_after()))
                }
            };
            let path = self.folder.join(name);
            match create(&path) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => suffix = next,
                file => return Ok(TranscriptFile { file: file.at(&path)?, path, events: 0, is_finished: false }),
            }
        }
        Err(Error::failed(format!("too many transcripts are named {stem}")))
    }

    /// Makes it all durable, and returns the path of the index.
    pub fn finish(mut self) -> Result<PathBuf> {
        let (draft, index) = (self.folder.join(DRAFT), self.folder.join("sessions.json"));
        self.index.write_all(b"\n}\n").and_then(|()| self.index.flush()).at(&draft)?;
        // One call for the filesystem, in place of one for each of thousands of files.
        #[cfg(target_os = "linux")]
        nix::unistd::syncfs(self.index.get_ref()).map_err(std::io::Error::from).at(&draft)?;
        #[cfg(not(target_os = "linux"))]
        nix::unistd::sync();
        self.index.get_ref().sync_all().and_then(|()| fs::rename(&draft, &index)).at(&draft)?;
        files::sync_dir(&self.folder)?;
        Ok(index)
    }
}

impl TranscriptFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn add_event(&mut self, json: &str) -> Result<()> {
        let header = if self.events == 0 { old_header(json) } else { None };
        self.events += 1;
        // In valid JSON a line break can only be layout.
        for part in header.as_deref().unwrap_or(json).split('\n') {
            self.file.write_all(part.as_bytes()).at(&self.path)?;
        }
        self.file.write_all(b"\n").at(&self.path)
    }

    /// Byte for byte, so that a damaged line is not lost.
    pub fn copy_from(&mut self, source: &Path) -> Result<()> {
        let (mut lines, mut line) = (BufReader::new(File::open(source).at(source)?), Vec::new());
        while lines.read_until(b'\n', &mut line).at(source)? > 0 {
            self.events += usize::from(!line.trim_ascii().is_empty());
            self.file.write_all(&line).at(&self.path)?;
            line.clear();
        }
        Ok(())
    }

    /// Returns the number of events.
    pub fn finish(mut self) -> Result<usize> {
        self.file.flush().at(&self.path)?;
        self.is_finished = true;
        Ok(self.events)
    }
}

impl Drop for TranscriptFile {
    fn drop(&mut self) {
        if !self.is_finished {
            // The error that ended the writing is the one to report.
            let _ = fs::remove_file(&self.path);
        }
    }
}
