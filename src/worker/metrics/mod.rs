//! Prometheus metrics, as a text file or over HTTP beside the health endpoints. All are off unless asked for.

mod collector;
mod exposition;
mod gateway_probe;
mod http;
mod session_counts;
mod spend;

use std::fs::Permissions;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use collector::Collector;
use tokio::sync::watch;

use super::health::Health;
use crate::base::text::printable;
use crate::base::{Context, Error, ErrorKind, Result};
use crate::config::{Document, WorkerConfig};
use crate::ops::{Options, Runner};

/// How often the daemon rewrites the text file.
const FILE_INTERVAL: Duration = Duration::from_secs(30);
/// A scrape that waits longer than this gets the figures from before. Prometheus gives up after 10 s.
const SCRAPE_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default)]
pub struct Destinations {
    pub listen: Option<SocketAddr>,
    pub file: Option<PathBuf>,
}

impl Destinations {
    /// The worker's config fills in what the command line left out.
    pub fn or_configured(self, config: &WorkerConfig) -> Self {
        Self { listen: self.listen.or(config.metrics_listen), file: self.file.or_else(|| config.metrics_file.clone()) }
    }
}

/// Writes the text file of `--run-once`, if one is asked for. `failure` is why the pass could not start.
pub fn write_after_pass(mut destinations: Destinations, options: &Options, failure: Option<&Error>) -> Result<()> {
    // Read apart from openclaw.json, which may be what is broken. The pass has reported any fault in it.
    let worker_file = Document::load(&options.paths.worker_config());
    if let Ok(config) = worker_file.and_then(|file| WorkerConfig::read(&file, &options.paths)) {
        destinations = destinations.or_configured(&config);
    }
    let Some(file) = destinations.file else { return Ok(()) };
    let is_refusing = failure.is_some_and(|error| error.kind != ErrorKind::TryLater);
    write_file(&file, &Collector::new(Runner::new(options.clone(), Arc::default())).collect(is_refusing))
}

/// The exporter runs as another user, and must never see half a file.
fn write_file(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().context(|| format!("cannot write the metrics to {}", path.display()))
}

/// Call this inside the daemon's runtime. It fails if the address cannot be had.
pub(super) async fn start(destinations: Destinations, runner: &Runner, health: &Arc<Health>) -> Result<()> {
    if destinations.listen.is_none() && destinations.file.is_none() {
        return Ok(());
    }
    let feed = Feed::start(Collector::new(runner.clone()), destinations.file, Arc::clone(health))?;
    if let Some(address) = destinations.listen {
        let listener = tokio::net::TcpListener::bind(address).await.map_err(|error| {
            Error::failed(format!("cannot listen on {address}: {error}; give the metrics another address"))
        })?;
        tracing::info!(address = %listener.local_addr()?, "serving /metrics, /healthz and /readyz");
        tokio::spawn(http::serve(listener, feed, Arc::clone(health)));
    }
    Ok(())
}

/// Collects on a thread of its own, so that a long job delays no scrape, and a slow disk no health check.
#[derive(Clone)]
struct Feed {
    requests: mpsc::SyncSender<()>,
    latest: watch::Receiver<Option<Arc<str>>>,
}

impl Feed {
    fn start(mut collector: Collector, file: Option<PathBuf>, health: Arc<Health>) -> Result<Self> {
        let (requests, requested) = mpsc::sync_channel(1);
        let (publish, latest) = watch::channel(None);
        let interval = if file.is_some() { FILE_INTERVAL } else { Duration::MAX };
        let own_sender = requests.clone();
        std::thread::Builder::new().name("metrics".into()).spawn(move || {
            // With no sender left, the wait below would return at once.
            let _own_sender = own_sender;
            let mut was_written = true;
            loop {
                let text = collector.collect(health.is_refusing());
                let written = file.as_ref().map_or(Ok(()), |file| write_file(file, &text));
                if was_written && let Err(error) = &written {
                    tracing::error!("{}", printable(&error.to_string()));
                }
                was_written = written.is_ok();
                publish.send_replace(Some(text.into()));
                let _ = requested.recv_timeout(interval);
            }
        })?;
        Ok(Self { requests, latest })
    }

    /// `None` while the first collection is still under way.
    async fn text(&mut self) -> Option<Arc<str>> {
        self.latest.mark_unchanged();
        // A full channel means that a collection has been asked for already.
        let _ = self.requests.try_send(());
        let _ = tokio::time::timeout(SCRAPE_PATIENCE, self.latest.changed()).await;
        self.latest.borrow().clone()
    }
}
