//! One test binary, so that it links once. Most tests run the real binary on real files with an injected clock.

mod legacy_files;
mod sandbox;

mod beside_gateway;
mod config;
mod daemon;
mod examples;
mod export;
mod fake_gateway;
mod faults;
mod formats;
mod generate;
mod import;
mod import_awkward;
mod import_crashes;
mod import_fuzz;
mod layers;
mod live;
mod monitoring;
mod output;
mod ownership;
mod plugin_files;
mod privacy;
mod properties;
mod reclaim;
mod resets;
mod retention;
mod spool;
mod undo;
mod vectors;
