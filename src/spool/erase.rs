//! Taking some messages out of the spool's files.
//!
//! A message is overwritten with spaces where it stands. So the file keeps its identity and its line numbers, by which
//! the receipts know its other messages, and no crash can cost one of those.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use serde_json::value::RawValue;

use super::Queue;
use crate::base::files::{self, if_exists, with_suffix};
use crate::base::text::without_words;
use crate::base::{Context, Result};

const LARGEST_FILE: u64 = 256 << 20;

/// The messages to erase in one file.
pub struct Marked {
    pub path: PathBuf,
    pub messages: usize,
    has_others: bool,
    spans: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct SpoolFindings {
    pub marked: Vec<Marked>,
    /// These may hold such a message, but cannot be read, or cannot be changed without harm to other messages.
    pub out_of_reach: Vec<PathBuf>,
}

/// Each message's JSON, as a part of `text`.
fn messages(text: &str) -> Vec<&str> {
    let values: Result<Vec<&RawValue>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    let Ok(values) = values else { return text.lines().filter(|line| !line.trim().is_empty()).collect() };
    let list = |value| serde_json::from_str::<Vec<&RawValue>>(RawValue::get(value)).unwrap_or_else(|_| vec![value]);
    values.into_iter().flat_map(list).map(RawValue::get).collect()
}

/// The message's bytes, and in a list one of its commas. `text` has the earlier ones blanked out already.
fn with_comma(text: &[u8], span: Range<usize>) -> Range<usize> {
    let (before, after) = (text[..span.start].trim_ascii_end(), text[span.end..].trim_ascii_start());
    if after.starts_with(b",") {
        span.start..text.len() - after.len() + 1
    } else if before.ends_with(b",") && after.starts_with(b"]") {
        before.len() - 1..span.end
    } else {
        span
    }
}

fn blank(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| !matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
}

/// It follows no link and waits for no pipe.
fn open(path: &Path, writes: bool) -> std::io::Result<File> {
    File::options().read(true).write(writes).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)
}

impl SpoolFindings {
    fn add(&mut self, path: PathBuf, is_erased: &impl Fn(&str) -> bool) {
        let mut bytes = Vec::new();
        let read = open(&path, false).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        if !read.is_ok_and(|length| length as u64 <= LARGEST_FILE) {
            return self.out_of_reach.extend(path.exists().then_some(path));
        }
        let (decoded, ..) = encoding_rs::UTF_8.decode(&bytes);
        let (erased, others): (Vec<_>, Vec<_>) = messages(&decoded).into_iter().partition(|json| is_erased(json));
        let mut marked = Marked { path, messages: erased.len(), has_others: !others.is_empty(), spans: Vec::new() };
        let (mut text, mut from) = (bytes.clone(), 0);
        for json in erased.iter().filter(|_| marked.has_others) {
            // In UTF-16, or beside bytes that are not UTF-8, it is not there as it was read.
            let Some(start) = memchr::memmem::find(&text[from..], json.as_bytes()) else {
                return self.out_of_reach.push(marked.path);
            };
            let span = with_comma(&text, from + start..from + start + json.len());
            blank(&mut text[span.clone()]);
            from = span.end;
            marked.spans.push(span);
        }
        self.marked.extend((marked.messages > 0).then_some(marked));
    }
}

impl Marked {
    /// `words` are taken out of the reasons for which its other messages were set aside.
    pub fn erase(&self, words: &[&str]) -> Result<()> {
        let (reasons, folder) = (with_suffix(&self.path, ".reason"), self.path.parent().unwrap_or(&self.path));
        if !self.has_others {
            for path in [&reasons, &self.path] {
                if_exists(fs::remove_file(path)).at(path)?;
            }
            return files::sync_dir(folder);
        }
        if let Some(text) = if_exists(fs::read_to_string(&reasons)).at(&reasons)? {
            fs::write(&reasons, without_words(&text, words)).at(&reasons)?;
        }
        self.overwrite().at(&self.path)
    }

    fn overwrite(&self) -> std::io::Result<()> {
        let file = open(&self.path, true)?;
        // The queue goes by it.
        let written_at = file.metadata()?.modified()?;
        for span in &self.spans {
            let mut bytes = vec![0; span.len()];
            file.read_exact_at(&mut bytes, span.start as u64)?;
            blank(&mut bytes);
            file.write_all_at(&bytes, span.start as u64)?;
        }
        file.set_modified(written_at)?;
        file.sync_all()
    }
}

impl Queue {
    /// Looks through these of its folders for the messages, given as JSON that may be faulty, that are to be erased.
    pub fn find_to_erase(folders: &[&PathBuf], is_erased: impl Fn(&str) -> bool) -> Result<SpoolFindings> {
        let mut findings = SpoolFindings::default();
        for folder in folders {
            for entry in files::list(folder)? {
                let is_reason = entry.path().extension().is_some_and(|end| end == "reason");
                if !is_reason && entry.file_type().is_ok_and(|kind| kind.is_file()) {
                    findings.add(entry.path(), &is_erased);
                }
            }
        }
        Ok(findings)
    }
}
