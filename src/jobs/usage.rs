//! What takes up a store's space.

use std::collections::{HashMap, HashSet};

use crate::apply::Env;
use crate::base::{Context, Result, files};
use crate::config::StorePaths;
use crate::policy::Session;
use crate::store::{Archive, ArchiveName, Contents, Schema, Space, Window, archive_files};

#[derive(Debug, Default)]
pub struct Usage {
    pub schema: Option<Schema>,
    pub space: Space,
    pub contents: Contents,
    pub archives: Vec<Archive>,
    /// The part of the archives that is files.
    pub archive_file_bytes: u64,
    pub windows: Vec<Window>,
    /// By session id, in the database or in a legacy file.
    pub transcript_bytes: HashMap<String, u64>,
    /// Transcript files that a legacy index names.
    pub legacy_bytes: u64,
    pub unreferenced: Unreferenced,
}

/// Transcript files that no session names. They may hold someone's conversation, so they are never removed.
#[derive(Debug, Default)]
pub struct Unreferenced {
    pub scanned: usize,
    pub files: Vec<(std::path::PathBuf, u64)>,
}

impl Unreferenced {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, bytes)| bytes).sum()
    }
}

/// Sorts the store's loose transcript files into those of a legacy session, by its id, and the unreferenced.
pub fn loose_files(env: Env, store: &StorePaths, sessions: &[Session]) -> Result<(HashMap<String, u64>, Unreferenced)> {
    let indexed = env.catalog(store).index_counts();
    let ids: HashSet<&str> =
        sessions.iter().filter(|_| indexed).map(|session| session.facts.session_id.as_str()).collect();
    let (mut referenced, mut unreferenced) = (HashMap::new(), Unreferenced::default());
    for entry in files::list(&store.artifacts)? {
        unreferenced.scanned += 1;
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some(stem) = name.strip_suffix(".jsonl").filter(|_| ArchiveName::parse(&name).is_none()) else { continue };
        let Some(bytes) = entry.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()) else { continue };
        // `<id>`, `<id>-topic-<n>`, `<id>.trajectory`, `<id>.checkpoint.<uuid>` or `<time>_<id>`.
        let candidates = [Some(stem), stem.split("-topic-").next(), stem.split('.').next(), stem.rsplit('_').next()];
        match candidates.into_iter().flatten().find(|id| ids.contains(id)) {
            Some(id) => *referenced.entry(id.to_owned()).or_default() += bytes,
            None => unreferenced.files.push((entry.path(), bytes)),
        }
    }
    Ok((referenced, unreferenced))
}

impl Usage {
    /// Reads every event's size, so it costs about as much as reading the store.
    pub fn measure(env: Env, store: &StorePaths, sessions: &[Session]) -> Result<Self> {
        let (transcript_bytes, unreferenced) = loose_files(env, store, sessions)?;
        let archives = archive_files(store)?;
        let mut usage = Self {
            archive_file_bytes: archives.iter().map(|archive| archive.bytes).sum(),
            legacy_bytes: transcript_bytes.values().sum(),
            archives,
            transcript_bytes,
            unreferenced,
            ..Self::default()
        };
        if let Some(reader) = env.catalog(store).database()? {
            let mut read = || -> Result<()> {
                (usage.schema, usage.space) = (Some(reader.schema), reader.space()?);
                (usage.archives, usage.windows) = (reader.archives()?, reader.all_windows()?);
                usage.contents = reader.contents()?;
                usage.transcript_bytes.extend(reader.transcript_bytes()?);
                Ok(())
            };
            read().at(&store.database)?;
        }
        Ok(usage)
    }

    /// The bytes of each key's transcripts, the earlier ones included.
    pub fn bytes_by_key<'a>(&'a self, sessions: &'a [Session]) -> HashMap<&'a str, u64> {
        let mut owners: HashMap<&str, &str> =
            sessions.iter().map(|session| (session.facts.session_id.as_str(), session.key.as_str())).collect();
        owners.extend(self.windows.iter().map(|window| (window.session_id.as_str(), window.key.as_str())));
        let mut bytes = HashMap::new();
        for (id, key) in owners {
            *bytes.entry(key).or_default() += self.transcript_bytes.get(id).unwrap_or(&0);
        }
        bytes
    }
}
