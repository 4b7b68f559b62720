//! One WebSocket, with any number of calls in flight.
//!
//! A task sends the requests, hands each answer to its caller, and drains the events. Commands have no runtime, so the
//! task brings its own, on a thread that ends with the socket. A caller blocks on its own answer only.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use futures_util::{SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::http::Uri;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::calls::Call;
use super::frame::{Answer, Frame};
use crate::base::{Error, Result};

/// A starting gateway accepts the socket seconds before it answers.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The gateway itself waits 15 s for a run to stop before it gives up on a reset or a delete.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(100);

type WebSocket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// What a device signs to log in.
#[derive(Deserialize)]
pub(super) struct Challenge {
    pub nonce: String,
    pub ts: u64,
}

enum Outgoing {
    Request { id: String, text: String, reply: SyncSender<Frame> },
    Close,
}

struct InFlight {
    answer: Receiver<Frame>,
    sent_at: Instant,
    /// Ends with the call, so that the log has one line for it, however often it was polled.
    _span: tracing::Span,
}

pub(super) struct Socket {
    outgoing: UnboundedSender<Outgoing>,
    requests_sent: AtomicU64,
    /// By method and topic.
    polled: Mutex<HashMap<(&'static str, String), InFlight>>,
    /// Why it takes no more calls.
    loss: Arc<OnceLock<Error>>,
    thread: Option<JoinHandle<()>>,
}

fn lost(cause: impl Display) -> Error {
    Error::try_later(format!("lost the connection to the gateway: {cause}"))
}

impl Socket {
    pub fn open(url: &Uri) -> Result<(Self, Challenge)> {
        let (outgoing, to_send) = unbounded_channel();
        let (opened, challenge) = sync_channel(1);
        let loss = Arc::new(OnceLock::new());
        let (url, its_loss) = (url.clone(), Arc::clone(&loss));
        let task = async move {
            match connect(&url).await {
                Ok((socket, challenge)) => {
                    let _ = opened.send(Ok(challenge));
                    serve(socket, to_send, &its_loss).await;
                }
                Err(cause) => {
                    let _ = opened.send(Err(Error::try_later(format!("cannot reach the gateway at {url}: {cause}"))));
                }
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("rpc".into()).spawn(move || runtime.block_on(task))?;
        let socket =
            Self { outgoing, requests_sent: AtomicU64::new(0), polled: Mutex::default(), loss, thread: Some(thread) };
        Ok((socket, challenge.recv().map_err(lost)??))
    }

    pub fn is_open(&self) -> bool {
        self.loss.get().is_none()
    }

    /// The first answer. A second one, such as the reply of a turn, is dropped.
    pub fn call<C: Call>(&self, params: &C) -> Result<Answer<C::Answer>> {
        // The parameters hold tokens and users' text, so they stay out of the log.
        let _span = tracing::debug_span!("rpc", method = %C::METHOD).entered();
        let frame = self.send(params)?.recv_timeout(CALL_TIMEOUT);
        frame.map_err(|failure| self.lose(C::METHOD, failure))?.into_answer(C::METHOD)
    }

    /// Like `call`, but it never waits: `None` until the answer has come. The call is sent once, and stays in flight under
    /// `topic` until a later `poll` takes its answer.
    pub fn poll<C: Call>(&self, topic: &str, params: &C) -> Result<Option<Answer<C::Answer>>> {
        let mut polled = self.polled.lock();
        let call = match polled.entry((C::METHOD, topic.to_owned())) {
            Entry::Occupied(call) => call,
            Entry::Vacant(call) => {
                let _span = tracing::debug_span!("rpc", method = %C::METHOD);
                call.insert_entry(InFlight { answer: self.send(params)?, sent_at: Instant::now(), _span })
            }
        };
        match call.get().answer.recv_timeout(Duration::ZERO) {
            Ok(frame) => {
                call.remove();
                frame.into_answer(C::METHOD).map(Some)
            }
            Err(RecvTimeoutError::Timeout) if call.get().sent_at.elapsed() < CALL_TIMEOUT => Ok(None),
            Err(failure) => Err(self.lose(C::METHOD, failure)),
        }
    }

    fn send<C: Call>(&self, params: &C) -> Result<Receiver<Frame>> {
        if let Some(loss) = self.loss.get() {
            return Err(loss.clone());
        }
        let id = (self.requests_sent.fetch_add(1, Ordering::Relaxed) + 1).to_string();
        let params = serde_json::to_value(params)?;
        let text = json!({"type": "req", "id": id, "method": C::METHOD, "params": params}).to_string();
        let (reply, answer) = sync_channel(1);
        // If the task has ended, this drops `reply`, which ends the wait.
        let _ = self.outgoing.send(Outgoing::Request { id, text, reply });
        Ok(answer)
    }

    /// A call that gets no answer ends the socket for all.
    fn lose(&self, method: &str, failure: RecvTimeoutError) -> Error {
        let loss = match failure {
            RecvTimeoutError::Timeout => lost(format!("no answer to {method} in {} s", CALL_TIMEOUT.as_secs())),
            RecvTimeoutError::Disconnected => lost("it was closed"),
        };
        self.loss.get_or_init(|| loss).clone()
    }
}

impl Drop for Socket {
    /// Waits for the close to be sent, which keeps an abnormal closure out of the gateway's log.
    fn drop(&mut self) {
        let _ = self.outgoing.send(Outgoing::Close);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// It follows no redirect, so credentials go to `url` alone.
async fn connect(url: &Uri) -> Result<(WebSocket, Challenge)> {
    let connect = async {
        // A call that follows a check must leave at once.
        let disable_nagle = true;
        let connected = tokio_tungstenite::connect_async_with_config(url, None, disable_nagle).await;
        let (mut socket, _) = connected.map_err(Error::failed)?;
        loop {
            let frame = next_frame(&mut socket).await?;
            if frame.event == "connect.challenge" {
                return Ok::<_, Error>((socket, frame.into_event()?));
            }
        }
    };
    let silent = |_| Error::failed(format!("nothing there sent a challenge in {} s", CONNECT_TIMEOUT.as_secs()));
    timeout(CONNECT_TIMEOUT, connect).await.map_err(silent)?
}

/// Runs until the socket is closed or lost. The loss is set before the callers that wait are let go.
async fn serve(socket: WebSocket, mut to_send: UnboundedReceiver<Outgoing>, loss: &OnceLock<Error>) {
    let (mut sink, mut stream) = socket.split();
    let waiting = Mutex::new(HashMap::new());
    let send = async {
        while let Some(Outgoing::Request { id, text, reply }) = to_send.recv().await {
            waiting.lock().insert(id, reply);
            let sent = timeout(CALL_TIMEOUT, sink.send(Message::text(text))).await;
            sent.map_err(Error::failed)?.map_err(Error::failed)?;
        }
        let _ = timeout(CLOSE_TIMEOUT, sink.close()).await;
        Ok::<_, Error>(())
    };
    let ended = tokio::select! {
        ended = send => ended,
        ended = receive(&mut stream, &waiting) => ended,
    };
    if let Err(cause) = ended {
        loss.get_or_init(|| lost(cause));
    }
}

async fn receive(
    stream: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
    waiting: &Mutex<HashMap<String, SyncSender<Frame>>>,
) -> Result<()> {
    loop {
        let frame = next_frame(stream).await?;
        if let Some(reply) = waiting.lock().remove(&frame.id) {
            let _ = reply.send(frame);
        }
    }
}

async fn next_frame(stream: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin)) -> Result<Frame> {
    while let Some(message) = stream.next().await {
        match message.map_err(Error::failed)? {
            Message::Text(text) => {
                return Frame::parse(&text).map_err(|error| {
                    Error::failed(format!("it sent a frame that cannot be read ({:?})", error.classify()))
                });
            }
            Message::Close(Some(close)) => return Err(Error::failed(close.reason.escape_debug())),
            _ => {}
        }
    }
    Err(Error::failed("it was closed"))
}
