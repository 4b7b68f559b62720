//! The worker's own locks. They end with the process, so a crash leaves nothing to clean up.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use crate::base::{Context, Result, files};
use crate::config::Paths;

/// Held for a daemon's life.
pub const DAEMON: &str = "daemon.lock";
/// Held while a job or command changes anything.
pub const PASS: &str = "pass.lock";

/// `None` if someone else still holds it after `patience`.
pub fn take(paths: &Paths, name: &str, patience: Duration) -> Result<Option<File>> {
    let (path, started) = (paths.worker.join(name), Instant::now());
    files::create_private_dir(&paths.worker)?;
    let file = files::open_private(&path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
            Err(TryLockError::WouldBlock) if started.elapsed() >= patience => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
        }
    }
}

/// Creates nothing. It holds the lock for an instant, which a starting daemon waits out.
pub fn is_daemon_running(paths: &Paths) -> bool {
    File::open(paths.worker.join(DAEMON))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
