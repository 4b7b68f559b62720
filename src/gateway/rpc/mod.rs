//! The gateway's WebSocket RPC. It blocks, as the jobs that use it run on a thread of their own.

mod backoff;
mod device;
mod handshake;
mod socket;

pub use backoff::Backoff;
pub use device::Device;
pub use handshake::{Connection, Hello, Rights};
pub use socket::{Answer, CALL_TIMEOUT, Refusal};
