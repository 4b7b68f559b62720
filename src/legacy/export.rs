//! Writes sessions as the files that 2026.7 reads and that every later release imports.

use std::fs::{self, File, OpenOptions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::delivery;
use super::transcript::VERSION;
use crate::base::{Context, Error, Result, files};
use crate::policy::{Entry, ids, time};
use crate::store::Reader;

/// One agent's folder. Its index appears only when everything that it names is on disk.
pub struct Export {
    folder: PathBuf,
    index: BufWriter<File>,
    pub sessions: usize,
    /// Transcripts from before a reset.
    pub earlier: usize,
    pub events: usize,
}

const DRAFT: &str = "sessions.json.partial";

fn create(path: &Path) -> std::io::Result<BufWriter<File>> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).map(BufWriter::new)
}

/// A later header would make a 2026.7 gateway, and the importers, refuse events that they can read.
fn old_header(json: &str) -> Option<String> {
    let mut header = Entry::parse(json).ok()?;
    (header.text("type")? == "session" && header.get::<u32>("version")? > VERSION).then(|| {
        header.set("version", VERSION);
        header.to_json()
    })
}

impl Export {
    pub fn begin(folder: PathBuf) -> Result<Self> {
        files::create_private_dir(&folder)?;
        let mut index = create(&folder.join(DRAFT)).at(&folder)?;
        index.write_all(b"{").at(&folder)?;
        Ok(Self { folder, index, sessions: 0, earlier: 0, events: 0 })
    }

    /// Adds a key's entry and transcripts. After an error the index does not have the key.
    pub fn add(&mut self, store: &Reader, key: &str) -> Result<()> {
        let Some(mut entry) = store.entry(key)? else { return Ok(()) };
        let current = entry.text("sessionId").unwrap_or_default();
        self.transcript(store, &current, "")?;
        for window in store.windows(key)? {
            if window.session_id != current && store.other_holder(&window.session_id, key)?.is_none() {
                let suffix = format!(".reset.{}", time::iso(window.updated_at).replace(':', "-"));
                self.earlier += usize::from(self.transcript(store, &window.session_id, &suffix)?);
            }
        }
        delivery::scatter(&mut entry);
        entry.remove("sessionFile");
        let comma = if self.sessions > 0 { "," } else { "" };
        let (key, fields) = (serde_json::to_string(key)?, serde_json::to_string_pretty(&entry)?.replace('\n', "\n  "));
        write!(self.index, "{comma}\n  {key}: {fields}").at(&self.folder)?;
        self.sessions += 1;
        Ok(())
    }

    /// False if it has no events, or another key has already brought it.
    fn transcript(&mut self, store: &Reader, session_id: &str, suffix: &str) -> Result<bool> {
        if !ids::is_safe_session_id(session_id) {
            return Err(Error::failed("its session id cannot be a file name; run `openclaw doctor --fix`"));
        }
        if store.is_cold(session_id)? {
            return Err(Error::failed(
                "the gateway has moved its transcript to cold storage; open the session there first",
            ));
        }
        let path = self.folder.join(format!("{session_id}.jsonl{suffix}"));
        if store.event_count(session_id)? == 0 || path.exists() {
            return Ok(false);
        }
        let (mut file, mut events) = (create(&path).at(&path)?, 0);
        let written = store.for_each_event(session_id, |json| {
            let header = if events == 0 { old_header(json) } else { None };
            events += 1;
            // In valid JSON a line break can only be layout.
            for part in header.as_deref().unwrap_or(json).split('\n') {
                file.write_all(part.as_bytes()).at(&path)?;
            }
            file.write_all(b"\n").at(&path)
        });
        if let Err(error) = written.and_then(|()| file.flush().at(&path)) {
            // A part of a transcript would pass for the whole.
            fs::remove_file(&path).at(&path)?;
            return Err(error);
        }
        self.events += events;
        Ok(true)
    }

    /// Makes it all durable, and returns the path of the index.
    pub fn finish(&mut self) -> Result<PathBuf> {
        let (draft, index) = (self.folder.join(DRAFT), self.folder.join("sessions.json"));
        self.index.write_all(b"\n}\n").and_then(|()| self.index.flush()).at(&draft)?;
        // One call for the filesystem, in place of one for each of thousands of files.
        #[cfg(target_os = "linux")]
        nix::unistd::syncfs(self.index.get_ref()).map_err(std::io::Error::from).at(&draft)?;
        #[cfg(not(target_os = "linux"))]
        nix::unistd::sync();
        self.index.get_ref().sync_all().and_then(|()| fs::rename(&draft, &index)).at(&draft)?;
        files::sync_dir(&self.folder)?;
        Ok(index)
    }
}
