//! Looks after the sessions of an OpenClaw chat gateway. The command line is the product. [`ops`] has a function for
//! each of its commands, and promises no stable interface.
//!
//! `docs/reference/code-map.md` has the modules, in the order in which they may import each other.

mod apply;
mod base;
mod catalog;
mod cli;
mod config;
mod gateway;
mod jobs;
mod journal;
mod legacy;
pub mod model;
pub mod ops;
mod policy;
mod spool;
mod store;
mod worker;

pub use base::{Error, ErrorKind, Result};
pub use cli::{command, main};
pub use worker::{JobResult, run_once};

/// For the project's own tests and benchmark.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub mod apply {
        pub use crate::apply::*;
    }
    pub mod base {
        pub use crate::base::*;
    }
    pub mod catalog {
        pub use crate::catalog::*;
    }
    pub mod config {
        pub use crate::config::*;
    }
    pub mod gateway {
        pub use crate::gateway::*;
    }
    pub mod jobs {
        pub use crate::jobs::*;
    }
    pub mod journal {
        pub use crate::journal::*;
    }
    pub mod legacy {
        pub use crate::legacy::*;
    }
    pub mod policy {
        pub use crate::policy::*;
    }
    pub mod spool {
        pub use crate::spool::*;
    }
    pub mod store {
        pub use crate::store::*;
    }

    /// Runs `work` as a command that changes something would be run.
    pub fn change<T>(
        runner: &crate::ops::Runner,
        locks: &[config::jobs::JobName],
        work: impl FnOnce(jobs::Pass) -> crate::Result<T>,
    ) -> crate::Result<T> {
        runner.change("test", locks, work)
    }
}
