//! Nothing waits behind a busy agent.
