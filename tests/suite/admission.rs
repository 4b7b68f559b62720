//! Who the spool lets in, and where it sends them.
