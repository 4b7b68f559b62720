//! The library: a function for each command. Each returns what the command prints.

pub mod audit;
pub mod cleanup;
pub mod demo;
pub mod explain;
pub mod export;
pub mod history;
pub mod import;
mod last_seen;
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

pub use runner::{Options, Run, Runner, Terms};
