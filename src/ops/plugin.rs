//! `plugin`.
