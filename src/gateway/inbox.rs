//! Channel messages that have reached the gateway, as its shared database shows them.
//!
//! A message spends up to a second there before its session shows any sign of it.

use rusqlite::{Connection, Row};

use super::shared_database;
use crate::base::sqlite::Sql;
use crate::base::{Context, Result};
use crate::config::Paths;
use crate::model::{Span, Timestamp};

/// An event that has been open for longer is stuck, and not about to start a turn.
const STUCK_AFTER: Span = Span::minutes(5);

pub struct Inbox {
    /// `None` if the gateway has no shared database.
    db: Option<Connection>,
    path: std::path::PathBuf,
}

#[derive(Debug)]
pub struct ChannelEvent {
    pub channel: String,
    /// Events of one lane are handled in order. A channel puts its chat's id in the name.
    lane: String,
    pub received_at: Timestamp,
    /// The gateway has yet to finish with it.
    pub open: bool,
}

impl ChannelEvent {
    pub fn is_in_chat(&self, id: &str) -> bool {
        self.lane.split(':').any(|part| part.eq_ignore_ascii_case(id))
    }
}

impl Inbox {
    pub fn open(paths: &Paths) -> Result<Self> {
        let path = paths.shared_database();
        Ok(Self { db: shared_database::open(&path)?, path })
    }

    /// The events that are open, or were at some time since `since`.
    pub fn events(&self, since: Timestamp) -> Result<Vec<ChannelEvent>> {
        let sql = "SELECT channel_id, coalesce(lane_key, ''), received_at, status IN ('pending', 'claimed') AS open
            FROM channel_ingress_events WHERE updated_at >= iif(open, ?2, ?1)";
        let read = |row: &Row| {
            Ok(ChannelEvent { channel: row.get(0)?, lane: row.get(1)?, received_at: row.get(2)?, open: row.get(3)? })
        };
        match &self.db {
            Some(db) if db.table_exists(None, "channel_ingress_events").at(&self.path)? => {
                db.all(sql, [since, since - STUCK_AFTER], read).at(&self.path)
            }
            _ => Ok(Vec::new()),
        }
    }
}
