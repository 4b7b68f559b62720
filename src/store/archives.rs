//! Transcript archives: a compressed JSONL file beside the store, and the same bytes in a row.
//!
//! An archive is written and synced in a staging folder before its session is deleted, and moved into
//! place after the commit. So a crash can leave a staged file, but never a deleted session without one.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rusqlite::{Row, params};
use sha2::{Digest, Sha256};
use zstd::zstd_safe::{CCtx, CParameter, ResetDirective};

use super::{Reader, Writer};
use crate::base::sqlite::Sql;
use crate::base::{Context, Error, Result, files};
use crate::config::StorePaths;
use crate::journal::Extent;
use crate::model::ids::{is_safe_session_id, split_archive_name};
use crate::model::time::{self, Zone};
use crate::model::{SessionId, SessionKey, Timestamp, json_fields};

/// SQLite holds a row in memory to write it, so a larger archive is kept as a file alone.
const MAX_ROW_BYTES: u64 = 8 * 1024 * 1024;

/// At the default level, compressing headed a cleanup's profile and made the archives only 7% smaller.
const COMPRESSION_LEVEL: i32 = 1;

/// A header has a few ids and paths.
const MAX_HEADER_BYTES: u64 = 64 * 1024;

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
    pub created_at: Timestamp,
}

impl ArchiveName {
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, tail) = split_archive_name(name)?;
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
    pub session_id: SessionId,
    /// Known only for an archive that has a row.
    pub key: Option<SessionKey>,
    pub created_at: Timestamp,
    /// Row and file together.
    pub bytes: u64,
}

pub(super) const SELECT_ARCHIVES: &str =
    "SELECT archive_name, session_id, session_key, created_at, length(archive_blob) FROM session_transcript_archives";

/// Reads a row of [`SELECT_ARCHIVES`].
pub(super) fn archive_of(row: &Row) -> rusqlite::Result<Archive> {
    Ok(Archive {
        name: row.get(0)?,
        session_id: row.get(1)?,
        key: row.get(2)?,
        created_at: row.get(3)?,
        bytes: row.get::<_, i64>(4)?.unsigned_abs(),
    })
}

/// The archives that are files in the store's folder, by name.
pub fn archive_files(paths: &StorePaths) -> Result<Vec<Archive>> {
    archive_files_named(paths, |_| true)
}

/// `is_wanted` sees each name in the folder. No other file is looked at.
fn archive_files_named(paths: &StorePaths, mut is_wanted: impl FnMut(&str) -> bool) -> Result<Vec<Archive>> {
    let archive = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| is_wanted(name))?;
        let ArchiveName { stem, created_at } = ArchiveName::parse(&name)?;
        let bytes = entry.metadata().ok().filter(fs::Metadata::is_file)?.len();
        Some(Archive { name, session_id: SessionId::new(stem), key: None, created_at, bytes })
    };
    let mut archives: Vec<_> = files::list(&paths.artifacts)?.filter_map(archive).collect();
    archives.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(archives)
}

/// Writes what `fill` produces to `sink` as one zstd frame, with a checksum.
pub(super) fn compress(sink: impl Write, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    thread_local! {
        /// Setting up a compressor costs more than compressing a short transcript.
        static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    }
    COMPRESSOR.with_borrow_mut(|context| {
        context.reset(ResetDirective::SessionOnly).map_err(|_| Error::failed("cannot reset the compressor"))?;
        let mut frame = zstd::Encoder::with_context(sink, context);
        frame.include_checksum(true)?;
        frame.set_parameter(CParameter::CompressionLevel(COMPRESSION_LEVEL))?;
        fill(&mut frame)?;
        Ok(frame.finish().map(drop)?)
    })
}

/// In valid JSON a line break can only be white space.
fn on_one_line(json: &str) -> Cow<'_, str> {
    if json.contains('\n') { json.replace('\n', " ").into() } else { json.into() }
}

pub(super) fn for_each_line(source: impl Read, compressed: bool, visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    EventLines::new(source, compressed)?.for_each(visit)
}

/// An open archive, or a plain JSONL transcript.
pub struct EventLines<'a>(BufReader<Box<dyn Read + 'a>>);

impl<'a> EventLines<'a> {
    fn new(source: impl Read + 'a, compressed: bool) -> Result<Self> {
        let plain: Box<dyn Read> = if compressed { Box::new(zstd::Decoder::new(source)?) } else { Box::new(source) };
        Ok(Self(BufReader::new(plain)))
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::new(File::open(path).at(path)?, path.extension().is_some_and(|end| end == "zst")).at(path)
    }

