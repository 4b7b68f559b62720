//! Taking some messages out of the spool's files.
//!
//! A message is overwritten where it stands, by a pair of braces with spaces between them, which a reading passes over.
//! So the file keeps its identity, and its other messages keep their lines and their places in an array, by which the
//! receipts know them. A file in the queue is left for the ingest to remove, as a producer may be adding to it.

mod contents;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use serde::de::IgnoredAny;

use super::items::is_erased;
use super::{MAX_JSONL_FILE_BYTES, MAX_MESSAGE_BYTES, Queue, digest};
use crate::base::files::{self, if_exists, with_suffix};
use crate::base::text::Words;
use crate::base::{Context, Error, Result};
use crate::model::Timestamp;
use contents::Contents;

/// Where an erasure looks.
#[derive(Clone, Copy, PartialEq)]
pub enum Folders {
    SetAside,
    All,
}

/// Whether a message belongs to what is being erased.
#[derive(Clone, Copy, PartialEq)]
pub enum Whose {
    Theirs,
    /// It is too faulty to tell. So it stays, and its file is named.
    Unclear,
    Others,
}

/// The messages to erase in one file.
pub struct Marked {
    pub path: PathBuf,
    messages: Vec<Found>,
    goes_whole: bool,
}

struct Found {
    offset: u64,
    length: usize,
    digest: u64,
}

#[derive(Default)]
pub struct SpoolFindings {
    pub marked: Vec<Marked>,
    /// These may hold such a message, but cannot be read, or cannot be changed without harm to other messages.
    pub out_of_reach: Vec<PathBuf>,
}

impl SpoolFindings {
    /// Of the marked messages.
    pub fn digests(&self) -> impl Iterator<Item = u64> {
        self.marked.iter().flat_map(|file| &file.messages).map(|message| message.digest)
    }
}

/// What one file has.
#[derive(Default)]
struct Judged {
    theirs: Vec<Found>,
    /// Some of it is not theirs, or may not be.
    has_others: bool,
    is_unclear: bool,
    is_utf16: bool,
}

impl Judged {
    fn of(file: &File, whose: impl Fn(&str) -> Whose) -> io::Result<Self> {
        let values = Contents::of(file)?;
        let is_utf16 = values.is_utf16;
        let mut judged = Self::default();
        let is_json = values.each_value(|offset, bytes| {
            judged.add(offset, bytes, &whose);
        })?;
        if !is_json {
            judged = if Contents::of(file)?.reads_as_document()? {
                let is_unclear = Contents::of(file)?.any_part(|text| whose(text) != Whose::Others)?;
                Self { is_unclear, ..Self::default() }
            } else {
                Self::by_lines(file, &whose)?
            };
        }
        Ok(Self { is_utf16, ..judged })
    }

    fn by_lines(file: &File, whose: &impl Fn(&str) -> Whose) -> io::Result<Self> {
        // A faulty message can be spread over lines, of which none names both the channel and the id.
        let (mut judged, mut broken) = (Self::default(), Vec::new());
        let may_be_theirs = |text: &[u8]| !text.is_empty() && whose(&String::from_utf8_lossy(text)) != Whose::Others;
        let has_all = Contents::of(file)?.each_line(|offset, line| {
            let stays = judged.add(offset, line, whose);
            if stays && line.len() <= MAX_MESSAGE_BYTES && serde_json::from_slice::<IgnoredAny>(line).is_err() {
                broken.extend_from_slice(line);
            }
            if broken.len() > MAX_MESSAGE_BYTES {
                judged.is_unclear |= may_be_theirs(&std::mem::take(&mut broken));
            }
        })?;
        judged.is_unclear |= !has_all || may_be_theirs(&broken);
        judged.has_others |= !has_all;
        Ok(judged)
    }

