//! Taking sessions out of the originals that an import has kept. The others stay as they were, so that they still verify.

use std::collections::HashSet;
use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use super::folder::{REPAIRS, kept_index};
use super::index::{Index, Position};
use super::{Damage, Findings, Folder, FoundAs, Item, Manifest, Unlisted};
use crate::base::text::Words;
use crate::base::{Context, Result, files};
use crate::config::layout::Owners;
use crate::model::{SessionId, SessionKey};

/// What one import's originals hold of some sessions.
#[derive(Default)]
pub struct Originals {
    pub index: PathBuf,
    pub session_ids: Vec<SessionId>,
    /// The transcripts that no other session has too.
    pub files: Vec<PathBuf>,
    /// Every file of theirs, shared ones too, with the key and the id under which it was imported.
    pub transcripts: Vec<(SessionKey, SessionId, PathBuf)>,
    entries: Vec<Position>,
}

impl Originals {
    /// `index` is where the index was before the import that filled the folder `originals`.
    pub fn find(index: &Path, originals: &Path, owners: Owners, is_wanted: impl Fn(&Item) -> bool) -> Result<Self> {
        let folder = Folder::kept(index, originals)?;
        let manifest = Manifest::read(folder, owners, Damage::Recover, Unlisted::Take, &mut Findings::default())?;
        let (wanted, others): (Vec<_>, Vec<_>) = manifest.items.iter().partition(|item| is_wanted(item));
        let mut found = Self { index: kept_index(index, originals), ..Self::default() };
        let of_others: HashSet<&PathBuf> = others.iter().filter_map(|other| Some(&other.file.as_ref()?.path)).collect();
        let is_shared = |item: &Item| item.file.as_ref().is_some_and(|file| of_others.contains(&file.path));
        for item in wanted {
            if let FoundAs::Listed(position) = item.found_as {
                found.entries.push(position);
            }
            let transcript =
                item.file.iter().map(|file| (item.key.clone(), item.session_id.clone(), file.path.clone()));
            found.transcripts.extend(transcript);
            if !is_shared(item) {
                found.session_ids.push(item.session_id.clone());
                found.files.extend(item.file.iter().map(|file| file.path.clone()));
            }
        }
        Ok(found)
    }

    pub fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    /// Takes the entries out of the index, and out of the list of repairs each that has one of `words`.
    pub fn remove_entries(&self, words: &Words) -> Result<()> {
        let repairs = self.index.with_file_name(REPAIRS);
        let text = files::if_exists(fs::read_to_string(&repairs)).at(&repairs)?.unwrap_or_default();
        let all: Vec<&RawValue> = serde_json::from_str(&text).unwrap_or_default();
        let kept: Vec<_> = all.iter().filter(|repair| !words.are_in(repair.get())).collect();
        if kept.len() < all.len() {
            files::write_atomically(&repairs, repairs.parent().unwrap_or(&repairs), &serde_json::to_vec(&kept)?)?;
        }
        match Index::open(&self.index)? {
            Some(index) if self.has_entries() => self.rewrite(index).at(&self.index),
            _ => Ok(()),
        }
    }

    fn rewrite(&self, mut index: Index) -> Result<()> {
        // The kept index may be a link.
        let path = self.index.canonicalize()?;
        let draft = files::with_suffix(&path, ".erasing");
        let file = files::open_private(&draft)?;
        file.set_len(0)?;
        let mut out = BufWriter::new(&file);
        index.copy_without(&self.entries, &mut out)?;
        out.flush()?;
        // An entry with no time of its own goes by the file's.
        file.set_modified(path.metadata()?.modified()?)?;
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        files::sync_dir(path.parent().unwrap_or(&path))
    }
}
