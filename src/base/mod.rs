//! Plumbing that every layer may use: errors, the clock, private files, opening SQLite, and crash points.

pub mod clock;
mod columns;
pub mod crash;
pub mod error;
pub mod files;
pub mod hints;
pub mod json5;
pub mod sqlite;
pub mod text;

pub use clock::{Clock, TEST_CLOCK_VARIABLE};
pub use error::{Context, Error, ErrorKind, Fault, Result};
