//! Looks after the sessions of an OpenClaw chat gateway. The command line is the product;
//! this library exists for its tests and promises no stable interface.
//!
//! A module imports only from those above it in this order: `policy`, `base`, `config`, `journal`, `store`,
//! `legacy`, `owner`, `rpc`, `spool`, `apply`, `jobs`, `ops`, `worker`, `cli`.

pub mod apply;
pub mod base;
pub mod catalog;
pub mod cli;
pub mod config;
pub mod gateway;
pub mod jobs;
pub mod journal;
pub mod legacy;
pub mod model;
pub mod ops;
pub mod policy;
pub mod spool;
pub mod store;
pub mod worker;
