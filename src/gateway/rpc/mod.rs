//! The gateway's WebSocket RPC: a struct for each request and answer, and many calls in flight on one connection.

pub mod admin_calls;
mod backoff;
pub mod calls;
mod device;
mod dialect;
mod frame;
mod handshake;
pub mod plugin_calls;
mod socket;

pub(super) use backoff::Backoff;
pub(super) use device::Device;
pub use dialect::Dialect;
pub use frame::{Answer, Refusal};
pub(super) use handshake::Connection;
pub use handshake::{Hello, Rights};
pub use socket::CALL_TIMEOUT;
