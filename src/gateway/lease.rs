//! The row by which a gateway of 2026.9.5 or later claims its shared database. It needs no kernel in common with us.

use std::path::Path;

use rusqlite::{Connection, Row};
use serde::Deserialize;

use super::holder::{Liveness, host_name};
use super::{Holder, shared_database};
use crate::base::sqlite::Sql;
use crate::base::{Clock, Context, Result};
use crate::model::{Span, Timestamp};

/// It is renewed every 30 seconds.
const RENEWED_WITHIN: Span = Span::seconds(45);

pub(super) struct Lease {
    /// With its id, process and port.
    pub holder: Holder,
    pub host: Option<String>,
    expires_at: Option<Timestamp>,
    renewed_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    owner: Process,
    port: Option<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Process {
    pid: Option<i32>,
    host: Option<String>,
    started_at: Option<u64>,
}

impl Lease {
    /// A gateway that stops cleanly removes it.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        shared_database::open(path)?.map_or(Ok(None), |db| Self::in_database(&db).at(path))
    }

    fn in_database(db: &Connection) -> Result<Option<Self>> {
        if !db.table_exists(None, "state_leases")? {
            return Ok(None);
        }
        let sql = "SELECT * FROM state_leases WHERE scope = 'gateway-owner' ORDER BY expires_at DESC";
        // What a later release leaves out or changes makes the lease one that cannot be verified.
        db.one(sql, [], |row: &Row| {
            let payload = row.get::<_, String>("payload_json").ok().and_then(|json| serde_json::from_str(&json).ok());
            let Payload { owner, port } = payload.unwrap_or_default();
            let (pid, start_time, owner_id) = (owner.pid, owner.started_at, row.get("owner").ok());
            Ok(Self {
                holder: Holder { pid, port, start_time, owner_id, ..Holder::default() },
                host: owner.host,
                expires_at: row.get("expires_at").ok(),
                renewed_at: row.get("heartbeat_at").ok(),
            })
        })
    }

    /// By the gateway's clock, whatever the worker's is set to.
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= Clock::System.now())
    }

    pub fn is_being_renewed(&self) -> bool {
        self.renewed_at.is_some_and(|at| Clock::System.now() - at < RENEWED_WITHIN)
    }

    pub fn liveness(&self) -> Liveness {
        if self.host.is_some() && self.host == host_name() { self.holder.liveness() } else { Liveness::OutOfSight }
    }
}
