//! The library: a function for each command. Each returns what the command prints.

pub mod audit;
pub mod cleanup;
pub mod demo;
pub mod explain;
pub mod export;
pub mod history;
pub mod import;
mod last_seen;
mod lookup;
pub mod plugin;
pub mod reset;
pub mod restore;
pub mod route;
mod runner;
pub mod send;
pub mod sessions;
pub mod spool;
pub mod status;
pub mod transcript;

pub use lookup::{Located, chosen_stores, locate, no_such_session};
pub use runner::{Options, Run, Runner, Terms};
