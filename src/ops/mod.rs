//! The library: a function for each command. Each returns what the command prints.

pub mod alerts;
pub mod audit;
pub mod budgets;
pub mod chat;
pub mod cleanup;
pub mod demo;
pub mod erase;
pub mod explain;
pub mod export;
mod filter;
pub mod health;
pub mod history;
pub mod import;
mod last_seen;
mod lookup;
pub(crate) mod meter;
pub mod moving;
pub mod plugin;
pub mod prove;
pub mod reset;
pub mod restore;
pub mod retire;
pub mod route;
mod routing_changes;
mod runner;
pub mod search;
pub mod send;
pub mod sessions;
pub mod setup;
pub mod spool;
pub mod status;
pub mod transcript;
pub mod uninstall;
pub mod usage;

pub use filter::Filter;
pub(crate) use lookup::{Located, chosen_stores, locate, no_such_session};
pub use runner::{Options, Runner};
pub(crate) use runner::{Run, Terms};

pub use crate::apply::Control;
pub use crate::base::Clock;
pub use crate::config::{Locations, Paths};
pub use crate::gateway::Overrides;
