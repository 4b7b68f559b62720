//! The types that every layer shares.

pub mod call;
pub mod entry;
pub mod envelope;
pub mod erased;
pub mod event;
pub mod ids;
mod instants;
pub mod json;
pub mod key;
pub mod markup;
mod names;
pub mod shell;
pub mod spend;
pub mod time;
pub mod units;
pub mod utterance;
mod words;

pub use entry::Entry;
pub use instants::{Span, Timestamp};
pub use names::{AgentId, ConversationId, SessionId, SessionKey};
pub use words::Worded;
