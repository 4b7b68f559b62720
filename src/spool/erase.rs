//! Taking some messages out of the spool's files.
//!
//! A message is overwritten where it stands, by a pair of braces with spaces between them, which a reading passes over.
//! So the file keeps its identity, and its other messages keep their lines and their places in an array, by which the
//! receipts know them. A file in the queue is left for the ingest to remove, as a producer may be adding to it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Queue;
use super::file::starts_as_document;
use super::items::is_erased;
use crate::base::files::{self, if_exists, with_suffix};
use crate::base::text::without_words;
use crate::base::{Context, Error, Result};

const LARGEST_FILE: u64 = 256 << 20;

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
    pub messages: usize,
    pub jsons: Vec<String>,
    /// `None` if the whole file goes.
    to_overwrite: Option<Vec<Found>>,
}

struct Found {
    offset: u64,
    json: String,
}

#[derive(Default)]
pub struct SpoolFindings {
    pub marked: Vec<Marked>,
    /// These may hold such a message, but cannot be read, or cannot be changed without harm to other messages.
    pub out_of_reach: Vec<PathBuf>,
}

/// Each message's JSON, as a part of `text`. `None` for a broken array or indented object, where nothing tells one
/// message from the next.
fn messages(text: &str) -> Option<Vec<&str>> {
    let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    let list = |value| serde_json::from_str::<Vec<&RawValue>>(RawValue::get(value)).unwrap_or_else(|_| vec![value]);
    let mut messages: Vec<&str> = match values {
        Ok(values) => values.into_iter().flat_map(list).map(RawValue::get).collect(),
        Err(_) if starts_as_document(text.as_bytes()) => return None,
        Err(_) => text.lines().filter(|line| !line.trim().is_empty()).collect(),
    };
    messages.retain(|json| !is_erased(json));
    Some(messages)
}

/// `None` if one is not there as it was read: in UTF-16, or with bytes that are not UTF-8.
fn locate(bytes: &[u8], messages: &[&str]) -> Option<Vec<Found>> {
    let (mut found, mut from) = (Vec::new(), 0);
    for json in messages {
        let start = from + memchr::memmem::find(&bytes[from..], json.as_bytes())?;
        found.push(Found { offset: start as u64, json: (*json).to_owned() });
        from = start + json.len();
    }
    Some(found)
}

/// What takes a message's place. It has the same length and line breaks.
fn blanked(json: &str) -> Vec<u8> {
    let blank = |(position, byte)| match byte {
        _ if position == 0 => b'{',
        _ if position == json.len() - 1 => b'}',
        b'\n' | b'\r' => byte,
        _ => b' ',
    };
    json.bytes().enumerate().map(blank).collect()
}

/// It follows no link and waits for no pipe.
fn open(path: &Path, options: &mut fs::OpenOptions) -> std::io::Result<File> {
    options.read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)
}

impl Marked {
    /// `words` are taken out of the reasons for which its other messages were set aside.
    pub fn erase(&self, words: &[&str]) -> Result<()> {
        let (reasons, folder) = (with_suffix(&self.path, ".reason"), self.path.parent().unwrap_or(&self.path));
        let Some(messages) = &self.to_overwrite else {
            for path in [&reasons, &self.path] {
                if_exists(fs::remove_file(path)).at(path)?;
            }
            return files::sync_dir(folder);
        };
        if let Some(text) = if_exists(fs::read_to_string(&reasons)).at(&reasons)? {
            fs::write(&reasons, without_words(&text, words)).at(&reasons)?;
        }
        overwrite(&self.path, messages).at(&self.path)
    }
}

fn overwrite(path: &Path, messages: &[Found]) -> Result<()> {
    let file = open(path, File::options().write(true))?;
    // The queue goes by it.
    let written_at = file.metadata()?.modified()?;
    for Found { offset, json } in messages {
        let mut now_there = vec![0; json.len()];
        if file.read_exact_at(&mut now_there, *offset).is_err() || now_there != json.as_bytes() {
            return Err(Error::try_later("its producer has replaced it just now"));
        }
        file.write_all_at(&blanked(json), *offset)?;
    }
    file.set_modified(written_at)?;
    Ok(file.sync_all()?)
}

impl Queue {
    /// `whose` is given each message's JSON, which may be faulty.
    pub fn find_to_erase(&self, folders: Folders, whose: impl Fn(&str) -> Whose) -> Result<SpoolFindings> {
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

    fn look_into(&self, path: PathBuf, whose: &impl Fn(&str) -> Whose, findings: &mut SpoolFindings) {
        let mut bytes = Vec::new();
        let opened = open(&path, &mut File::options());
        let read = opened.and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        if !read.is_ok_and(|length| length as u64 <= LARGEST_FILE) {
            return findings.out_of_reach.extend(path.exists().then_some(path));
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let Some(messages) = messages(&text) else {
            return findings.out_of_reach.extend((whose(&text) != Whose::Others).then_some(path));
        };
        let (mut wanted, mut others, mut is_unclear) = (Vec::new(), Vec::new(), false);
        for json in messages {
            let whose = whose(json);
            is_unclear |= whose == Whose::Unclear;
            if whose == Whose::Theirs { wanted.push(json) } else { others.push(json) }
        }
        // A faulty message can be spread over lines, of which none names both the channel and the id.
        let broken: String =
            others.iter().copied().filter(|line| serde_json::from_str::<IgnoredAny>(line).is_err()).collect();
        is_unclear |= !broken.is_empty() && whose(&broken) != Whose::Others;
        let located = locate(&bytes, &wanted);
        if is_unclear || (located.is_none() && !others.is_empty()) {
            findings.out_of_reach.push(path.clone());
        }
        let goes_whole = others.is_empty() && (located.is_none() || path.starts_with(&self.failed));
        if !wanted.is_empty() && (goes_whole || located.is_some()) {
            let to_overwrite = if goes_whole { None } else { located };
            let jsons = wanted.iter().map(|json| (*json).to_owned()).collect();
            findings.marked.push(Marked { path, messages: wanted.len(), jsons, to_overwrite });
        }
    }
}