    pub fn for_each(self, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        for line in self.0.split(b'\n') {
            let line = line?;
            if !line.trim_ascii().is_empty() {
                visit(&String::from_utf8_lossy(&line))?;
            }
        }
        Ok(())
    }

    /// As much of the first line as a header could fill.
    pub fn first_line(self) -> Result<String> {
        let mut line = Vec::new();
        self.0.take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)?;
        Ok(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').to_owned())
    }
}

#[derive(Debug)]
pub struct StagedArchive {
    pub session_id: SessionId,
    pub name: String,
    path: PathBuf,
    extent: Extent,
    created_at: Timestamp,
}

impl StagedArchive {
    /// Whether it still holds the whole transcript.
    pub fn is_current(&self, store: &Reader) -> Result<bool> {
        Ok(store.extent(&self.session_id)? == self.extent)
    }
}

impl Reader {
    /// Fails if any event cannot be read, or the file cannot be written.
    pub fn stage_archive(&self, session_id: &SessionId, now: Timestamp) -> Result<StagedArchive> {
        let extent = self.extent(session_id)?;
        // The store has room for one archive row of each generation.
        let taken = "SELECT 1 FROM session_transcript_archives WHERE session_id = ? AND generation = ?";
        let generation = match &extent.generation {
            Some(own) if is_generation(own) && !self.db.any(taken, params![session_id, own])? => own.clone(),
            _ => new_generation(),
        };
        self.stage_as(session_id, extent, &generation, now)
    }

    /// For a transcript that has been archived before. The name is one that no earlier archive can have.
    pub fn stage_further_archive(&self, session_id: &SessionId, now: Timestamp) -> Result<StagedArchive> {
        self.stage_as(session_id, self.extent(session_id)?, &new_generation(), now)
    }

