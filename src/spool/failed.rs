//! `failed/`: what was set aside, each file beside a `.reason` file.

use std::fs;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::identity::hash;
use super::label::short_stem;
use super::queue::unique_name;
use super::{Item, Place, Queue};
use crate::base::files::{self, if_exists, with_suffix};
use crate::base::text::printable;
use crate::base::{Context, Result};
use crate::model::Timestamp;
use crate::policy::message::FailedTurn;

const REASON_SUFFIX: &str = ".reason";
/// Ends the name of a message that its session has, and whose turn failed. It always has a file to itself.
const FAILED_TURN_EXTENSION: &str = "turn.json";
/// How many of one file's reasons a listing shows.
const REASONS_LISTED: usize = 3;

#[derive(Debug)]
pub struct SetAside {
    pub name: String,
    pub reason: String,
    pub set_aside_at: Timestamp,
    pub path: PathBuf,
}

impl SetAside {
    pub fn has_failed_turn(&self) -> bool {
        is_failed_turn(self.name.as_bytes())
    }
}

fn is_failed_turn(name: &[u8]) -> bool {
    name.strip_suffix(FAILED_TURN_EXTENSION.as_bytes()).is_some_and(|stem| stem.ends_with(b"."))
}

/// Eight digits that stand for a file's name.
pub fn short_name(name: &str) -> String {
    format!("{:08x}", hash(&[name]) >> 32)
}

#[derive(Default)]
pub struct SetAsideCounts {
    pub files: usize,
    pub failed_turns: usize,
}

/// A message that cannot be delivered as things stand.
pub struct Refused {
    /// The name of the file that it came in.
    pub source: String,
    pub place: Place,
    pub item: Item,
    pub reason: String,
    pub has_failed_turn: bool,
}

impl Refused {
    /// Writes `turn` into the message, so that a retry finds the stored text. One that was retried has it already.
    pub fn mark_failed_turn(&mut self, turn: Option<&FailedTurn>) {
        self.has_failed_turn = true;
        if let (Item::Json(json), Some(turn)) = (&mut self.item, turn) {
            *json = json.replacen('{', &format!("{{\"failedTurn\":{},", serde_json::json!(turn)), 1);
        }
    }

    fn origin(&self) -> String {
        format!("{}:{}", self.source, self.place.number)
    }
}

/// Where messages that share a file in `failed/` came from, and why they are there. Neighbours that have the same
/// reason share a line.
pub fn reasons(messages: &[Refused]) -> impl Iterator<Item = String> {
    let mut lines_before = 0;
    messages.chunk_by(|a, b| a.reason == b.reason).map(move |run| {
        let (first, last, first_line) = (&run[0], &run[run.len() - 1], lines_before + 1);
        lines_before += run.len();
        let (origin, reason) = (first.origin(), &first.reason);
        if messages.len() == 1 {
            format!("{origin}: {reason}")
        } else if run.len() == 1 {
            format!("{origin}: {reason} (line {first_line} here)")
        } else {
            format!("{origin} to {}: {reason} (lines {first_line} to {lines_before} here)", last.origin())
        }
    })
}

/// It is not synced: should power loss take it, a retry gives the reason again.
fn write_reasons(path: &Path, reasons: impl Iterator<Item = String>) -> Result<()> {
    let path = with_suffix(path, REASON_SUFFIX);
    let text: String = reasons.map(|reason| printable(&reason).into_owned() + "\n").collect();
    let mut file = files::open_private(&path)?;
    file.write_all(text.as_bytes()).and_then(|()| file.set_len(text.len() as u64)).at(&path)
}

fn read_reasons(reason_file: &Path) -> Option<String> {
    let start = BufReader::new(fs::File::open(reason_file).ok()?.take(65_536));
    let mut reasons: Vec<String> = start.lines().map_while(|line| line.ok()).take(REASONS_LISTED + 1).collect();
    if let Some(more) = reasons.get_mut(REASONS_LISTED) {
        *more = format!("more in its {REASON_SUFFIX} file");
    }
    Some(reasons.join("; ")).filter(|reasons| !reasons.is_empty())
}

fn write_lines(file: &fs::File, messages: &[Refused]) -> std::io::Result<()> {
    let mut lines = BufWriter::new(file);
    // On a retry, a first line such as `[` must not be taken for the start of a JSON document.
    if !messages[0].item.bytes().starts_with(b"{\"") {
        lines.write_all(b" ")?;
    }
    for message in messages {
        if let Item::Oversized(Some(copy)) = &message.item {
            std::io::copy(&mut copy.reopen()?, &mut lines)?;
            continue;
        }
        // Only a message from a `.json` file can have line breaks, and there they are mere spacing.
        message.item.bytes().split(|byte| *byte == b'\n').try_for_each(|part| lines.write_all(part))?;
        lines.write_all(b"\n")?;
    }
    lines.flush()
}

