//! What a message does to its session when it arrives.
