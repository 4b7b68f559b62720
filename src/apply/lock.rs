//! The worker's own locks, between its processes and between their threads. They end with the process, so a crash leaves
//! nothing to clean up.
//!
//! They are taken in this order: the daemon's two; a job's, but for the spool's; `operations`; the spool's; a store's or a
//! session's. So the job that reads the spool finishes no operation, and leaves a claimed session's messages waiting.
//! `journal` is held only while that file is opened.
//!
//! Whoever wants a lock first takes its queue, and keeps that while waiting. So a holder can see that it is wanted,
//! and cannot take the lock again ahead of the one who waits.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Control;
use crate::base::{Context, Result, files};
use crate::config::Paths;
use crate::model::{AgentId, SessionKey};

/// How long a job or command waits for another to finish a batch, or to give way.
pub const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(2);
/// How long the gateway's child may take over the work in hand, once it is to end.
pub const CHILD_ENDS_WITHIN: Duration = Duration::from_secs(10);
/// Long enough for one who only looks whether a daemon's lock is held.
const INSTANT: Duration = Duration::from_millis(200);
const DAEMON: &str = "daemon.lock";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    Exclusive,
    Shared,
}

pub struct Lock {
    _held: File,
    queue: File,
    sharing: Sharing,
    /// When its queue was last found empty.
    unwanted_at: Mutex<Instant>,
}

impl Lock {
    /// `None` if someone else still holds it after `patience`, or at shutdown.
    pub fn take(
        paths: &Paths,
        name: &str,
        sharing: Sharing,
        patience: Duration,
        control: &Control,
    ) -> Result<Option<Self>> {
        let (path, deadline) = (paths.locks().join(name), Instant::now() + patience);
        files::create_private_dir(&paths.locks())?;
        let Some(queue) = wait_for(&files::with_suffix(&path, ".queue"), Sharing::Exclusive, deadline, control)? else {
            return Ok(None);
        };
        let Some(held) = wait_for(&path, sharing, deadline, control)? else { return Ok(None) };
        queue.unlock().at(&path)?;
        Ok(Some(Self { _held: held, queue, sharing, unwanted_at: Mutex::new(Instant::now()) }))
    }

    /// Whether someone waits for an exclusive lock. An import asks at every event, so a no stands for one `POLL`.
    pub fn is_wanted(&self) -> bool {
        let mut unwanted_at = self.unwanted_at.lock();
        if self.sharing == Sharing::Shared || unwanted_at.elapsed() < POLL {
            return false;
        }
        let is_wanted = !self.queue.try_lock().is_ok_and(|()| self.queue.unlock().is_ok());
        if !is_wanted {
            *unwanted_at = Instant::now();
        }
        is_wanted
    }

    /// Creates nothing. It holds a free lock for an instant, which a taker waits out.
    pub fn is_held(paths: &Paths, name: &str) -> bool {
        File::open(paths.locks().join(name)).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }
}

fn wait_for(path: &Path, sharing: Sharing, deadline: Instant, control: &Control) -> Result<Option<File>> {
    let file = files::open_private(path)?;
    loop {
        let taken = match sharing {
            Sharing::Exclusive => file.try_lock(),
            Sharing::Shared => file.try_lock_shared(),
        };
        match taken {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error).at(path),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline || control.is_stopping() => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(POLL),
        }
    }
}

/// Held around each call that changes a session through the gateway, or starts a turn in it. So no two of the worker's
/// calls meet in one session, and recovery takes no call in flight for a lost one.
pub struct SessionLock {
    path: PathBuf,
    _held: File,
}

impl SessionLock {
    /// `None` if someone else holds it.
    pub fn try_take(paths: &Paths, agent: &AgentId, key: &SessionKey) -> Result<Option<Self>> {
        files::create_private_dir(&paths.locks())?;
        let name = hex::encode(&Sha256::digest(format!("{agent}\n{key}"))[..16]);
        let path = paths.locks().join(format!("session-{name}"));
        let file = files::open_private(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
        }
        // The last holder may have removed the file between our opening and our locking it.
        let inode = file.metadata().at(&path)?.ino();
        if !path.metadata().is_ok_and(|named| named.ino() == inode) {
            return Ok(None);
        }
        Ok(Some(Self { path, _held: file }))
    }
}

impl Drop for SessionLock {
    /// While it is still held. A file that a crash leaves is used, and removed, by the next holder.
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Who has started a daemon.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RunBy {
    /// By hand, or through a service manager.
    User,
    /// The add-on's plugin. Its daemon gives way to the user's.
    Gateway,
}

impl RunBy {
    /// Taken before the daemon's lock, so that each of the two sees the other coming.
    fn lock_name(self) -> &'static str {
        match self {
            Self::User => "daemon-of-user.lock",
            Self::Gateway => "daemon-of-gateway.lock",
        }
    }
}

/// Held for a daemon's life. The fields are released in this order.
pub struct DaemonLock {
    _only_daemon: File,
    _run_by: File,
}

/// `None` if another daemon has it. The user's daemon waits for the gateway's to give way.
pub fn take_for_daemon(paths: &Paths, run_by: RunBy, control: &Control) -> Result<Option<DaemonLock>> {
    files::create_private_dir(&paths.worker)?;
    let take =
        |name, patience| wait_for(&paths.worker.join(name), Sharing::Exclusive, Instant::now() + patience, control);
    let Some(own) = take(run_by.lock_name(), INSTANT)? else { return Ok(None) };
    let patience = match run_by {
        RunBy::Gateway if is_users_daemon_there(paths) => return Ok(None),
        RunBy::User if is_locked(paths, RunBy::Gateway.lock_name()) => CHILD_ENDS_WITHIN * 2,
        _ => INSTANT,
    };
    Ok(take(DAEMON, patience)?.map(|only| DaemonLock { _only_daemon: only, _run_by: own }))
}

pub fn is_daemon_running(paths: &Paths) -> bool {
    is_locked(paths, DAEMON)
}

/// `None` if no daemon runs.
pub fn daemon_run_by(paths: &Paths) -> Option<RunBy> {
    let by_gateway = || is_locked(paths, RunBy::Gateway.lock_name());
    is_daemon_running(paths).then(|| if by_gateway() { RunBy::Gateway } else { RunBy::User })
}

/// Whether it runs, or waits to.
pub fn is_users_daemon_there(paths: &Paths) -> bool {
    is_locked(paths, RunBy::User.lock_name())
}

/// Creates nothing. It holds the lock for an instant, which a starting daemon waits out.
fn is_locked(paths: &Paths, name: &str) -> bool {
    File::open(paths.worker.join(name))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
