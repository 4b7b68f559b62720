//! Every command sees the same conversations.
