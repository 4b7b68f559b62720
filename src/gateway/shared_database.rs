//! The database in which the gateway keeps what is no one agent's. The worker only reads it.

use std::path::Path;

use rusqlite::Connection;

use crate::base::{Result, sqlite};

/// `None` if there is none.
pub fn open(path: &Path) -> Result<Option<Connection>> {
    if path.exists() { sqlite::open_for_reading(path, sqlite::Locking::Never).map(Some) } else { Ok(None) }
}
