//! The types that every layer shares.

pub mod call;
mod cause;
pub mod entry;
pub mod envelope;
pub mod erased;
pub mod event;
mod fingerprint;
pub mod ids;
mod instants;
pub mod json;
pub mod json_fields;
pub mod key;
pub mod markup;
mod names;
pub mod shell;
pub mod spend;
pub mod time;
pub mod units;
pub mod utterance;
mod words;

pub use cause::CauseWord;
pub use entry::Entry;
pub use fingerprint::fingerprint;
pub use instants::{Span, Timestamp};
pub use names::{AgentId, ConversationId, SessionId, SessionKey};
pub use words::Worded;
