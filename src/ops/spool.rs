//! `spool`.
