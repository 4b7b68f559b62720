//! One test binary, so that it links once. Most tests run the real binary on real files with an injected clock.

mod sandbox;

mod beside_gateway;
mod config;
mod daemon;
mod examples;
mod faults;
mod generate;
mod monitoring;
mod output;
mod ownership;
mod privacy;
mod properties;
mod reclaim;
mod resets;
mod retention;
mod spool;
mod undo;
mod vectors;
