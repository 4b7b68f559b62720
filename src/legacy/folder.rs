//! The files beside an index, and where they go once they are imported.
//!
//! Originals go to `imported/<index name>-<n>/` beside the index: on the same filesystem, so that a move is a
//! rename, and where no gateway looks. The index moves last, so a folder without it is an unfinished import's.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::fields::{file_names, is_transcript_name, word};
use super::{Findings, Flaw};
use crate::base::files::{self, if_exists};
use crate::base::{Context, Error, Result, crash};
use crate::model::{Entry, Timestamp};
use crate::store::ArchiveName;

const ORIGINALS: &str = "imported";
pub(super) const REPAIRS: &str = "repairs.json";

fn is_sidecar(name: &str) -> bool {
    let checkpoint = name.strip_suffix(".jsonl").and_then(|stem| stem.rsplit_once(".checkpoint."));
    name.ends_with(".trajectory.jsonl")
        || name.ends_with(".trajectory-path.json")
        || checkpoint.is_some_and(|(_, id)| uuid::Uuid::try_parse(id).is_ok())
}

/// The file that `sessionFile` names, if it truly lies below `folder`.
pub(super) fn in_subfolder(folder: &Path, entry: &Entry) -> Option<PathBuf> {
    let named = word(entry, "sessionFile").filter(|named| is_transcript_name(named))?;
    let path = folder.join(named);
    // Nothing outside is even looked at.
    let stays_inside = path.starts_with(folder) && !path.components().any(|part| part.as_os_str() == "..");
    let real = stays_inside.then(|| path.canonicalize().ok())??;
    let below = real.strip_prefix(folder.canonicalize().ok()?).ok()?;
    (real.is_file() && below.components().count() > 1 && is_transcript_name(real.to_str()?)).then(|| folder.join(below))
}

#[derive(Debug, PartialEq)]
pub struct SourceFile {
    pub path: PathBuf,
    pub bytes: u64,
    pub modified_at: Timestamp,
    /// Differs if the file was replaced or written to.
    version: (u64, i64),
}

impl SourceFile {
    fn new(path: PathBuf, metadata: &Metadata) -> Rc<Self> {
        let version = (metadata.ino(), metadata.mtime_nsec());
        Rc::new(Self { path, bytes: metadata.len(), modified_at: files::modified_at(metadata), version })
    }

    fn at(path: &Path) -> Result<Option<Rc<Self>>> {
        Ok(if_exists(path.metadata()).at(path)?.map(|metadata| Self::new(path.to_owned(), &metadata)))
    }
}

pub struct Folder {
    /// Where the index was when the gateway used it.
    pub index: PathBuf,
    /// Where the originals go, or are.
    pub originals: PathBuf,
    /// The index as it was found; `None` if there is none.
    pub(super) index_file: Option<Rc<SourceFile>>,
    /// Transcripts and their sidecars by name, with those that an interrupted import has already moved.
    files: BTreeMap<String, Rc<SourceFile>>,
}

fn home(index: &Path) -> &Path {
    index.parent().unwrap_or(Path::new("/"))
}

/// The numbered folders of an index, in order.
fn imports(index: &Path) -> Result<Vec<(u32, PathBuf)>> {
    let prefix = format!("{}-", index.file_stem().unwrap_or_default().to_string_lossy());
    let numbered = |entry: fs::DirEntry| {
        let number = entry.file_name().to_str()?.strip_prefix(&prefix)?.parse().ok()?;
        entry.file_type().ok()?.is_dir().then(|| (number, entry.path()))
    };
    let mut found: Vec<_> = files::list(&home(index).join(ORIGINALS))?.filter_map(numbered).collect();
    found.sort();
    Ok(found)
}

pub(super) fn kept_index(index: &Path, originals: &Path) -> PathBuf {
    originals.join(index.file_name().unwrap_or_default())
}

/// The originals of each import of this index that has finished, oldest first.
pub fn finished_imports(index: &Path) -> Result<Vec<PathBuf>> {
    Ok(imports(index)?
        .into_iter()
        .map(|(_, folder)| folder)
        .filter(|folder| kept_index(index, folder).exists())
        .collect())
}

impl Folder {
    /// What is waiting to be imported.
    pub fn pending(index: &Path, findings: &mut Findings) -> Result<Self> {
        let originals = match imports(index)?.pop() {
            Some((_, unfinished)) if !kept_index(index, &unfinished).exists() => unfinished,
            last => {
                let (stem, last) =
                    (index.file_stem().unwrap_or_default().display(), last.map_or(0, |(number, _)| number));
                home(index).join(ORIGINALS).join(format!("{stem}-{}", last.saturating_add(1)))
            }
        };
        let index_file = SourceFile::at(index)?;
        let mut folder = Self { index: index.to_owned(), originals, index_file, files: BTreeMap::new() };
        folder.list(&folder.originals.clone(), findings)?;
        folder.list(home(index), findings)?;
        Ok(folder)
    }

