//! The types that every layer shares.

pub mod entry;
pub mod event;
pub mod ids;
pub mod json;
pub mod key;
pub mod time;
pub mod units;
mod words;

pub use entry::Entry;
pub use time::Millis;
pub use words::Worded;
