//! Probes the gateway's locks and owner files. Taking one, even for a moment, would make a starting gateway exit.
//!
//! Each direct transaction does this, so it opens no database and no socket.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use sha2::{Digest, Sha256};

use super::Holder;
use super::holder::Liveness;
use super::presence::{Doubt, Presence};
use crate::base::files::{self, if_exists};
use crate::base::{Clock, Context, Error, Fault, Result};
use crate::config::Paths;
use crate::config::layout::real_path;
use crate::model::Span;

/// The bytes that SQLite locks for `BEGIN EXCLUSIVE`.
const SQLITE_LOCK_BYTES: std::ops::Range<i64> = 0x4000_0000..0x4000_0200;

/// An empty SQLite file, which 2026.8 to 2026.9.6 hold with a kernel lock.
const STATE_LOCK: &str = "gateway.state.lock.sqlite";
/// What the holder of that lock says about itself. Later releases keep it as an owner file, with no kernel lock.
const NOTE: &str = "gateway.state.lock";
/// An owner file is touched every 15 seconds.
const RENEWED_WITHIN: Span = Span::seconds(30);

#[derive(Clone, Debug)]
pub struct Locks {
    /// Its `tmp` has a folder of locks for each user id that a gateway has had, in or outside a container.
    state: PathBuf,
    /// The names of those folders whose processes we can look up.
    own_folders: Vec<String>,
    /// A kernel lock in `/tmp`. A gateway takes it first, and says who it is only once it has the state lock.
    lifecycle: Vec<PathBuf>,
    /// 2026.7's lock: JSON that names a process.
    legacy: Vec<PathBuf>,
    /// An owner whose lease shows that it has gone.
    lapsed: Option<String>,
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

/// `state.<hash of the shared database's path>.lock`. Any hash counts, as a container has another path.
fn is_owner_file(name: &str) -> bool {
    name.starts_with("state.") && name.ends_with(".lock")
}

fn is_being_renewed(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| Clock::System.now() - files::modified_at(&file) < RENEWED_WITHIN)
}

fn verified(holder: Holder) -> Presence {
    Presence { holder, is_current: true, doubt: None }
}

fn doubted(holder: Holder, path: PathBuf) -> Presence {
    Presence { holder, is_current: false, doubt: Some(Doubt::File(path)) }
}

impl Locks {
    pub const HELD_BY_A_COMMAND: &str = "an OpenClaw command, such as `doctor` or `agent --local`, is using this directory; try again when it has ended";

    pub fn of(paths: &Paths) -> Self {
        let ours = nix::unistd::geteuid().as_raw();
        // Root may be looking at someone else's gateway.
        let theirs = paths.state.metadata().ok().map(|folder| folder.uid()).filter(|uid| ours == 0 && *uid != 0);
        let (shared, config) = (short_hash(&real_path(&paths.shared_database())), short_hash(&paths.config));
        let (state, own_folders) = (paths.state.clone(), Vec::new());
        let mut locks = Self { state, own_folders, lifecycle: Vec::new(), legacy: Vec::new(), lapsed: None };
        for uid in [ours].into_iter().chain(theirs) {
            locks.own_folders.push(format!("openclaw-{uid}"));
            locks
                .lifecycle
                .push(format!("/tmp/openclaw-state-locks-{uid}/gateway-lifecycle.{shared}.lock.sqlite").into());
            // On macOS, its launch agent has the temporary folder in the state directory.
            locks.legacy.extend(
                [std::env::temp_dir(), "/tmp".into(), paths.state.join("tmp")]
                    .map(|tmp| tmp.join(format!("openclaw-{uid}/gateway.{config}.lock"))),
            );
        }
        locks.legacy.dedup();
        locks
    }

    pub(super) fn note_lapsed(&mut self, owner_id: Option<String>) {
        self.lapsed = owner_id;
    }

    /// A gateway or command of 2026.8 or later that is running on this directory, or may be.
    pub(super) fn presence(&self) -> Result<Option<Presence>> {
        let in_state = self.presence_in_state()?;
        if in_state.is_none() && any_is_locked(&self.lifecycle)? {
            let mut notes = self.own_folders.iter().map(|name| self.state.join("tmp").join(name).join(NOTE));
            return Ok(Some(verified(notes.find_map(|path| Holder::read(&path)).unwrap_or_default())));
        }
        Ok(in_state)
    }

