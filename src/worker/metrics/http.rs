//! Three read-only endpoints, one request for each connection.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::Feed;
use crate::worker::health::Health;

const MAX_REQUEST_BYTES: usize = 8192;
const MAX_CONNECTIONS: usize = 64;
/// From accepting a connection to closing it.
const CONNECTION_TIME: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, feed: Feed, health: Arc<Health>) {
    let mut open: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely; trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        // The oldest gives way, so that idle connections cannot shut out a liveness probe.
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let connection = serve_connection(stream, feed.clone(), Arc::clone(&health));
        open.push_back(tokio::spawn(tokio::time::timeout(CONNECTION_TIME, connection)));
    }
}

async fn serve_connection(stream: TcpStream, feed: Feed, health: Arc<Health>) -> hyper::Result<()> {
    let service = service_fn(|request: Request<Incoming>| {
        let (feed, health) = (feed.clone(), Arc::clone(&health));
        async move {
            let response = match *request.method() {
                Method::GET | Method::HEAD => answer(request.uri().path(), feed, &health).await,
                _ => response(StatusCode::METHOD_NOT_ALLOWED, "use GET\n"),
            };
            Ok::<_, Infallible>(response)
        }
    });
    // A probe such as `nc` closes its side once it has sent the request.
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    server.serve_connection(TokioIo::new(stream), service).await
}

/// Anyone who reaches the port can read these, so they quote no error: one may name a session.
async fn answer(path: &str, mut feed: Feed, health: &Health) -> Response<String> {
    let unavailable = |reason: &str| response(StatusCode::SERVICE_UNAVAILABLE, &format!("{reason}\n"));
    match (path, health.stuck()) {
        ("/metrics", _) => match feed.text().await {
            Some(text) => response(StatusCode::OK, &text),
            None => unavailable("the first count is still under way"),
        },
        ("/healthz" | "/readyz", Some(stuck)) => unavailable(&stuck),
        ("/readyz", _) if health.is_refusing() => unavailable("jobs cannot start; the log says why"),
        ("/healthz" | "/readyz", _) => response(StatusCode::OK, "ok\n"),
        _ => response(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n"),
    }
}

fn response(status: StatusCode, text: &str) -> Response<String> {
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}
