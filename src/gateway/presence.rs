//! Whether anything of OpenClaw 2026.8 or later, or anything unknown, uses a directory. All signs are weighed here.
//!
//! A gateway that cannot be verified counts as running. Only a dead process, an expired lease, or proof that the
//! gateway serves another directory sets a sign aside.

use std::fmt;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use super::holder::{Liveness, identity_of};
use super::lease::Lease;
use super::rpc::{Connection, Rights};
use super::{Holder, Locks};
use crate::base::Result;
use crate::config::credentials::{Login, LoginOverrides};
use crate::config::{Document, Paths};

/// The sign for which a gateway counts as running, although no process could be verified.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    File(PathBuf),
    /// With the host that it names.
    Lease(Option<String>),
    Port(u16),
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(
                f,
                "{} may be that of a gateway which cannot be checked from here; if none runs, remove it",
                path.display()
            ),
            Self::Lease(host) => write!(
                f,
                "a gateway on {} holds the lease in the shared database; that expires 5 minutes after it has gone",
                host.as_deref().unwrap_or("an unknown host")
            ),
            Self::Port(port) => write!(f, "something listens on gateway.port, {port}, and may be this gateway"),
        }
    }
}

#[derive(Default)]
pub(super) struct Presence {
    pub holder: Holder,
    /// Its word on the port and the directory can be trusted, as it is not what a copy of a directory has taken along.
    pub is_current: bool,
    pub doubt: Option<Doubt>,
}

/// The gateway's port, and how to ask there.
pub(super) struct Port<'a> {
    pub paths: &'a Paths,
    pub config: &'a Document,
    pub login: &'a LoginOverrides,
}

pub(super) fn is_listening(port: u16) -> bool {
    TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), Duration::from_secs(1)).is_ok()
}

impl Port<'_> {
    /// Whether something listens that may serve this directory.
    pub fn is_taken(&self, port: u16) -> bool {
        is_listening(port) && !self.serves_another(port)
    }

    /// A login without a device leaves no record.
    fn serves_another(&self, port: u16) -> bool {
        let login = Login::read(self.config, self.login, self.paths, port);
        let connection = login.and_then(|login| Connection::open(&login, Rights::Admin, None)).ok();
        let theirs = connection.and_then(|connection| identity_of(connection.hello.state_dir.as_deref()?));
        theirs.is_some() && theirs != identity_of(&self.paths.state)
    }
}

/// By the locks, the owner files and the lease. It tells `locks` of an owner whose lease has ended.
pub(super) fn find(locks: &mut Locks, port: &Port) -> Result<Option<Presence>> {
    let mut found = locks.presence()?;
    if found.as_ref().is_some_and(|found| found.doubt.is_none()) {
        return Ok(found);
    }
    let mut lease = Lease::read(&port.paths.shared_database())?;
    if let Some(ended) = lease.take_if(|lease| lease.has_expired() || lease.liveness() == Liveness::Dead) {
        locks.note_lapsed(ended.holder.owner_id);
        found = locks.presence()?;
    }
    if let Some(mut found) = found {
        let is_its_own = |lease: &Lease| lease.holder.owner_id == found.holder.owner_id;
        found.is_current |= lease.filter(is_its_own).is_some_and(|lease| lease.is_being_renewed());
        return Ok(Some(found));
    }
    let Some(lease) = lease else { return Ok(None) };
    let is_copied =
        lease.liveness() != Liveness::OutOfSight && lease.holder.port.is_some_and(|number| port.serves_another(number));
    // A lease names no directory, so the gateway has to do that at the login.
    Ok((!is_copied).then(|| Presence { doubt: Some(Doubt::Lease(lease.host)), ..Presence::default() }))
}
