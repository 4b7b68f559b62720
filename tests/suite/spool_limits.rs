//! The spool under producers and input that push its limits.
