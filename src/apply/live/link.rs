//! The connections to the gateway, and the proof that it serves this very directory.

use std::cell::{RefCell, RefMut};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use serde_json::Value;

use crate::base::{Error, Result};
use crate::config::credentials::Login;
use crate::owner::{DEFAULT_PORT, Site, configured_port};
use crate::rpc::{Answer, Backoff, Connection, Device, Hello, Rights};

/// Connects when first used, and again after a loss.
#[derive(Default)]
pub struct Link(RefCell<State>);

#[derive(Default)]
struct State {
    admin: Option<Connection>,
    /// Opened only while `admin` is, whose gateway is the proven one.
    stranger: Option<Connection>,
    backoff: Backoff,
}

impl Link {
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

    /// Call this after each job: the gateway sends its events to every connection, read or not.
    pub fn close(&self) {
        let mut state = self.0.borrow_mut();
        (state.admin, state.stranger) = (None, None);
    }

    fn connection(&self, site: &Site, rights: Rights) -> Result<RefMut<'_, Connection>> {
        let mut state = self.0.borrow_mut();
        let State { admin, stranger, backoff } = &mut *state;
        if admin.is_none() || (rights == Rights::Stranger && stranger.is_none()) {
            backoff.attempt(Instant::now(), || {
                let login = login(site)?;
                if admin.is_none() {
                    *admin = Some(open_admin(site, &login)?);
                }
                if rights == Rights::Stranger {
                    *stranger = Some(open(site, &login, rights)?);
                }
                Ok(())
            })?;
        }
        RefMut::filter_map(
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
fn open(site: &Site, login: &Login, rights: Rights) -> Result<Connection> {
    let name = if rights == Rights::Admin { "admin.key" } else { "spool.key" };
    let device = Device::load_or_create(&site.paths.worker.join("devices").join(name))?;
    Connection::open(login, rights, Some(&device))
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