impl Queue {
    /// Copies one or more messages to one file in `failed/`. It is durable after [`Self::sync_set_aside`].
    /// Doing it again changes nothing.
    pub fn set_aside(&self, mut messages: Vec<Refused>) -> Result<PathBuf> {
        let identities = messages.iter().map(|message| message.place.identity(message.item.bytes()));
        let tag = identities.fold(0, |tag, identity| tag ^ identity.0 ^ identity.1);
        let (stem, number) = (short_stem(messages[0].source.as_ref()), messages[0].place.number);
        let extension = match &messages[..] {
            [only] if only.has_failed_turn => FAILED_TURN_EXTENSION,
            [_] => "json",
            _ => "jsonl",
        };
        let path = self.failed.join(format!("{stem}.{number:06}.{tag:016x}.{extension}"));
        write_reasons(&path, reasons(&messages))?;
        let copy = if let [Refused { item: Item::Oversized(copy), .. }] = &mut messages[..]
            && let Some(copy) = copy.take()
        {
            copy
        } else {
            let mut copy = NamedTempFile::new_in(&self.tmp).at(&self.tmp)?;
            match &messages[..] {
                [only] => copy.write_all(&[only.item.bytes(), b"\n"].concat()),
                several => write_lines(copy.as_file(), several),
            }
            .at(&path)?;
            copy
        };
        copy.as_file().sync_all().at(&path)?;
        copy.persist(&path).map_err(|failure| failure.error).at(&path)?;
        Ok(path)
    }

    /// Moves a whole file to `failed/` without opening it.
    pub fn set_aside_file(&self, source: &Path, reason: &str) -> Result<PathBuf> {
        let name = source.file_name().unwrap_or_default();
        let fits = name.len() < 200
            && !name.as_bytes().ends_with(REASON_SUFFIX.as_bytes())
            && name.to_str().is_some_and(|name| printable(name) == name);
        let path =
            if fits { Some(self.failed.join(name)).filter(|path| path.symlink_metadata().is_err()) } else { None };
        let path = path.unwrap_or_else(|| unique_name(&self.failed, source));
        write_reasons(&path, [format!("{}: {reason}", name.to_string_lossy())].into_iter())?;
        fs::rename(source, &path).at(source)?;
        Ok(path)
    }

    pub fn sync_set_aside(&self) -> Result<()> {
        files::sync_dir(&self.failed)
    }

    /// In the order in which they were set aside.
    pub fn list_set_aside(&self) -> Result<Vec<SetAside>> {
        let mut found = Vec::new();
        for entry in files::list(&self.failed)? {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if !name.ends_with(REASON_SUFFIX) {
                let reason_file = with_suffix(&path, REASON_SUFFIX);
                let reason = read_reasons(&reason_file).unwrap_or_else(|| "no reason is on record; retry it".into());
                let set_aside_at = reason_file
                    .metadata()
                    .or_else(|_| entry.metadata())
                    .map_or(Timestamp::EPOCH, |file| files::modified_at(&file));
                found.push(SetAside { name, reason, set_aside_at, path });
            }
        }
        found.sort_by(|a, b| a.set_aside_at.cmp(&b.set_aside_at).then_with(|| natord::compare(&a.name, &b.name)));
        Ok(found)
    }

    pub fn count_set_aside(&self) -> Result<SetAsideCounts> {
        let mut counts = SetAsideCounts::default();
        for name in files::list(&self.failed)?.map(|entry| entry.file_name()) {
            counts.files += usize::from(!name.as_bytes().ends_with(REASON_SUFFIX.as_bytes()));
            counts.failed_turns += usize::from(is_failed_turn(name.as_bytes()));
        }
        Ok(counts)
    }

    /// Back into the queue. It keeps its time, so it goes before whatever came after it.
    /// Power loss can only bring it back here.
    pub fn retry(&self, item: &SetAside) -> Result<()> {
        self.move_to_new(&item.path)?;
        self.remove_reason(item)
    }

    pub fn discard(&self, item: &SetAside) -> Result<()> {
        let is_folder = item.path.symlink_metadata().is_ok_and(|file| file.is_dir());
        if is_folder { fs::remove_dir_all(&item.path) } else { fs::remove_file(&item.path) }.at(&item.path)?;
        self.remove_reason(item)
    }

    fn remove_reason(&self, item: &SetAside) -> Result<()> {
        if_exists(fs::remove_file(with_suffix(&item.path, REASON_SUFFIX))).map(drop).at(&item.path)
    }
}
