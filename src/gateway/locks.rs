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
use crate::config::layout::real_path;

/// The bytes that SQLite locks for `BEGIN EXCLUSIVE`.
const SQLITE_LOCK_BYTES: std::ops::Range<i64> = 0x4000_0000..0x4000_0200;

#[derive(Clone, Debug)]
pub struct Locks {
    /// An empty SQLite file in the state directory, which 2026.8 and later hold with a kernel lock.
    state: Vec<PathBuf>,
    /// Another in `/tmp`. They take it first, and say who they are only once they have the state lock.
    lifecycle: Vec<PathBuf>,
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
    /// Only 2026.8 and later give one.
    owner_id: Option<String>,
    /// Given by a command that takes the lock, such as `openclaw agent --local` or `doctor`.
    role: Option<String>,
}

fn short_hash(path: &Path) -> String {
    hex::encode(&Sha256::digest(path.as_os_str().as_bytes())[..4])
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

fn any_is_locked(paths: &[PathBuf]) -> Result<bool> {
    for path in paths {
        if is_locked(path)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Holder {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&read_text(path, 65_536).ok()??).ok()
    }

    pub fn is_gateway(&self) -> bool {
        self.role.as_deref().is_none_or(|role| role == "gateway")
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
    pub const HELD_BY_A_COMMAND: &str = "an OpenClaw command, such as `doctor` or `agent --local`, is using this directory; try again when it has ended";

    pub fn of(paths: &Paths) -> Self {
        let ours = nix::unistd::geteuid().as_raw();
        // Root may be looking at someone else's gateway.
        let theirs = paths.state.metadata().ok().map(|folder| folder.uid()).filter(|uid| ours == 0 && *uid != 0);
        let (shared, config) = (short_hash(&real_path(&paths.shared_database())), short_hash(&paths.config));
        let mut locks = Self { state: Vec::new(), lifecycle: Vec::new(), notes: Vec::new(), legacy: Vec::new() };
        for uid in [ours].into_iter().chain(theirs) {
            let in_state = paths.state.join(format!("tmp/openclaw-{uid}"));
            locks.state.push(in_state.join("gateway.state.lock.sqlite"));
            locks
                .lifecycle
                .push(format!("/tmp/openclaw-state-locks-{uid}/gateway-lifecycle.{shared}.lock.sqlite").into());
            locks.notes.push(in_state.join("gateway.state.lock"));
            // On macOS, its launch agent has the temporary folder in the state directory.
            locks.legacy.extend(
                [std::env::temp_dir(), "/tmp".into(), paths.state.join("tmp")]
                    .map(|tmp| tmp.join(format!("openclaw-{uid}/gateway.{config}.lock"))),
            );
        }
        locks.legacy.dedup();
        locks
    }

    /// A gateway or command of 2026.8 or later that is running on this directory.
    pub fn sqlite_holder(&self) -> Result<Option<Holder>> {
        let is_held = any_is_locked(&self.state)? || any_is_locked(&self.lifecycle)?;
        Ok(is_held.then(|| self.note()))
    }

    fn note(&self) -> Holder {
        self.notes.iter().find_map(|path| Holder::read(path)).unwrap_or_default()
    }

    /// A gateway of 2026.7 or earlier that is running on this config.
    pub fn legacy_holder(&self) -> Option<Holder> {
        // Later releases leave a note under the same name in the state directory.
        let is_legacy = |holder: &Holder| holder.owner_id.is_none() && holder.state_dir.is_none();
        self.legacy.iter().filter_map(|path| Holder::read(path)).filter(is_legacy).find(Holder::is_alive)
    }

    /// Whether they are held by what is known to be a gateway, and not a command.
    pub fn show_a_gateway(&self) -> Result<bool> {
        Ok((any_is_locked(&self.state)? && self.note().is_gateway()) || self.legacy_holder().is_some())
    }

    /// Call this inside each direct transaction, after `BEGIN IMMEDIATE`. A gateway takes its locks
    /// seconds before it loads its sessions, so it sees whatever a short transaction commits after a free probe.
    pub fn require_free(&self) -> Result<()> {
        match self.sqlite_holder()?.or_else(|| self.legacy_holder()) {
            Some(holder) if holder.is_gateway() => {
                Err(Error::try_later("the gateway has started, so the rest of the work goes through it"))
            }
            Some(_) => Err(Error::try_later(Self::HELD_BY_A_COMMAND)),
            None => Ok(()),
        }
    }
}
