//! The connections to the gateway, and the proof that it serves this very directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::Value;

use super::plugin;
use crate::base::{Error, Result};
use crate::config::credentials::Login;
use crate::gateway::rpc::{Answer, Backoff, Connection, Device, Hello, Rights};
use crate::gateway::{DEFAULT_PORT, Site, configured_port};
use crate::policy::live::Plugin;

/// Connects when first used, and again after a loss.
#[derive(Default)]
pub struct Link(Mutex<State>);

#[derive(Default)]
struct State {
    admin: Option<Connection>,
    /// Opened only while `admin` is, whose gateway is the proven one.
    stranger: Option<Connection>,
    backoff: Backoff,
    /// As the present `admin` connection found it.
    plugin: Option<Plugin>,
    /// It makes no device key, and so pairs nothing with the gateway.
    only_reads: bool,
}

impl Link {
    /// For a command that changes nothing.
    pub fn for_reading() -> Self {
        Self(Mutex::new(State { only_reads: true, ..State::default() }))
    }

    /// Runs the plugin's self-test, once for each connection.
    pub fn plugin(&self, site: &Site) -> Result<Plugin> {
        if let Some(known) = self.0.lock().plugin.clone() {
            return Ok(known);
        }
        if site.gateway.file_backed {
            return Ok(Plugin::Unproven("it cannot protect a message in OpenClaw 2026.7 or earlier".into()));
        }
        let found = plugin::examine(site, &mut *self.connection(site, Rights::Admin)?);
        let found = found.inspect_err(|_| self.close())?;
        self.0.lock().plugin = Some(found.clone());
        Ok(found)
    }

    pub fn hello(&self, site: &Site) -> Result<Hello> {
        Ok(self.connection(site, Rights::Admin)?.hello.clone())
    }

    /// Where a login would go and what it would go by. It dials nothing.
    pub fn describe(site: &Site) -> Result<String> {
        login(site).map(|login| format!("{}, logging in by {}", login.url, login.source))
    }

    pub(super) fn call(&self, site: &Site, rights: Rights, method: &str, params: Value) -> Result<Answer> {
        let answer = self.connection(site, rights)?.call(method, params);
        answer.inspect_err(|_| self.close())
    }

    /// Logs in now, so that a later call leaves without delay.
    pub(super) fn prepare(&self, site: &Site, rights: Rights) -> Result<()> {
        self.connection(site, rights).map(drop)
    }

    /// Call this when no job runs: the gateway sends its events to every connection, read or not.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.admin = None;
        state.stranger = None;
        state.plugin = None;
    }

    fn connection(&self, site: &Site, rights: Rights) -> Result<MappedMutexGuard<'_, Connection>> {
        let mut state = self.0.lock();
        let State { admin, stranger, backoff, only_reads, .. } = &mut *state;
        if admin.is_none() || (rights == Rights::Stranger && stranger.is_none()) {
            backoff.attempt(Instant::now(), || {
                let login = login(site)?;
                if admin.is_none() {
                    *admin = Some(if *only_reads { open_unpaired(site, &login)? } else { open_admin(site, &login)? });
                }
                if rights == Rights::Stranger {
                    *stranger = Some(open(site, &login, rights)?);
                }
                Ok(())
            })?;
        }
        MutexGuard::try_map(
            state,
            |state| if rights == Rights::Admin { state.admin.as_mut() } else { state.stranger.as_mut() },
        )
        .map_err(|_| Error::try_later("the gateway is not connected"))
    }
}

fn login(site: &Site) -> Result<Login> {
    let in_lock = site.gateway.holder.as_ref().and_then(|holder| holder.port);
    let read = || {
        let port = in_lock.map_or_else(|| configured_port(&site.config), |port| Ok(Some(port)))?;
        Login::read(&site.config, &site.worker.login, &site.paths, port.unwrap_or(DEFAULT_PORT))
    };
    read().map_err(|error| Error::try_later(format!("cannot log in to the running gateway: {error}")))
}

/// Each kind of rights has its own key, since 2026.7 never grants a device less than it once had.
fn device_file(site: &Site, rights: Rights) -> PathBuf {
    site.paths.worker.join("devices").join(if rights == Rights::Admin { "admin.key" } else { "spool.key" })
}

fn open(site: &Site, login: &Login, rights: Rights) -> Result<Connection> {
    Connection::open(login, rights, Some(&Device::load_or_create(&device_file(site, rights))?))
}

/// Without a device the gateway grants rights on loopback only. Elsewhere it takes the key of an earlier pass.
fn open_unpaired(site: &Site, login: &Login) -> Result<Connection> {
    if device_file(site, Rights::Admin).exists() {
        return open_admin(site, login);
    }
    let connection = Connection::open(login, Rights::Admin, None)?;
    require_same_directory(site, &connection.hello)?;
    Ok(connection)
}

fn open_admin(site: &Site, login: &Login) -> Result<Connection> {
    // A copy of a state directory has the original's port and token, and a device's login already pairs it.
    // So unless our own lock gave the address, a login without a device, which leaves no record, asks first.
    let lock_gave_address =
        site.worker.login.url.is_none() && site.gateway.holder.as_ref().is_some_and(|holder| holder.port.is_some());
    if !lock_gave_address && let Ok(look) = Connection::open(login, Rights::Admin, None) {
        require_same_directory(site, &look.hello)?;
    }
    let connection = open(site, login, Rights::Admin)?;
    require_same_directory(site, &connection.hello)?;
    Ok(connection)
}

fn require_same_directory(site: &Site, hello: &Hello) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|folder| (folder.dev(), folder.ino()));
    let (ours, theirs) = (&site.paths.state, hello.state_dir.as_deref());
    let is_same = theirs.is_some_and(|theirs| match identity(theirs) {
        Some(folder) => identity(ours) == Some(folder),
        // In another container the same volume has another path, which the holder of our lock has noted.
        None => site.gateway.holder.as_ref().is_some_and(|holder| holder.state_dir.as_deref() == Some(theirs)),
    });
    if is_same {
        return Ok(());
    }
    let theirs = theirs.map_or_else(|| "a directory that it does not name".into(), |path| path.display().to_string());
    Err(Error::try_later(format!(
        "the gateway that answers serves {theirs}, not {}, so it is sent no change; in a copy, set another gateway.port",
        ours.display()
    )))
}
