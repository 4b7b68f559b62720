//! The spool: a folder into which producers drop messages.

mod erase;
mod failed;
mod file;
mod format;
mod identity;
mod items;
mod label;
mod peek;
mod queue;
mod snapshot;
mod taken;
mod watcher;

pub use erase::{Folders, SpoolFindings, Whose};
pub use failed::{Refused, SetAside, reasons, short_name};
pub use file::{Opened, SpoolFile};
pub use format::{parse_address, parse_message};
pub use identity::{Place, digest, receipt};
pub use items::{Item, Items, Position};
pub use peek::peek;
pub use queue::Queue;
pub use taken::Taken;
pub use watcher::Watcher;

/// One message's JSON. The gateway's own limit for a frame is 25 MiB.
pub const MAX_MESSAGE_BYTES: usize = 4 * 1024 * 1024;
/// A `.json` file is read whole. A `.jsonl` file is streamed.
pub const MAX_JSON_FILE_BYTES: u64 = 32 * 1024 * 1024;
pub const MAX_JSON_FILE_MESSAGES: usize = 100_000;
pub const MAX_JSONL_FILE_BYTES: u64 = 16 * 1024 * 1024 * 1024;
pub const MAX_ID_BYTES: usize = 1024;
