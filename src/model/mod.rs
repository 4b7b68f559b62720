//! The types that every layer shares.

pub mod event;
pub mod json;