    /// One that is verified comes before any that is not.
    fn presence_in_state(&self) -> Result<Option<Presence>> {
        let mut found = Vec::new();
        for folder in files::list(&self.state.join("tmp"))? {
            let (name, path) = (folder.file_name().to_string_lossy().into_owned(), folder.path());
            let has_user_id = name.strip_prefix("openclaw-").is_some_and(|uid| uid.parse::<u32>().is_ok());
            if has_user_id && path.is_dir() {
                let is_own = self.own_folders.contains(&name);
                match self.presence_in(&path, is_own) {
                    Err(error) if error.fault == Fault::NoAccess && !is_own => {
                        found.push(doubted(Holder::default(), path));
                    }
                    in_folder => found.extend(in_folder?),
                }
            }
        }
        Ok(found.into_iter().min_by_key(|presence| (presence.doubt.is_some(), !presence.is_current)))
    }

    fn presence_in(&self, folder: &Path, is_own: bool) -> Result<Vec<Presence>> {
        if is_locked(&folder.join(STATE_LOCK))? {
            return Ok(vec![verified(Holder::read(&folder.join(NOTE)).unwrap_or_default())]);
        }
        let names: Vec<_> = files::list(folder)?.filter_map(|file| file.file_name().into_string().ok()).collect();
        let has_state_lock = names.iter().any(|name| name == STATE_LOCK);
        let claims = names.iter().filter(|name| *name == NOTE || is_owner_file(name));
        Ok(claims.filter_map(|name| self.judge(folder.join(name), is_own, *name == NOTE && has_state_lock)).collect())
    }

    /// `None` if the file is left over. `had_kernel_lock` says that its writer may be one who holds a lock while it lives.
    fn judge(&self, path: PathBuf, is_own: bool, had_kernel_lock: bool) -> Option<Presence> {
        let holder = Holder::read(&path).unwrap_or_default();
        let names_no_namespace = holder.process_namespace.is_none();
        let liveness = match holder.liveness() {
            // Another user id is a container's. Its process ids are not ours, and its locks may be another kernel's.
            Liveness::Dead | Liveness::MaybeAlive if !is_own && names_no_namespace => Liveness::OutOfSight,
            liveness => liveness,
        };
        let has_lapsed = holder.owner_id.is_some() && holder.owner_id == self.lapsed;
        match liveness {
            Liveness::Dead => None,
            _ if holder.serves_another(&self.state) && liveness != Liveness::OutOfSight => None,
            Liveness::Alive => Some(verified(holder)),
            _ if names_no_namespace && had_kernel_lock && (is_own || has_lapsed) => None,
            _ => path.exists().then(|| Presence { is_current: is_being_renewed(&path), ..doubted(holder, path) }),
        }
    }

    /// A gateway of 2026.7 or earlier that is running on this config.
    pub fn legacy_holder(&self) -> Option<Holder> {
        // Later releases leave a note under the same name in the state directory.
        let is_legacy = |holder: &Holder| holder.owner_id.is_none() && holder.state_dir.is_none();
        let is_alive = |holder: &Holder| matches!(holder.liveness(), Liveness::Alive | Liveness::MaybeAlive);
        self.legacy.iter().filter_map(|path| Holder::read(path)).filter(is_legacy).find(is_alive)
    }

    /// Whether they are held by what is known to be a gateway, and not a command.
    pub fn show_a_gateway(&self) -> Result<bool> {
        Ok(self.presence_in_state()?.is_some_and(|found| found.holder.is_gateway()) || self.legacy_holder().is_some())
    }

    /// Call this inside each direct transaction, after `BEGIN IMMEDIATE`. A gateway takes its locks
    /// seconds before it loads its sessions, so it sees whatever a short transaction commits after a free probe.
    pub fn require_free(&self) -> Result<()> {
        match self.presence()?.map(|found| found.holder).or_else(|| self.legacy_holder()) {
            Some(holder) if holder.is_gateway() => {
                Err(Error::try_later("the gateway has started, so the rest of the work goes through it"))
            }
            Some(_) => Err(Error::try_later(Self::HELD_BY_A_COMMAND)),
            None => Ok(()),
        }
    }
}
