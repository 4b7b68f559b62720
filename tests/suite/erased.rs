//! What `erase` follows, takes and names.
