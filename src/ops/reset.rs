//! `reset`.
