//! One test binary, so that it links once. Most tests run the real binary on real files with an injected clock.

mod sandbox;

mod generate;
mod monitoring;
mod vectors;
