//! The worker's own locks, between its processes and between their threads. They end with the process, so a crash leaves
//! nothing to clean up.
//!
//! They are taken in this order: the daemon's; a job's, but for the spool's; `operations`; the spool's; a store's or a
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
use sha2::{Digest, Sha256};

use super::Control;
use crate::base::{Context, Result, files};
use crate::config::Paths;
use crate::model::{AgentId, SessionKey};

/// How long a job or command waits for another to finish a batch, or to give way.
pub const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(2);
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

/// Held for a daemon's life. `None` if another has it.
pub fn take_for_daemon(paths: &Paths, control: &Control) -> Result<Option<File>> {
    files::create_private_dir(&paths.worker)?;
    wait_for(&paths.worker.join(DAEMON), Sharing::Exclusive, Instant::now() + Duration::from_millis(200), control)
}

/// Creates nothing. It holds the lock for an instant, which a starting daemon waits out.
pub fn is_daemon_running(paths: &Paths) -> bool {
    File::open(paths.worker.join(DAEMON))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
