//! The spool's three folders: `tmp/` for files being written, `new/` for the queue, `failed/` for what was set aside.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Item, Place};
use crate::base::files::{self, if_exists, with_suffix};
use crate::base::text::printable;
use crate::base::{Context, Result};
use crate::config::Paths;
use crate::policy::Millis;

const REASON_SUFFIX: &str = ".reason";
/// A longer queue is taken in turns, which bounds the memory for its names.
const LISTING_LIMIT: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Queue {
    pub tmp: PathBuf,
    pub new: PathBuf,
    pub failed: PathBuf,
}

#[derive(Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetAside {
    pub name: String,
    pub reason: String,
    pub set_aside_at: Millis,
    #[serde(skip)]
    pub path: PathBuf,
}

/// The names under which editors, `rsync` and producers write a file before they rename it.
fn is_temporary(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name.starts_with(b".") || [&b".tmp"[..], b".part", b".partial", b".swp", b"~"].iter().any(|end| name.ends_with(end))
}

/// A short stem of harmless characters, to show where a file in `failed/` came from.
fn stem_of(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.chars().take(80).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

impl Queue {
    pub fn at(paths: &Paths) -> Self {
        let root = paths.worker.join("spool");
        Self { tmp: root.join("tmp"), new: root.join("new"), failed: root.join("failed") }
    }

    pub fn create(&self) -> Result<()> {
        [&self.tmp, &self.new, &self.failed].into_iter().try_for_each(|folder| files::create_private_dir(folder))
    }

    fn waiting(&self) -> Result<impl Iterator<Item = (i128, OsString)>> {
        Ok(files::list(&self.new)?.filter_map(|entry| {
            let name = Some(entry.file_name()).filter(|name| !is_temporary(name))?;
            let file = entry.metadata().ok()?;
            Some((i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec()), name))
        }))
    }

    /// The names in `new/`, oldest first, and whether there are more. Files of one instant go by name, 9 before 10.
    pub fn oldest_first(&self) -> Result<(Vec<OsString>, bool)> {
        let order = |a: &(i128, OsString), b: &(i128, OsString)| {
            a.0.cmp(&b.0).then_with(|| natord::compare(&a.1.to_string_lossy(), &b.1.to_string_lossy()))
        };
        let (mut files, mut more) = (Vec::new(), false);
        for file in self.waiting()? {
            files.push(file);
            if files.len() == 2 * LISTING_LIMIT {
                files.select_nth_unstable_by(LISTING_LIMIT, order);
                files.truncate(LISTING_LIMIT);
                more = true;
            }
        }
        files.sort_unstable_by(order);
        if more {
            files.truncate(LISTING_LIMIT);
        }
        Ok((files.into_iter().map(|(_, name)| name).collect(), more))
    }

    /// How many files wait, and when the oldest was written.
    pub fn depth(&self) -> Result<(usize, Option<Millis>)> {
        let (count, oldest) =
            self.waiting()?.fold((0, i128::MAX), |(count, oldest), (at, _)| (count + 1, oldest.min(at)));
        Ok((count, Millis::try_from(oldest / 1_000_000).ok()))
    }

    /// Durably queues the content of a `.jsonl` file.
    pub fn put(&self, content: &[u8], now: Millis) -> Result<PathBuf> {
        self.create()?;
        let path = self.new.join(format!("{now}-{}.jsonl", uuid::Uuid::new_v4().simple()));
        files::write_atomically(&path, &self.tmp, content)?;
        Ok(path)
    }

    fn write_reason(&self, path: &Path, origin: &str, reason: &str) -> Result<()> {
        let line = printable(&format!("{origin}: {reason}")).into_owned() + "\n";
        files::write_atomically(&with_suffix(path, REASON_SUFFIX), &self.tmp, line.as_bytes())
    }

    /// Durably copies one message to `failed/`, beside its reason. Doing it again changes nothing.
    pub fn set_aside(&self, source: &Path, place: Place, item: Item, reason: &str) -> Result<PathBuf> {
        let content = match &item {
            Item::Json(json) => json.as_bytes(),
            Item::Garbled(bytes) => bytes,
            Item::Oversized(_) => &[],
        };
        let tag = place.identity(content);
        let path = self.failed.join(format!("{}.{:06}.{:016x}.json", stem_of(source), place.number, tag.0 ^ tag.1));
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        self.write_reason(&path, &format!("{name}:{}", place.number), reason)?;
        match item {
            Item::Oversized(Some(copy)) => {
                copy.as_file().sync_all().at(&path)?;
                copy.persist(&path).map_err(|failure| failure.error).at(&path)?;
                files::sync_dir(&self.failed)?;
            }
            _ => files::write_atomically(&path, &self.tmp, &[content, b"\n"].concat())?,
        }
        Ok(path)
    }

    /// Moves a whole file to `failed/` without opening it.
    pub fn set_aside_file(&self, source: &Path, reason: &str) -> Result<PathBuf> {
        let name = source.file_name().unwrap_or_default();
        let fits = name.len() < 200
            && !name.as_bytes().ends_with(REASON_SUFFIX.as_bytes())
            && name.to_str().is_some_and(|name| printable(name) == name);
        let path = if fits { Some(self.failed.join(name)).filter(|path| is_free(path)) } else { None };
        let path = path.unwrap_or_else(|| unique_name(&self.failed, source));
        self.write_reason(&path, &name.to_string_lossy(), reason)?;
        fs::rename(source, &path).at(source)?;
        files::sync_dir(&self.failed)?;
        Ok(path)
    }

    /// In the order in which they were set aside.
    pub fn list_set_aside(&self) -> Result<Vec<SetAside>> {
        let mut found = Vec::new();
        for entry in files::list(&self.failed)? {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if !name.ends_with(REASON_SUFFIX) {
                let reason_file = with_suffix(&path, REASON_SUFFIX);
                let reason =
                    files::read_text(&reason_file, 65_536).ok().flatten().unwrap_or_default().trim_end().to_owned();
                let set_aside_at =
                    reason_file.metadata().or_else(|_| entry.metadata()).map_or(0, |file| files::modified_ms(&file));
                found.push(SetAside { name, reason, set_aside_at, path });
            }
        }
        found.sort_by(|a, b| a.set_aside_at.cmp(&b.set_aside_at).then_with(|| natord::compare(&a.name, &b.name)));
        Ok(found)
    }

    pub fn count_set_aside(&self) -> Result<usize> {
        Ok(files::list(&self.failed)?
            .filter(|entry| !entry.file_name().as_bytes().ends_with(REASON_SUFFIX.as_bytes()))
            .count())
    }

    /// Back into the queue. It keeps its time, so it goes before whatever came after it.
    pub fn retry(&self, item: &SetAside) -> Result<()> {
        self.create()?;
        let path = Some(self.new.join(&item.name))
            .filter(|path| is_free(path))
            .unwrap_or_else(|| unique_name(&self.new, &item.path));
        fs::rename(&item.path, path).at(&item.path)?;
        files::sync_dir(&self.new)?;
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

fn is_free(path: &Path) -> bool {
    path.symlink_metadata().is_err()
}

fn unique_name(folder: &Path, like: &Path) -> PathBuf {
    let is_lines = like.extension().is_some_and(|end| end.eq_ignore_ascii_case("jsonl"));
    folder.join(format!(
        "{}.{}.{}",
        stem_of(like),
        uuid::Uuid::new_v4().simple(),
        if is_lines { "jsonl" } else { "json" }
    ))
}
