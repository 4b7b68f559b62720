//! What a gateway writes about itself, and whether the process that it names still lives.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::files::read_text;

/// Who holds a lock.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub pid: Option<i32>,
    pub port: Option<u16>,
    /// The state directory, by the path that the holder has for it.
    pub state_dir: Option<PathBuf>,
    pub(super) start_time: Option<u64>,
    /// Only 2026.8 and later give one. Its lease has the same.
    pub(super) owner_id: Option<String>,
    /// Given by a command that takes the lock, such as `openclaw agent --local` or `doctor`.
    pub(super) role: Option<String>,
    /// Where `pid` has its meaning. Given by releases after 2026.9.6.
    pub(super) process_namespace: Option<Namespace>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Namespace {
    platform: String,
    host: String,
    /// Of the boot.
    identity: String,
    pid_ns_inode: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Liveness {
    /// This very process was found.
    Alive,
    Dead,
    /// Some process has its id.
    MaybeAlive,
    /// It is in another container or on another host.
    OutOfSight,
}

pub(super) fn host_name() -> Option<String> {
    nix::unistd::gethostname().ok()?.into_string().ok()
}

/// The same under any path to one folder.
pub(super) fn identity_of(folder: &Path) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|found| (found.dev(), found.ino()))
}

impl Namespace {
    /// What the namespace alone shows. `None` if it is ours, so that the process can be looked up.
    fn verdict(&self) -> Option<Liveness> {
        let is_our_host = host_name().is_some_and(|ours| ours == self.host);
        if !cfg!(target_os = "linux") {
            return (self.platform == "linux" || !is_our_host).then_some(Liveness::OutOfSight);
        }
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let processes = Path::new("/proc/self/ns/pid").metadata().map(|found| found.ino().to_string());
        if self.platform != "linux" || boot.is_empty() || self.identity.is_empty() {
            Some(Liveness::OutOfSight)
        } else if boot.trim() != self.identity {
            Some(if is_our_host { Liveness::Dead } else { Liveness::OutOfSight })
        } else if processes.is_ok_and(|ours| ours == self.pid_ns_inode) {
            None
        } else {
            Some(Liveness::OutOfSight)
        }
    }
}

impl Holder {
    pub(super) fn read(path: &Path) -> Option<Self> {
        serde_json::from_str(&read_text(path, 65_536).ok()??).ok()
    }

    pub fn is_gateway(&self) -> bool {
        self.role.as_deref().is_none_or(|role| role == "gateway")
    }

    /// A holder that names no namespace is taken to share ours, as the gateway takes it.
    pub(super) fn liveness(&self) -> Liveness {
        if let Some(verdict) = self.process_namespace.as_ref().and_then(Namespace::verdict) {
            return verdict;
        }
        let Some(pid) = self.pid.filter(|pid| *pid > 0) else { return Liveness::OutOfSight };
        if nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None) == Err(nix::errno::Errno::ESRCH) {
            return Liveness::Dead;
        }
        // After the name come field 3, the state, and field 22, which tells it from a later process with the same id.
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        let mut fields = stat.rsplit_once(')').map_or("", |(_, rest)| rest).split_whitespace();
        let (state, started) = (fields.next(), fields.nth(18).and_then(|field| field.parse::<u64>().ok()));
        match self.start_time.zip(started) {
            _ if state == Some("Z") => Liveness::Dead,
            Some((recorded, actual)) if recorded == actual => Liveness::Alive,
            Some(_) => Liveness::Dead,
            None => Liveness::MaybeAlive,
        }
    }

    /// Whether it lives and serves another directory, of which `state` is a copy.
    pub(super) fn serves_another(&self, state: &Path) -> bool {
        let (Some(pid), Some(named)) = (self.pid, &self.state_dir) else { return false };
        // It may have mounts of its own.
        let as_it_sees = Path::new(&format!("/proc/{pid}/root")).join(named.strip_prefix("/").unwrap_or(named));
        let theirs = identity_of(&as_it_sees).or_else(|| identity_of(named));
        matches!(self.liveness(), Liveness::Alive | Liveness::MaybeAlive)
            && theirs.is_some()
            && theirs != identity_of(state)
    }
}
