//! The grace before a rule's erasure, and ages that could mean two things.