    fn stage_as(
        &self,
        session_id: &SessionId,
        extent: Extent,
        generation: &str,
        now: Timestamp,
    ) -> Result<StagedArchive> {
        if !self.has_checked(session_id) {
            self.check_listing()?;
        }
        if !is_safe_session_id(session_id) {
            return Err(Error::failed("its session id is not safe as a file name"));
        }
        let name = format!("{session_id}.jsonl.deleted.{}.{generation}.zst", time::iso(now).replace(':', "-"));
        let folder = staging_dir(&self.paths);
        files::create_private_dir(&folder)?;
        let (partial, path) = (folder.join(PARTIAL), folder.join(&name));
        let file = files::open_private(&partial)?;
        // Truncating costs a write of the inode, and is needed only after a failure.
        if file.metadata().at(&partial)?.len() > 0 {
            file.set_len(0).at(&partial)?;
        }
        let fill = |archive: &mut dyn Write| {
            self.for_each_event(session_id, |json| {
                json_fields::check(json).context(|| format!("transcript {session_id}: an event cannot be read"))?;
                archive.write_all(on_one_line(json).as_bytes())?;
                Ok(archive.write_all(b"\n")?)
            })
        };
        compress(&file, fill).at(&path)?;
        fs::rename(&partial, &path).at(&path)?;
        Ok(StagedArchive { session_id: session_id.clone(), name, path, extent, created_at: now })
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

    /// Moves into place each staged archive whose deletion committed, and drops the others.
    /// `committed` names those that the journal knows of. In case it is lost, the store is asked about the rest.
    pub fn publish_staged(&self, committed: &HashSet<&str>) -> Result<()> {
        let folder = staging_dir(&self.paths);
        if !folder.is_dir() {
            return Ok(());
        }
        files::if_exists(fs::remove_file(folder.join(PARTIAL))).at(&folder)?;
        for entry in files::list(&folder)? {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let Some((stem, _)) = split_archive_name(&name) else { continue };
            if committed.contains(name.as_str())
                || self.has_archive_row(&name)?
                || (!self.would_have_row(&name) && self.is_deleted(&SessionId::new(stem))?)
            {
                fs::rename(&path, self.paths.artifacts.join(name)).at(&path)?;
            } else {
                fs::remove_file(&path).at(&path)?;
            }
        }
        files::sync_dir(&self.paths.artifacts)?;
        // It stays if it holds anything that is not ours.
        let _ = fs::remove_dir(&folder);
        Ok(())
    }

    pub fn has_archive_row(&self, name: &str) -> Result<bool> {
        let session_id = split_archive_name(name).map(|(stem, _)| stem);
        self.db.any(
            "SELECT 1 FROM session_transcript_archives WHERE session_id = ? AND archive_name = ?",
            params![session_id, name],
        )
    }

    pub fn staged_names(&self) -> Result<Vec<String>> {
        Ok(files::list(&staging_dir(&self.paths))?.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    /// Whether the archive is staged, and so small that its deletion gives it a row.
    pub fn would_have_row(&self, name: &str) -> bool {
        staging_dir(&self.paths).join(name).metadata().is_ok_and(|file| file.len() <= MAX_ROW_BYTES)
    }

    /// Whether the transcript is gone, or only a placeholder holds it.
    pub fn is_deleted(&self, session_id: &SessionId) -> Result<bool> {
        match self.window(session_id)? {
            Some(window) => Ok(self.entry(&window.key)?.is_none()),
            None => Ok(true),
        }
    }

    pub fn has_staged(paths: &StorePaths) -> bool {
        staging_dir(paths).is_dir()
    }

    /// Every archive, whether it has a row, a file or both; in the order in which they were made.
    pub fn archives(&self) -> Result<Vec<Archive>> {
        self.with_archive_files(self.db.all(&format!("{SELECT_ARCHIVES} ORDER BY rowid"), [], archive_of)?, |_| true)
    }

    /// Those of [`Self::archives`] that hold one of these transcripts.
    pub fn archives_of_transcripts(&self, session_ids: &[SessionId]) -> Result<Vec<Archive>> {
        let sql = format!("{SELECT_ARCHIVES} WHERE session_id IN (SELECT value FROM json_each(?)) ORDER BY rowid");
        let rows = self.db.all(&sql, [serde_json::to_string(session_ids)?], archive_of)?;
        let wanted: HashSet<&str> = session_ids.iter().map(SessionId::as_str).collect();
        self.with_archive_files(rows, |name| split_archive_name(name).is_some_and(|(stem, _)| wanted.contains(stem)))
    }

    /// The keys' archives that have a row, without their files' bytes. The table has no index by key, so it is scanned.
    pub fn archive_rows_of(&self, keys: &[&SessionKey]) -> Result<Vec<Archive>> {
        let sql = format!("{SELECT_ARCHIVES} WHERE session_key IN (SELECT value FROM json_each(?)) ORDER BY rowid");
        let held = Vec::from_iter(keys.iter().filter(|key| self.paths.holds(key)));
        self.db.all(&sql, [serde_json::to_string(&held)?], archive_of)
    }

    /// The transcripts of which some archive has a row.
    pub fn archived_ids(&self) -> Result<HashSet<SessionId>> {
        self.db.all("SELECT session_id FROM session_transcript_archives", [], |row: &Row| row.get(0))
    }

    /// As [`Self::archives`], from these rows and the files whose name passes the test.
    pub fn with_archive_files(&self, rows: Vec<Archive>, is_wanted: impl FnMut(&str) -> bool) -> Result<Vec<Archive>> {
        let mut archives: IndexMap<String, Archive> = rows.into_iter().map(|row| (row.name.clone(), row)).collect();
        for file in archive_files_named(&self.paths, is_wanted)? {
            archives.entry(file.name.clone()).and_modify(|row| row.bytes += file.bytes).or_insert(file);
        }
        let mut archives: Vec<_> = archives.into_values().collect();
        archives.retain(|archive| archive.key.as_ref().is_none_or(|key| self.paths.holds(key)));
        archives.sort_by_key(|archive| archive.created_at);
        Ok(archives)
    }

    pub fn has_archive(&self, session_id: &SessionId) -> Result<bool> {
        self.db.any("SELECT 1 FROM session_transcript_archives WHERE session_id = ?", [session_id])
    }

    /// Calls `visit` with each event.
    pub fn read_archive(&self, archive: &Archive, visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        self.open_archive(archive)?.for_each(visit).context(|| &archive.name)
    }

    /// The row if its checksum holds, else the file.
    pub fn open_archive(&self, archive: &Archive) -> Result<EventLines<'static>> {
        let sql = "SELECT archive_blob, archive_sha256, encoding FROM session_transcript_archives WHERE session_id = ? AND archive_name = ?";
        let row: Option<(Vec<u8>, String, String)> =
            self.db.one(sql, params![archive.session_id, archive.name], |row: &Row| row.try_into())?;
        let Some((mut blob, checksum, encoding)) = row else {
            return EventLines::open(&archive.path(&self.paths)?);
        };
        if hex::encode(Sha256::digest(&blob)) != checksum {
            let path = archive.path(&self.paths)?;
            let file = fs::read(&path).at(&path)?;
            // The gateway's archives have no checksum of their own. If file and row agree, the checksum is what broke.
            if hex::encode(Sha256::digest(&file)) != checksum && file != blob {
                return Err(Error::failed("it does not match its checksum, and nor does the copy in the store"))
                    .at(&path);
            }
            blob = file;
        }
        EventLines::new(std::io::Cursor::new(blob), encoding == "zstd")
    }

    /// Whether some archive can be read to its end, and begins with every event that the store has of the transcript.
    pub fn is_archived_in_full(&self, session_id: &SessionId) -> Result<bool> {
        let (mut events, mut stored) = (0, Sha256::new());
        self.for_each_event(session_id, |json| {
            events += 1;
            stored.update(on_one_line(json).as_bytes());
            Ok(())
        })?;
        let stored = stored.finalize();
        let holds_all = |archive: &Archive| {
            let (mut left, mut archived) = (events, Sha256::new());
            let read = self.read_archive(archive, |json| {
                if left > 0 {
                    left -= 1;
                    archived.update(json.as_bytes());
                }
                Ok(())
            });
            read.is_ok() && archived.finalize() == stored
        };
        Ok(events == 0 || self.archives_of_transcripts(std::slice::from_ref(session_id))?.iter().any(holds_all))
    }
}

impl Archive {
    pub fn is_from_reset(&self) -> bool {
        self.name.contains(".jsonl.reset.")
    }

    /// A file-backed gateway adds the topic to the file name of a topic's transcript.
    pub fn transcript_id(&self) -> SessionId {
        match self.session_id.split_once("-topic-") {
            Some((id, _)) if self.key.is_none() => SessionId::new(id),
            _ => self.session_id.clone(),
        }
    }

    pub fn path(&self, paths: &StorePaths) -> Result<PathBuf> {
        Self::path_of(&self.name, paths)
    }

    pub fn path_of(name: &str, paths: &StorePaths) -> Result<PathBuf> {
        let plain_name = Path::new(name).file_name().filter(|plain| *plain == name);
        plain_name
            .map(|name| paths.artifacts.join(name))
            .ok_or_else(|| Error::failed("an archive's name is not a plain file name"))
    }
}

fn is_generation(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn new_generation() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

impl Writer {
    pub fn add_archive_row(&self, key: &SessionKey, staged: &StagedArchive) -> Result<()> {
        if staged.path.metadata().at(&staged.path)?.len() > MAX_ROW_BYTES {
            return Ok(());
        }
        let blob = fs::read(&staged.path).at(&staged.path)?;
        let generation = staged.name.rsplit('.').nth(1);
        self.db.run(
            "INSERT INTO session_transcript_archives (session_id, generation, session_key, reason, encoding, archive_blob,
                archive_sha256, archive_name, created_at, published_at, last_publish_attempt_at, publish_attempts)
             VALUES (?1, ?2, ?3, 'deleted', 'zstd', ?4, ?5, ?6, ?7, ?7, ?7, 1)",
            params![staged.session_id, generation, key, blob, hex::encode(Sha256::digest(&blob)), staged.name, staged.created_at],
        )?;
        Ok(())
    }

    /// A new generation tells the gateway's readers that the transcript is no longer the one they knew.
    pub fn renew_generation(&self, session_id: &SessionId) -> Result<String> {
        let generation = new_generation();
        self.db.run(
            "INSERT INTO transcript_rewrite_watermarks (session_id, generation, updated_at)
             SELECT session_id, ?2, updated_at FROM session_windows WHERE session_id = ?1
             ON CONFLICT (session_id) DO UPDATE SET generation = ?2",
            params![session_id, generation],
        )?;
        Ok(generation)
    }

    /// The gateway cannot delete a transcript whose generation already has an archive row.
    pub fn leave_archived_generation(&self, session_id: &SessionId) -> Result<()> {
        let sql = "UPDATE transcript_rewrite_watermarks SET generation = ?2 WHERE session_id = ?1
            AND generation IN (SELECT generation FROM session_transcript_archives WHERE session_id = ?1)";
        self.db.run(sql, params![session_id, new_generation()]).map(drop)
    }

    /// The file is the caller's to remove, after the commit.
    pub fn remove_archive_row(&self, session_id: &SessionId, name: &str) -> Result<()> {
        self.db
            .run(
                "DELETE FROM session_transcript_archives WHERE session_id = ? AND archive_name = ?",
                params![session_id, name],
            )
            .map(drop)
    }
}