    /// What a finished import has kept.
    pub fn kept(index: &Path, originals: &Path) -> Result<Self> {
        let index_file = SourceFile::at(&kept_index(index, originals))?;
        let mut folder =
            Self { index: index.to_owned(), originals: originals.to_owned(), index_file, files: BTreeMap::new() };
        folder.list(originals, &mut Findings::default())?;
        Ok(folder)
    }

    fn list(&mut self, folder: &Path, findings: &mut Findings) -> Result<()> {
        for entry in files::list(folder)? {
            let (path, name) = (entry.path(), entry.file_name());
            let lossy = name.to_string_lossy();
            if !(is_transcript_name(&lossy) || is_sidecar(&lossy)) || ArchiveName::parse(&lossy).is_some() {
                continue;
            }
            match if_exists(entry.metadata()).at(&path)? {
                Some(metadata) if metadata.is_file() => {
                    drop(self.files.insert(lossy.into_owned(), SourceFile::new(path, &metadata)))
                }
                _ => findings.add(
                    &path,
                    1,
                    Flaw::LeftInPlace,
                    "is a link or not a regular file; not read, and left in place",
                ),
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.index_file.is_none() && self.files.is_empty()
    }

    pub(super) fn transcript_of(&self, entry: &Entry) -> Option<Rc<SourceFile>> {
        let beside = file_names(entry).find_map(|name| self.files.get(&name).cloned());
        beside.or_else(|| SourceFile::at(&in_subfolder(home(&self.index), entry)?).ok()?)
    }

    /// In the order of their names.
    pub(super) fn transcripts(&self) -> Vec<Rc<SourceFile>> {
        self.files.iter().filter(|(name, _)| !is_sidecar(name)).map(|(_, file)| Rc::clone(file)).collect()
    }

    /// Keeps a transcript from being moved.
    pub(super) fn leave(&mut self, file: &SourceFile) {
        self.files.remove(&*file.path.file_name().unwrap_or_default().to_string_lossy());
    }

    /// Fails if any file has changed since it was listed, and so may hold what was not imported.
    pub fn require_unchanged(&self) -> Result<()> {
        let changed =
            |path: &Path| Err(Error::try_later("it changed during the import; run the import again")).at(path);
        if SourceFile::at(&self.index)? != self.index_file {
            return changed(&self.index);
        }
        for file in self.files.values() {
            if SourceFile::at(&file.path)?.as_ref() != Some(file) {
                return changed(&file.path);
            }
        }
        Ok(())
    }

    /// Moves the files to the originals. Call it only once all that they hold is durably stored.
    /// Until the index has gone the import counts as pending, so a crash anywhere before that is resumed.
    pub fn put_away(&self, findings: &Findings) -> Result<()> {
        let (home, originals) = (home(&self.index), &self.originals);
        let has_earlier_files = originals.exists();
        files::create_private_dir(originals)?;
        files::write_atomically(&originals.join(REPAIRS), originals, &serde_json::to_vec_pretty(findings)?)?;
        for file in self.files.values().filter(|file| !file.path.starts_with(originals)) {
            let target = originals.join(file.path.file_name().unwrap_or_default());
            if has_earlier_files && target.exists() {
                // A gateway made the file anew after an interrupted import had moved it. Both are kept.
                let free = (1..).map(|n| files::with_suffix(&target, &format!(".{n}"))).find(|path| !path.exists());
                fs::rename(&target, free.unwrap_or_default()).at(&target)?;
            }
            fs::rename(&file.path, &target).at(&file.path)?;
            crash::point("import-after-move");
        }
        let sync = || files::sync_dir(originals).and_then(|()| files::sync_dir(home));
        sync()?;
        crash::point("import-before-index");
        let kept = kept_index(&self.index, originals);
        if self.index_file.is_none() {
            files::write_atomically(&kept, originals, b"{}\n")?;
        } else if self.index.is_symlink() {
            // A relative link would dangle in its new place.
            let target = self.index.canonicalize().at(&self.index)?;
            let relinked = files::with_suffix(&self.index, ".relinked");
            if_exists(fs::remove_file(&relinked)).at(&relinked)?;
            std::os::unix::fs::symlink(target, &relinked)
                .and_then(|()| fs::rename(&relinked, &self.index))
                .at(&relinked)?;
        }
        if self.index_file.is_some() {
            fs::rename(&self.index, &kept).at(&self.index)?;
        }
        sync()?;
        crash::point("import-after-index");
        Ok(())
    }
}
