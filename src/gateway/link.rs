//! The connections to the gateway, and the proof that it serves this very directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::plugin::Standing;
use super::rpc::calls::Call;
use super::rpc::plugin_calls::Params;
use super::rpc::{Answer, Backoff, Connection, Device, Hello, Rights};
use super::{DEFAULT_PORT, StateDir, configured_port};
use crate::base::{Error, Result};
use crate::config::credentials::Login;
use crate::policy::live::Plugin;

/// Only a new login shows a plugin that was loaded since the last, and a busy worker is never without a job.
const RENEW_AFTER: Duration = Duration::from_secs(60);

/// Connects when first used, and again after a loss. Threads share it. Once closed, it has no thread and no socket.
#[derive(Default)]
pub struct Link {
    state: Mutex<LinkState>,
    /// It outlasts each client, as `LinkState::backoff` does.
    stranger_backoff: Arc<Mutex<Backoff>>,
    /// It makes no device key, and so pairs nothing with the gateway.
    only_reads: bool,
}

#[derive(Default)]
struct LinkState {
    client: Option<Arc<Client>>,
    backoff: Backoff,
}

/// A login to one gateway process. It never connects again, so what it knows of that process stays true.
pub struct Client {
    admin: Connection,
    /// Opened only while `admin` is, whose gateway is the proven one.
    stranger: OnceLock<Connection>,
    stranger_backoff: Arc<Mutex<Backoff>>,
    standing: Mutex<Option<Arc<Standing>>>,
}

impl Link {
    /// For a command that changes nothing.
    pub fn for_reading() -> Self {
        Self { only_reads: true, ..Self::default() }
    }

    /// Where a login would go and what it would go by. It dials nothing.
    pub fn describe(directory: &StateDir) -> Result<String> {
        login(directory).map(|login| format!("{}, logging in by {}", login.url, login.source))
    }

    pub fn connect(&self, directory: &StateDir) -> Result<Arc<Client>> {
        let mut state = self.state.lock();
        if let Some(client) = &state.client
            && client.is_open()
            && client.hello().age() < RENEW_AFTER
        {
            return Ok(Arc::clone(client));
        }
        state.client = None;
        let admin = state.backoff.attempt(Instant::now, || {
            let login = login(directory)?;
            if self.only_reads { open_unpaired(directory, &login) } else { open_admin(directory, &login) }
        })?;
        let stranger_backoff = Arc::clone(&self.stranger_backoff);
        let client = Client { admin, stranger: OnceLock::new(), stranger_backoff, standing: Mutex::default() };
        Ok(Arc::clone(state.client.insert(Arc::new(client))))
    }

    pub fn plugin(&self, directory: &StateDir) -> Result<Plugin> {
        Ok(self.standing(directory)?.plugin.clone())
    }

    pub fn standing(&self, directory: &StateDir) -> Result<Arc<Standing>> {
        if directory.gateway.file_backed {
            return Ok(Arc::new(Standing::beside_files()));
        }
        self.connect(directory)?.standing(directory)
    }

    /// Call this when no job runs. Whoever still holds a client keeps its connections until done.
    pub fn close(&self) {
        self.state.lock().client = None;
    }
}

impl Client {
    pub fn hello(&self) -> &Hello {
        &self.admin.hello
    }

    fn is_open(&self) -> bool {
        self.admin.is_open() && self.stranger.get().is_none_or(Connection::is_open)
    }

    /// Blocks until this call's answer, while other threads make theirs.
    pub fn call<C: Call>(&self, directory: &StateDir, request: &C) -> Result<Answer<C::Answer>> {
        self.connection_for::<C>(directory)?.call(request)
    }

    /// As `call`. A gateway refuses a parameter that is newer than itself, and names it. If that is one of `optional`,
    /// the call is made again without it.
    pub fn call_without_unknown<C: Call>(
        &self,
        directory: &StateDir,
        request: &C,
        optional: &[&str],
    ) -> Result<Answer<C::Answer>> {
        let mut request = Params::<C>::of(request)?;
        loop {
            match self.call(directory, &request)? {
                Err(refusal) if optional.iter().any(|name| refusal.rejects(name) && request.remove(name)) => {}
                answer => return Ok(answer),
            }
        }
    }

