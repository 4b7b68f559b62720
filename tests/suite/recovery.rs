//! Recovery after a crash, with another writer in between.
