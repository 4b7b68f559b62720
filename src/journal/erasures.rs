//! Stores whose destroyed text may still be in the file.
