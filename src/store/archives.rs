//! Transcript archives: a compressed JSONL file beside the store, and the same bytes in a row.
//!
//! An archive is written and synced in a staging folder before its session is deleted, and moved into
//! place after the commit. So a crash can leave a staged file, but never a deleted session without one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use rusqlite::{Row, params};
use sha2::{Digest, Sha256};

use super::{Reader, Writer};
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result, files};
use crate::config::StorePaths;
use crate::policy::Millis;
use crate::policy::ids::is_safe_session_id;
use crate::policy::time::{self, Zone};

/// SQLite holds a row in memory to write it, so a larger archive is kept as a file alone.
const MAX_ROW_BYTES: u64 = 8 * 1024 * 1024;

/// At the default level, compressing headed a cleanup's profile and made the archives only 7% smaller.
const COMPRESSION_LEVEL: i32 = 1;

/// The staged file that is being written. Only a whole archive gets an archive's name.
const PARTIAL: &str = "partial";

fn staging_dir(paths: &StorePaths) -> PathBuf {
    paths.artifacts.join(format!(".sessionwarden-{}", paths.agent))
}

/// `<transcript>.jsonl.<deleted|reset>.<time>[.<generation>][.zst]`.
#[derive(Clone, Debug, PartialEq)]
pub struct ArchiveName {
    /// The transcript's file name without `.jsonl`; as a rule, its session id.
    pub stem: String,
    pub created_at: Millis,
}

impl ArchiveName {
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, tail) = name.split_once(".jsonl.deleted.").or_else(|| name.split_once(".jsonl.reset."))?;
        let (date, clock) = tail.split_inclusive('Z').next()?.split_once('T')?;
        Some(Self {
            stem: stem.to_owned(),
            created_at: time::parse(&format!("{date}T{}", clock.replace('-', ":")), &Zone::utc())?,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    pub name: String,
    pub session_id: String,
    /// Known only for an archive that has a row.
    pub key: Option<String>,
    pub created_at: Millis,
    /// Row and file together.
    pub bytes: u64,
}

/// The archives that are files in the store's folder.
pub fn archive_files(paths: &StorePaths) -> Result<Vec<Archive>> {
    let archive = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let ArchiveName { stem, created_at } = ArchiveName::parse(&name)?;
        let bytes = entry.metadata().ok().filter(fs::Metadata::is_file)?.len();
        Some(Archive { name, session_id: stem, key: None, created_at, bytes })
    };
    Ok(files::list(&paths.artifacts)?.filter_map(archive).collect())
}

fn for_each_line(source: impl Read, compressed: bool, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let plain: Box<dyn Read> = if compressed { Box::new(zstd::Decoder::new(source)?) } else { Box::new(source) };
    for line in BufReader::new(plain).split(b'\n') {
        let line = line?;
        if !line.trim_ascii().is_empty() {
            visit(&String::from_utf8_lossy(&line))?;
        }
    }
    Ok(())
}

/// Calls `visit` with each event of an archive file or a plain JSONL transcript.
pub fn read_archive_file(path: &Path, visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    for_each_line(File::open(path).at(path)?, path.extension().is_some_and(|end| end == "zst"), visit).at(path)
}

#[derive(Debug)]
pub struct StagedArchive {
    pub session_id: String,
    pub name: String,
    path: PathBuf,
    generation: Option<String>,
    events: i64,
    created_at: Millis,
}

impl StagedArchive {
    /// Whether it still holds the whole transcript.
    pub fn is_current(&self, store: &Reader) -> Result<bool> {
        Ok(store.event_count(&self.session_id)? == self.events
            && store.generation(&self.session_id)? == self.generation)
    }
}

