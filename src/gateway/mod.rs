//! Which gateway owns a state directory, whether it runs, and so who may write there.

mod adoption;
mod bindings;
pub mod chat;
mod cron_jobs;
pub mod devices;
mod directory;
mod filesystem;
mod holder;
mod inbox;
mod lease;
mod link;
mod locks;
mod owner;
mod pairings;
pub mod plugin;
mod presence;
mod router;
pub mod rpc;
mod shared_database;
mod ties;
mod user;

pub use adoption::adoption_needs_doctor;
pub use cron_jobs::cron_jobs;
pub use directory::{Access, Fingerprint, Overrides, StateDir};
pub use filesystem::unsafe_for_wal;
pub use holder::Holder;
pub use inbox::Inbox;
pub use link::{Client, Link};
pub use locks::Locks;
pub use owner::{DEFAULT_PORT, Gateway, configured_port};
pub use pairings::paired_senders;
pub use router::Router;
pub use ties::{Ties, has_run_under_another_key};
