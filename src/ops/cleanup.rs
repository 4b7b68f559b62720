//! `cleanup`.