impl Reader {
    /// Fails if any event cannot be read, or the file cannot be written.
    pub fn stage_archive(&self, session_id: &str, now: Millis) -> Result<StagedArchive> {
        thread_local! {
            /// Setting up a compressor costs more than compressing a short transcript.
            static COMPRESSOR: std::cell::RefCell<zstd::zstd_safe::CCtx<'static>> = std::cell::RefCell::new(zstd::zstd_safe::CCtx::create());
        }
        if !is_safe_session_id(session_id) {
            return Err(Error::failed("its session id is not safe as a file name"));
        }
        let generation = self.generation(session_id)?;
        let tag = archive_generation(generation.as_deref());
        let name = format!("{session_id}.jsonl.deleted.{}.{tag}.zst", time::iso(now).replace(':', "-"));
        let folder = staging_dir(&self.paths);
        files::create_private_dir(&folder)?;
        let (partial, path) = (folder.join(PARTIAL), folder.join(&name));
        let file = files::open_private(&partial)?;
        // Truncating costs a write of the inode, and is needed only after a failure.
        if file.metadata().at(&partial)?.len() > 0 {
            file.set_len(0).at(&partial)?;
        }
        COMPRESSOR.with_borrow_mut(|context| -> Result<()> {
            context
                .reset(zstd::zstd_safe::ResetDirective::SessionOnly)
                .map_err(|_| Error::failed("cannot reset the compressor"))?;
            let mut archive = zstd::Encoder::with_context(&file, context);
            archive.include_checksum(true)?;
            archive.set_parameter(zstd::zstd_safe::CParameter::CompressionLevel(COMPRESSION_LEVEL))?;
            self.for_each_event(session_id, |json| {
                serde_json::from_str::<serde::de::IgnoredAny>(json)
                    .context(|| format!("transcript {session_id}: an event cannot be read"))?;
                // In valid JSON a line break can only be white space.
                let line =
                    if json.contains('\n') { json.replace('\n', " ").into() } else { std::borrow::Cow::Borrowed(json) };
                archive.write_all(line.as_bytes()).and_then(|()| archive.write_all(b"\n")).at(&path)
            })?;
            archive.finish().map(drop).at(&path)
        })?;
        fs::rename(&partial, &path).at(&path)?;
        Ok(StagedArchive {
            session_id: session_id.to_owned(),
            name,
            path,
            generation,
            events: self.event_count(session_id)?,
            created_at: now,
        })
    }

    /// Makes the staged files durable. Call it before the commit that deletes their sessions.
    /// Synced together, they share the writes of their folder and their inodes.
    pub fn sync_staged(&self) -> Result<()> {
        let folder = staging_dir(&self.paths);
        for path in files::list(&folder)?.map(|entry| entry.path()) {
            File::open(&path).and_then(|file| file.sync_data()).at(&path)?;
        }
        if folder.exists() { files::sync_dir(&folder) } else { Ok(()) }
    }

    /// Moves into place each staged archive whose transcript was deleted, and drops the others.
    /// `purging` says whether a transcript that still has rows counts as deleted.
    pub fn publish_staged(&self, purging: impl Fn(&str) -> bool) -> Result<()> {
        let folder = staging_dir(&self.paths);
        if !folder.is_dir() {
            return Ok(());
        }
        files::if_exists(fs::remove_file(folder.join(PARTIAL))).at(&folder)?;
        for entry in files::list(&folder)? {
            let (path, name) = (entry.path(), entry.file_name());
            let Some(ArchiveName { stem, .. }) = name.to_str().and_then(ArchiveName::parse) else { continue };
            let owner = self.window(&stem)?.filter(|_| !purging(&stem)).map(|window| self.entry(&window.key));
            match owner.transpose()?.flatten() {
                Some(_) => fs::remove_file(&path).at(&path)?,
                None => fs::rename(&path, self.paths.artifacts.join(name)).at(&path)?,
            }
        }
        files::sync_dir(&self.paths.artifacts)?;
        // It stays if it holds anything that is not ours.
        let _ = fs::remove_dir(&folder);
        Ok(())
    }

    pub fn has_staged(paths: &StorePaths) -> bool {
        staging_dir(paths).is_dir()
    }

