//! The trial's folder, and the promise that it and the trial's processes are gone afterwards.

use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use sha2::{Digest, Sha256};

use super::gateway::paths_in;
use crate::base::{Context, Result, files};

const PREFIX: &str = "sessionwarden-trial-";

/// Waits for the end of its input, which comes when this process drops the [`Scratch`] or dies. It is a program of
/// another name, in a group of its own, so that what kills the worker misses it. `$2` starts the names of lock files
/// that the gateway puts into /tmp whatever it is told.
const CLEAN_UP: &str = r#"
trap '' HUP INT TERM
read -r group && { read -r _; kill -9 "-$group"; sleep 1; }
rm -rf -- "$1" "$2"/*."$3".lock.sqlite*
"#;

pub struct Scratch {
    folder: PathBuf,
    cleaner: Child,
    /// Locked while the trial is under way.
    _in_use: File,
}

impl Scratch {
    pub fn create() -> Result<Self> {
        let temporary = std::env::temp_dir();
        let temporary = temporary.canonicalize().at(&temporary)?;
        remove_abandoned(&temporary);
        let private = std::fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(&temporary).at(&temporary)?;
        let in_use = File::open(folder.path()).and_then(|opened| opened.lock().map(|()| opened)).at(folder.path())?;

        let locks = format!("/tmp/openclaw-state-locks-{}", nix::unistd::geteuid());
        let hash = Sha256::digest(paths_in(folder.path()).shared_database().as_os_str().as_bytes());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", CLEAN_UP, "clean-up"]).arg(folder.path()).args([locks, hex::encode(&hash[..4])]);
        shell.env("PATH", format!("/usr/bin:/bin:{}", std::env::var("PATH").unwrap_or_default()));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let cleaner = shell.spawn().at(Path::new("/bin/sh"))?;
        Ok(Self { folder: folder.keep(), cleaner, _in_use: in_use })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// All processes of this group are killed at the end.
    pub fn adopt_group(&mut self, group: u32) -> Result<()> {
        self.cleaner.stdin.iter_mut().try_for_each(|input| Ok(writeln!(input, "{group}")?))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes its input.
        let _ = self.cleaner.wait();
    }
}

/// What a power loss, or the kill of a whole container, has left. An empty folder may be one that is just being made.
fn remove_abandoned(temporary: &Path) {
    for entry in files::list(temporary).into_iter().flatten() {
        let is_ours = entry.file_name().as_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw());
        let path = entry.path();
        if is_ours && paths_in(&path).state.exists() && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = std::fs::remove_dir_all(path);
        }
    }
}
