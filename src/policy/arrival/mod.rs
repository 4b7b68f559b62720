//! What a message does when it arrives: [`decide`] says what, and a [`Draft`] works out the session that results.

mod adapters;
mod decision;
mod draft;
mod naming;
pub mod notices;
mod times;

pub use decision::{Arrival, Decision, Delivery, Recipient, Renewal, decide};
pub use draft::{Addition, Conversation, Draft, Effect, Logged, Stored};
