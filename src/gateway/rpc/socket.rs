//! Requests, their answers and events, as JSON frames on one WebSocket.

use std::fmt::{self, Display};
use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use tungstenite::http::Uri;
use tungstenite::{Message, WebSocket};

use crate::base::{Error, Result};

/// A starting gateway accepts the socket seconds before it answers.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The gateway itself waits 15 s for a run to stop before it gives up on a reset or a delete.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(60);

/// The gateway's "no". An `Err` around an `Answer` means that nobody knows what became of the request.
pub type Answer = std::result::Result<Value, Refusal>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: String,
    pub message: String,
    pub details: Value,
}

impl Refusal {
    /// A guard failed: the session is no longer the one that the caller saw.
    pub fn is_session_changed(&self) -> bool {
        self.details["reason"] == "session-changed"
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message.escape_debug(), self.code.escape_debug())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    id: String,
    event: String,
    ok: bool,
    payload: Value,
    error: Option<Refusal>,
}

pub(super) struct Socket {
    socket: WebSocket<TcpStream>,
    requests_sent: u64,
}

fn lost(cause: impl Display) -> Error {
    Error::try_later(format!("lost the connection to the gateway: {cause}"))
}

impl Socket {
    /// Connects, and returns the payload of the gateway's challenge.
    pub fn open(url: &Uri) -> Result<(Self, Value)> {
        let unreachable = |cause: &dyn Display| Error::try_later(format!("cannot reach the gateway at {url}: {cause}"));
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let addresses = (host, url.port_u16().unwrap_or(80)).to_socket_addrs().map_err(|error| unreachable(&error))?;
        let mut stream = Err(std::io::ErrorKind::AddrNotAvailable.into());
        for address in addresses {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let stream = stream.map_err(|error| unreachable(&error))?;
        // A call that follows a check must leave at once.
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        stream.set_write_timeout(Some(CALL_TIMEOUT))?;
        // Unlike `tungstenite::connect`, this follows no redirect, so credentials go to `url` alone.
        let (socket, _) = tungstenite::client(url, stream).map_err(|error| unreachable(&error))?;

        let mut socket = Self { socket, requests_sent: 0 };
        let deadline = Instant::now() + CONNECT_TIMEOUT;
        while let Some(frame) = socket.read(deadline)? {
            if frame.event == "connect.challenge" {
                return Ok((socket, frame.payload));
            }
        }
        Err(unreachable(&"what listens there sent no challenge"))
    }

    /// The first answer. Events, and the second answers of earlier calls, are dropped.
    pub fn call(&mut self, method: &str, params: Value) -> Result<Answer> {
        self.requests_sent += 1;
        let id = self.requests_sent.to_string();
        let request = json!({"type": "req", "id": id, "method": method, "params": params});
        self.socket.send(Message::text(request.to_string())).map_err(lost)?;
        let deadline = Instant::now() + CALL_TIMEOUT;
        while let Some(frame) = self.read(deadline)? {
            if frame.id == id {
                // A run that failed can give its cause in the payload alone.
                let summary = || frame.payload["summary"].as_str().unwrap_or("no reason given").to_owned();
                let refusal = frame.error.unwrap_or_else(|| Refusal { message: summary(), ..Refusal::default() });
                return Ok(if frame.ok { Ok(frame.payload) } else { Err(refusal) });
            }
        }
        Err(lost(format!("no answer to {method} in {} s", CALL_TIMEOUT.as_secs())))
    }

    fn read(&mut self, deadline: Instant) -> Result<Option<Frame>> {
        while let Some(left) = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            self.socket.get_ref().set_read_timeout(Some(left)).map_err(lost)?;
            match self.socket.read() {
                Ok(Message::Text(text)) => return parse(&text).map(Some),
                Ok(Message::Close(Some(close))) => return Err(lost(close.reason.escape_debug())),
                Ok(_) => {}
                Err(tungstenite::Error::Io(error)) if matches!(error.kind(), WouldBlock | TimedOut | Interrupted) => {}
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(None)
    }
}

/// JavaScript can cut a label or a reply inside a surrogate pair, which `Value` refuses. Nothing that is
/// read here depends on such text, so in a frame that fails, every surrogate becomes U+FFFD.
fn parse(text: &str) -> Result<Frame> {
    serde_json::from_str(text)
        .or_else(|_| {
            let mut mended = text.to_owned();
            for (at, _) in text.match_indices("\\ud") {
                if text.get(at + 3..at + 6).is_some_and(|rest| rest.is_ascii() && rest >= "800") {
                    mended.replace_range(at + 2..at + 6, "fffd");
                }
            }
            serde_json::from_str(&mended)
        })
        .map_err(|error| lost(format!("it sent a frame that cannot be read ({:?})", error.classify())))
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Only a courtesy: it keeps an abnormal closure out of the gateway's log.
        let _ = self.socket.close(None);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_a_surrogate_pair_does_not_cost_the_answer() {
        let frame = super::parse(r#"{"id":"7","ok":true,"payload":{"label":"cut \ud83d","key":"k"}}"#).unwrap();
        assert_eq!(frame.payload, serde_json::json!({"label": "cut \u{fffd}", "key": "k"}));
    }
}