    /// True if it is a message that stays.
    fn add(&mut self, offset: u64, bytes: &[u8], whose: &impl Fn(&str) -> Whose) -> bool {
        let json = String::from_utf8_lossy(bytes);
        if json.trim().is_empty() || is_erased(&json) {
            return false;
        }
        let whose = whose(&json);
        match whose {
            Whose::Theirs => self.theirs.push(Found { offset, length: bytes.len(), digest: digest(&json) }),
            Whose::Unclear => (self.has_others, self.is_unclear) = (true, true),
            Whose::Others => self.has_others = true,
        }
        whose != Whose::Theirs
    }
}

/// What takes a message's place. It has the same length and line breaks.
fn blanked(json: &[u8]) -> Vec<u8> {
    let blank = |(position, byte)| match byte {
        _ if position == 0 => b'{',
        _ if position == json.len() - 1 => b'}',
        b'\n' | b'\r' => byte,
        _ => b' ',
    };
    json.iter().copied().enumerate().map(blank).collect()
}

/// It follows no link and waits for no pipe.
fn open(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    options.read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)
}

impl Marked {
    pub fn message_count(&self) -> usize {
        self.messages.len()
    }

    /// `words` are taken out of the reasons for which its other messages were set aside.
    pub fn erase(&self, words: &Words) -> Result<()> {
        let (reasons, folder) = (with_suffix(&self.path, ".reason"), self.path.parent().unwrap_or(&self.path));
        if self.goes_whole {
            for path in [&reasons, &self.path] {
                if_exists(fs::remove_file(path)).at(path)?;
            }
            return files::sync_dir(folder);
        }
        if let Some(text) = if_exists(fs::read_to_string(&reasons)).at(&reasons)? {
            fs::write(&reasons, words.taken_out_of(&text)).at(&reasons)?;
        }
        overwrite(&self.path, &self.messages).at(&self.path)
    }
}

fn overwrite(path: &Path, messages: &[Found]) -> Result<()> {
    let file = open(path, File::options().write(true))?;
    // The queue goes by it.
    let written_at = file.metadata()?.modified()?;
    for message in messages {
        let mut now_there = vec![0; message.length];
        let is_read = file.read_exact_at(&mut now_there, message.offset).is_ok();
        if !is_read || digest(&String::from_utf8_lossy(&now_there)) != message.digest {
            return Err(Error::try_later("its producer has replaced it just now"));
        }
        file.write_all_at(&blanked(&now_there), message.offset)?;
    }
    file.set_modified(written_at)?;
    Ok(file.sync_all()?)
}

impl Queue {
    /// `whose` is given each message's JSON, which may be faulty, and when its file was last written.
    pub fn find_to_erase(&self, folders: Folders, whose: impl Fn(&str, Timestamp) -> Whose) -> Result<SpoolFindings> {
        let mut findings = SpoolFindings::default();
        let folders =
            if folders == Folders::All { vec![&self.failed, &self.taken, &self.new] } else { vec![&self.failed] };
        for folder in folders {
            for entry in files::list(folder)? {
                let is_reason = entry.path().extension().is_some_and(|end| end == "reason");
                if !is_reason && entry.file_type().is_ok_and(|kind| kind.is_file()) {
                    self.look_into(entry.path(), &whose, &mut findings);
                }
            }
        }
        Ok(findings)
    }

    fn look_into(&self, path: PathBuf, whose: &impl Fn(&str, Timestamp) -> Whose, findings: &mut SpoolFindings) {
        let read = open(&path, &mut File::options()).and_then(|file| {
            let metadata = file.metadata()?;
            if metadata.len() > MAX_JSONL_FILE_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let filed_at = files::modified_at(&metadata);
            Judged::of(&file, |json| whose(json, filed_at))
        });
        let Ok(Judged { theirs, has_others, is_unclear, is_utf16 }) = read else {
            return findings.out_of_reach.extend(path.exists().then_some(path));
        };
        // Only UTF-8 is overwritten in place.
        let must_stay = is_utf16 && has_others;
        if is_unclear || (must_stay && !theirs.is_empty()) {
            findings.out_of_reach.push(path.clone());
        }
        if !theirs.is_empty() && !must_stay {
            let goes_whole = !has_others && (is_utf16 || path.starts_with(&self.failed));
            findings.marked.push(Marked { path, messages: theirs, goes_whole });
        }
    }
}