    /// For a call that only reads. It never waits: ask again, with the same `topic`, until the answer has come.
    pub fn poll<C: Call>(&self, directory: &StateDir, topic: &str, request: &C) -> Result<Option<Answer<C::Answer>>> {
        self.connection_for::<C>(directory)?.poll(topic, request)
    }

    fn connection_for<C: Call>(&self, directory: &StateDir) -> Result<&Connection> {
        match C::rights(self.hello().dialect) {
            Rights::Admin => Ok(&self.admin),
            Rights::Stranger => self.stranger(directory),
        }
    }

    /// Logs in now with the rights that a turn needs, so that its call later leaves without delay.
    pub fn prepare_for_turns(&self, directory: &StateDir) -> Result<()> {
        self.stranger(directory).map(drop)
    }

    /// Asks the plugin, once.
    pub fn standing(&self, directory: &StateDir) -> Result<Arc<Standing>> {
        let mut known = self.standing.lock();
        match &*known {
            Some(standing) => Ok(Arc::clone(standing)),
            None => Ok(Arc::clone(known.insert(Arc::new(Standing::examine(directory, self)?)))),
        }
    }

    fn stranger(&self, directory: &StateDir) -> Result<&Connection> {
        let mut backoff = self.stranger_backoff.lock();
        if !self.admin.is_open() {
            return Err(Error::try_later("lost the connection to the gateway"));
        } else if let Some(connection) = self.stranger.get() {
            return Ok(connection);
        }
        let connection = backoff.attempt(Instant::now, || open(directory, &login(directory)?, Rights::Stranger))?;
        Ok(self.stranger.get_or_init(|| connection))
    }
}

fn login(directory: &StateDir) -> Result<Login> {
    let in_lock = directory.gateway.holder.as_ref().and_then(|holder| holder.port);
    let read = || {
        let port = in_lock.map_or_else(|| configured_port(&directory.config), |port| Ok(Some(port)))?;
        Login::read(&directory.config, &directory.worker.login, &directory.paths, port.unwrap_or(DEFAULT_PORT))
    };
    read().map_err(|error| Error::try_later(format!("cannot log in to the running gateway: {error}")))
}

/// Each kind of rights has its own key, since 2026.7 never grants a device less than it once had.
pub(super) fn device_file(directory: &StateDir, rights: Rights) -> PathBuf {
    directory.paths.worker.join("devices").join(if rights == Rights::Admin { "admin.key" } else { "spool.key" })
}

fn open(directory: &StateDir, login: &Login, rights: Rights) -> Result<Connection> {
    Connection::open(login, rights, Some(&Device::load_or_create(&device_file(directory, rights))?))
}

/// Without a device the gateway grants rights on loopback only. Elsewhere it takes the key of an earlier pass.
fn open_unpaired(directory: &StateDir, login: &Login) -> Result<Connection> {
    if device_file(directory, Rights::Admin).exists() {
        return open_admin(directory, login);
    }
    let connection = Connection::open(login, Rights::Admin, None)?;
    require_same_directory(directory, &connection.hello)?;
    Ok(connection)
}

fn open_admin(directory: &StateDir, login: &Login) -> Result<Connection> {
    // A copy of a state directory has the original's port and token, and a device's login already pairs it.
    // So unless our own lock gave the address, a login without a device, which leaves no record, asks first.
    let lock_gave_address = directory.worker.login.url.is_none()
        && directory.gateway.holder.as_ref().is_some_and(|holder| holder.port.is_some());
    if !lock_gave_address && let Ok(look) = Connection::open(login, Rights::Admin, None) {
        require_same_directory(directory, &look.hello)?;
    }
    let connection = open(directory, login, Rights::Admin)?;
    require_same_directory(directory, &connection.hello)?;
    Ok(connection)
}

fn require_same_directory(directory: &StateDir, hello: &Hello) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|folder| (folder.dev(), folder.ino()));
    let (ours, theirs) = (&directory.paths.state, hello.state_dir.as_deref());
    let is_same = theirs.is_some_and(|theirs| match identity(theirs) {
        Some(folder) => identity(ours) == Some(folder),
        // In another container the same volume has another path, which the holder of our lock has noted.
        None => directory.gateway.holder.as_ref().is_some_and(|holder| holder.state_dir.as_deref() == Some(theirs)),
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
