//! Probes the gateway's locks. Taking one, even for a moment, would make a starting gateway exit.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::base::files::{if_exists, read_text};
use crate::base::{Context, Error, Result};
use crate::config::Paths;

/// The bytes that SQLite locks for `BEGIN EXCLUSIVE`.
const SQLITE_LOCK_BYTES: std::ops::Range<i64> = 0x4000_0000..0x4000_0200;

#[derive(Clone, Debug)]
pub struct Locks {
    /// Empty SQLite files that 2026.8 and later hold with a kernel lock.
    kernel: Vec<PathBuf>,
    /// What such a gateway says about itself. It may be stale.
    notes: Vec<PathBuf>,
    /// 2026.7's lock: JSON that names a process.
    legacy: Vec<PathBuf>,
}

/// Who holds a lock.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub pid: Option<i32>,
    pub port: Option<u16>,
    /// The state directory, by the path that the holder has for it.
    pub state_dir: Option<PathBuf>,
    start_time: Option<u64>,
}

fn short_hash(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..4])
}

/// The path with links resolved, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let by_parent = || Some(real_path(path.parent()?).join(path.file_name()?));
    path.canonicalize().ok().or_else(by_parent).unwrap_or_else(|| path.to_owned())
}

fn is_locked(path: &Path) -> Result<bool> {
    let Some(file) = if_exists(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)).at(path)? else {
        return Ok(false);
    };
    let (l_start, l_len) = (SQLITE_LOCK_BYTES.start, SQLITE_LOCK_BYTES.end - SQLITE_LOCK_BYTES.start);
    let mut lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
    fcntl(&file, FcntlArg::F_GETLK(&mut lock)).map_err(std::io::Error::from).at(path)?;
    Ok(lock.l_type != libc::F_UNLCK as libc::c_short)
}

impl Holder {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&read_text(path, 65_536).ok()??).ok()
    }

    fn is_alive(&self) -> bool {
        let Some(pid) = self.pid.filter(|pid| *pid > 0) else { return false };
        // Field 22 of the process's stat tells it from a later process with the same id.
        let started = || -> Option<u64> {
            std::fs::read_to_string(format!("/proc/{pid}/stat"))
                .ok()?
                .rsplit_once(')')?
                .1
                .split_whitespace()
                .nth(19)?
                .parse()
                .ok()
        };
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None) != Err(nix::errno::Errno::ESRCH)
            && self.start_time.zip(started()).is_none_or(|(recorded, actual)| recorded == actual)
    }
}

impl Locks {
    pub fn of(paths: &Paths) -> Self {
        let ours = nix::unistd::geteuid().as_raw();
        // Root may be looking at someone else's gateway.
        let theirs = paths.state.metadata().ok().map(|folder| folder.uid()).filter(|uid| ours == 0 && *uid != 0);
        let (shared, config) = (short_hash(&real_path(&paths.shared_database())), short_hash(&paths.config));
        let mut locks = Self { kernel: Vec::new(), notes: Vec::new(), legacy: Vec::new() };
        for uid in [ours].into_iter().chain(theirs) {
            let in_state = paths.state.join(format!("tmp/openclaw-{uid}"));
            locks.kernel.push(in_state.join("gateway.state.lock.sqlite"));
            locks.kernel.push(format!("/tmp/openclaw-state-locks-{uid}/gateway-lifecycle.{shared}.lock.sqlite").into());
            locks.notes.push(in_state.join("gateway.state.lock"));
            locks.legacy.extend(
                [std::env::temp_dir(), "/tmp".into()]
                    .map(|tmp| tmp.join(format!("openclaw-{uid}/gateway.{config}.lock"))),
            );
        }
        locks.legacy.dedup();
        locks
    }

    /// A gateway of 2026.8 or later, or its doctor, that is running on this directory.
    pub fn sqlite_holder(&self) -> Result<Option<Holder>> {
        for path in &self.kernel {
            if is_locked(path)? {
                return Ok(Some(self.notes.iter().find_map(|path| Holder::read(path)).unwrap_or_default()));
            }
        }
        Ok(None)
    }

    /// A gateway of 2026.7 or earlier that is running on this config.
    pub fn legacy_holder(&self) -> Option<Holder> {
        self.legacy.iter().filter_map(|path| Holder::read(path)).find(Holder::is_alive)
    }

    /// Call this inside each direct transaction, after `BEGIN IMMEDIATE`. A gateway takes its locks
    /// seconds before it loads its sessions, so it sees whatever a short transaction commits after a free probe.
    pub fn require_free(&self) -> Result<()> {
        if self.sqlite_holder()?.is_some() || self.legacy_holder().is_some() {
            return Err(Error::try_later("the gateway has started, so the rest of the work goes through it"));
        }
        Ok(())
    }
}
