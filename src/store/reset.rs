//! The rows that a reset clears.
