//! The fake gateway's sockets. Each call runs on a thread of its own, so that one that is held holds up no other.

use std::os::fd::AsFd;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Shared;

/// A port on loopback. Dropping it closes the port, or the worker would still count the gateway as running.
pub(super) struct Listening {
    pub port: u16,
    socket: std::net::TcpStream,
}

impl Drop for Listening {
    fn drop(&mut self) {
        // Closing is not enough: a process that another test is just starting has the socket too.
        self.socket.shutdown(std::net::Shutdown::Both).unwrap();
    }
}

pub(super) fn listen(shared: Arc<Shared>) -> Listening {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    let socket = listener.as_fd().try_clone_to_owned().unwrap().into();
    let accept = async move {
        while let Ok((stream, _)) = listener.accept().await {
            let shared = Arc::clone(&shared);
            tokio::spawn(async move {
                shared.state.lock().connections += 1;
                serve(stream, &shared).await;
                shared.state.lock().connections -= 1;
            });
        }
    };
    runtime.spawn(accept);
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Listening { port, socket }
}

async fn serve(stream: TcpStream, shared: &Arc<Shared>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut socket = tokio_tungstenite::accept_async(stream).await.ok()?;
    let challenge = json!({"type": "event", "event": "connect.challenge", "payload": {"nonce": "n", "ts": 1}});
    socket.send(challenge.to_string().into()).await.ok()?;
    let mut in_flight = JoinSet::new();
    loop {
        tokio::select! {
            message = socket.next() => {
                let call: Value = serde_json::from_str(message?.ok()?.to_text().ok()?).ok()?;
                shared.state.lock().calls.push(call.clone());
                let shared = Arc::clone(shared);
                in_flight.spawn_blocking(move || shared.respond(&call));
            }
            Some(answer) = in_flight.join_next() => {
                // A real gateway mixes events with its answers.
                let tick = json!({"type": "event", "event": "tick", "payload": {"ts": 1}});
                socket.send(tick.to_string().into()).await.ok()?;
                socket.send(answer.ok()??.to_string().into()).await.ok()?;
            }
        }
    }
}