    /// Every archive, whether it has a row, a file or both; oldest first.
    pub fn archives(&self) -> Result<Vec<Archive>> {
        let sql = "SELECT archive_name, session_id, session_key, created_at, length(archive_blob) FROM session_transcript_archives";
        let read = |row: &Row| {
            let bytes = row.get::<_, i64>(4)?.unsigned_abs();
            Ok((
                row.get(0)?,
                Archive {
                    name: row.get(0)?,
                    session_id: row.get(1)?,
                    key: row.get(2)?,
                    created_at: row.get(3)?,
                    bytes,
                },
            ))
        };
        let mut archives: std::collections::HashMap<String, Archive> = self.db.all(sql, [], read)?;
        for file in archive_files(&self.paths)? {
            archives.entry(file.name.clone()).and_modify(|row| row.bytes += file.bytes).or_insert(file);
        }
        let mut archives: Vec<_> = archives.into_values().collect();
        archives.sort_by(|a, b| (a.created_at, &a.name).cmp(&(b.created_at, &b.name)));
        Ok(archives)
    }

    pub fn has_archive(&self, session_id: &str) -> Result<bool> {
        self.db.any("SELECT 1 FROM session_transcript_archives WHERE session_id = ?", [session_id])
    }

    /// Calls `visit` with each event: from the row if its checksum holds, else from the file.
    pub fn read_archive(&self, archive: &Archive, visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let sql = "SELECT archive_blob, archive_sha256, encoding FROM session_transcript_archives WHERE session_id = ? AND archive_name = ?";
        let row: Option<(Vec<u8>, String, String)> =
            self.db.one(sql, [&archive.session_id, &archive.name], |row: &Row| row.try_into())?;
        match row.filter(|(blob, checksum, _)| hex::encode(Sha256::digest(blob)) == *checksum) {
            Some((blob, _, encoding)) => {
                for_each_line(blob.as_slice(), encoding == "zstd", visit).context(|| &archive.name)
            }
            None => read_archive_file(&archive.path(&self.paths)?, visit),
        }
    }
}

impl Archive {
    pub fn path(&self, paths: &StorePaths) -> Result<PathBuf> {
        let plain_name = Path::new(&self.name).file_name().filter(|name| *name == self.name.as_str());
        plain_name
            .map(|name| paths.artifacts.join(name))
            .ok_or_else(|| Error::failed("an archive's name is not a plain file name"))
    }
}

/// The transcript's own generation where it has a well-formed one.
fn archive_generation(generation: Option<&str>) -> String {
    let well_formed = |text: &&str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    generation.filter(well_formed).map_or_else(|| uuid::Uuid::new_v4().simple().to_string(), str::to_owned)
}

impl Writer {
    pub fn add_archive_row(&self, key: &str, staged: &StagedArchive) -> Result<()> {
        if staged.path.metadata().at(&staged.path)?.len() > MAX_ROW_BYTES {
            return Ok(());
        }
        let blob = fs::read(&staged.path).at(&staged.path)?;
        let generation = staged.name.rsplit('.').nth(1);
        // Where this generation already has a row, from an earlier deletion, that row stays and the file stands alone.
        self.db.run(
            "INSERT OR IGNORE INTO session_transcript_archives (session_id, generation, session_key, reason, encoding, archive_blob,
                archive_sha256, archive_name, created_at, published_at, last_publish_attempt_at, publish_attempts)
             VALUES (?1, ?2, ?3, 'deleted', 'zstd', ?4, ?5, ?6, ?7, ?7, ?7, 1)",
            params![staged.session_id, generation, key, blob, hex::encode(Sha256::digest(&blob)), staged.name, staged.created_at],
        )?;
        Ok(())
    }

    /// The file is the caller's to remove, after the commit.
    pub fn remove_archive_row(&self, archive: &Archive) -> Result<()> {
        self.db
            .run(
                "DELETE FROM session_transcript_archives WHERE session_id = ? AND archive_name = ?",
                [&archive.session_id, &archive.name],
            )
            .map(drop)
    }
}
