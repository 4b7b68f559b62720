//! Tells values apart in memory. Another build may give other numbers, so none is ever stored.

use std::hash::{BuildHasher, Hash};

pub fn fingerprint(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
