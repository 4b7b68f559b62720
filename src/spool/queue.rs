//! The spool's folders, and the queue in `new/`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::label::{Label, short_stem};
use crate::base::files;
use crate::base::{Context, Result};
use crate::config::Paths;
use crate::model::Timestamp;

/// A longer queue is taken in turns, which bounds the memory for its names.
const LISTING_LIMIT: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Queue {
    pub tmp: PathBuf,
    pub new: PathBuf,
    pub taken: PathBuf,
    pub failed: PathBuf,
}

struct WaitingFile {
    name: OsString,
    was_read: bool,
    /// In nanoseconds.
    written_at: i128,
}

/// The names under which editors, `rsync` and producers write a file before they rename it.
fn is_temporary(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name.starts_with(b".") || [&b".tmp"[..], b".part", b".partial", b".swp", b"~"].iter().any(|end| name.ends_with(end))
}

impl Queue {
    pub fn at(paths: &Paths) -> Self {
        let root = paths.worker.join("spool");
        Self { tmp: root.join("tmp"), new: root.join("new"), taken: root.join("taken"), failed: root.join("failed") }
    }

    pub fn create(&self) -> Result<()> {
        [&self.tmp, &self.new, &self.taken, &self.failed]
            .into_iter()
            .try_for_each(|folder| files::create_private_dir(folder))
    }

    fn waiting(&self) -> Result<impl Iterator<Item = WaitingFile>> {
        Ok(files::list(&self.new)?.filter_map(|entry| {
            let name = Some(entry.file_name()).filter(|name| !is_temporary(name))?;
            let file = entry.metadata().ok()?;
            let written_at = i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec());
            Some(WaitingFile { was_read: Label::parse(&name).is_some(), written_at, name })
        }))
    }

    /// The names in `new/`, oldest first, and whether there are more. Files of one instant go by name, 9 before 10.
    /// A file that was read from before comes first, whenever it was last written.
    pub fn oldest_first(&self) -> Result<(Vec<OsString>, bool)> {
        let order = |a: &WaitingFile, b: &WaitingFile| {
            let by_name = || natord::compare(&a.name.to_string_lossy(), &b.name.to_string_lossy());
            b.was_read.cmp(&a.was_read).then(a.written_at.cmp(&b.written_at)).then_with(by_name)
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
        Ok((files.into_iter().map(|file| file.name).collect(), more))
    }

    /// How many files wait, and when the oldest was written.
    pub fn depth(&self) -> Result<(usize, Option<Timestamp>)> {
        let (count, oldest) =
            self.waiting()?.fold((0, i128::MAX), |(count, oldest), file| (count + 1, oldest.min(file.written_at)));
        Ok((count, i64::try_from(oldest / 1_000_000).ok().map(Timestamp::from_millis)))
    }

    /// Durably queues the content of a `.jsonl` file.
    pub fn put(&self, content: &[u8], now: Timestamp) -> Result<PathBuf> {
        self.create()?;
        let path = self.new.join(format!("{}-{}.jsonl", now.millis(), uuid::Uuid::new_v4().simple()));
        files::write_atomically(&path, &self.tmp, content)?;
        Ok(path)
    }

    /// Under its own name, unless a file in the queue has that.
    pub(super) fn move_to_new(&self, path: &Path) -> Result<()> {
        let mut source = tempfile::TempPath::try_from_path(path).at(path)?;
        source.disable_cleanup(true);
        if source.persist_noclobber(self.new.join(path.file_name().unwrap_or_default())).is_err() {
            std::fs::rename(path, unique_name(&self.new, path)).at(path)?;
        }
        Ok(())
    }
}

pub(super) fn unique_name(folder: &Path, like: &Path) -> PathBuf {
    let is_lines = like.extension().is_some_and(|end| end.eq_ignore_ascii_case("jsonl"));
    folder.join(format!(
        "{}.{}.{}",
        short_stem(like),
        uuid::Uuid::new_v4().simple(),
        if is_lines { "jsonl" } else { "json" }
    ))
}
