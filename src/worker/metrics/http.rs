//! Three read-only endpoints, one request for each connection.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::Feed;
use crate::worker::health::Health;

const MAX_REQUEST_BYTES: usize = 8192;
const MAX_CONNECTIONS: usize = 64;
/// From accepting a connection to closing it.
const CONNECTION_TIME: Duration = Duration::from_secs(10);

const OK: &str = "200 OK";
const UNAVAILABLE: &str = "503 Service Unavailable";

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
        let exchange = exchange(stream, feed.clone(), Arc::clone(&health));
        open.push_back(tokio::spawn(tokio::time::timeout(CONNECTION_TIME, exchange)));
    }
}

async fn exchange(mut stream: TcpStream, mut feed: Feed, health: Arc<Health>) -> std::io::Result<()> {
    let request = read_request(&mut stream).await?;
    let (status, body) = match request.as_ref().map(|(method, path)| (method.as_str(), path.as_str())) {
        None => ("400 Bad Request", format!("send an HTTP/1 request of at most {MAX_REQUEST_BYTES} bytes\n")),
        Some(("GET" | "HEAD", path)) => answer(path, &mut feed, &health).await,
        Some(_) => ("405 Method Not Allowed", "use GET\n".to_owned()),
    };
    let (length, is_head) = (body.len(), request.is_some_and(|(method, _)| method == "HEAD"));
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {length}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        if is_head { "" } else { &body }
    );
    stream.write_all(response.as_bytes()).await?;
    stream.shutdown().await
}

/// The method, and the path without its query. `None` if the request is malformed or too long.
async fn read_request(stream: &mut TcpStream) -> std::io::Result<Option<(String, String)>> {
    let (mut buffer, mut filled) = (vec![0; MAX_REQUEST_BYTES], 0);
    loop {
        let read = stream.read(&mut buffer[filled..]).await?;
        filled += read;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..filled]) {
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.map(str::to_owned).zip(path.map(str::to_owned)));
            }
            Ok(httparse::Status::Partial) if read > 0 && filled < MAX_REQUEST_BYTES => {}
            _ => return Ok(None),
        }
    }
}

/// Anyone who reaches the port can read these, so they quote no error: one may name a session.
async fn answer(path: &str, feed: &mut Feed, health: &Health) -> (&'static str, String) {
    match (path, health.stuck()) {
        ("/metrics", _) => match feed.text().await {
            Some(text) => (OK, text.to_string()),
            None => (UNAVAILABLE, "the first count is still under way\n".into()),
        },
        ("/healthz" | "/readyz", Some(stuck)) => (UNAVAILABLE, stuck + "\n"),
        ("/readyz", _) if health.is_refusing() => (UNAVAILABLE, "jobs cannot start; the log says why\n".into()),
        ("/healthz" | "/readyz", _) => (OK, "ok\n".into()),
        _ => ("404 Not Found", "try /metrics, /healthz or /readyz\n".into()),
    }
}
