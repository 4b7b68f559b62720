//! The limits that destroy text.
