//! Only the owner of the gateway's files may change them: what anyone else creates, the gateway could not open.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::{Uid, geteuid};

use crate::base::{Error, Result};
use crate::config::Paths;

/// Read from the file, because a static binary cannot load the system's name services.
fn describe(uid: Uid) -> String {
    let accounts = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let account = accounts.lines().find(|line| line.split(':').nth(2) == Some(&uid.to_string()));
    account
        .and_then(|line| line.split(':').next())
        .map_or_else(|| format!("uid {uid}"), |name| format!("{name} (uid {uid})"))
}

/// Call this before anything is opened: even reading a database touches its -shm file.
pub fn require_gateways_user(paths: &Paths) -> Result<()> {
    // Root could write into anyone's directory, and would leave files that its gateway cannot open. Anyone else need
    // not own it: a new volume in a pod belongs to root, and its user writes to it through a group.
    if geteuid().is_root() {
        require_owner_of(&paths.state)?;
    }
    require_owner_of(&paths.shared_database())
}

/// Fails if the file belongs to another user, or lies in a folder that another user keeps closed.
pub fn require_owner_of(path: &Path) -> Result<()> {
    let found = match path.metadata() {
        Ok(file) => Some((path, file)),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            path.ancestors().find_map(|folder| Some((folder, folder.metadata().ok()?)))
        }
        Err(_) => None,
    };
    match found.map(|(path, file)| (path, Uid::from_raw(file.uid()))) {
        Some((path, owner)) if owner != geteuid() => Err(Error::usage(format!(
            "{} belongs to {owner}, but this process runs as {us}; nothing was changed. Run sessionwarden as {owner}",
            path.display(),
            owner = describe(owner),
            us = describe(geteuid()),
        ))),
        _ => Ok(()),
    }
}
