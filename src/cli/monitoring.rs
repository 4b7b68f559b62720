//! The flags for metrics and health, which the daemon and `--run-once` share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::output;
use crate::base::{Context, Result};
use crate::journal::Outcome;
use crate::model::Span;
use crate::model::units::parse_duration;
use crate::ops::Options;
use crate::worker::metrics::{self, Destinations};

#[derive(clap::Args)]
#[group(id = "monitoring")]
#[command(next_help_heading = "Monitoring")]
pub struct Args {
    /// Serve /metrics, /healthz and /readyz here, such as 127.0.0.1:9464. Overrides metrics.listen
    #[arg(long, value_name = "ADDRESS", conflicts_with = "run_once", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// Write the metrics to this file, for node_exporter's textfile collector. Overrides metrics.file
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,
    /// Fail /healthz and systemd's watchdog once a job has overrun its time budget by this much
    #[arg(long, value_name = "SPAN", default_value = "10m", conflicts_with = "run_once", value_parser = span)]
    pub stuck_after: Duration,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.trim().parse().map_err(|_| "must be an IP address and a port, such as 127.0.0.1:9464")
}

fn span(text: &str) -> Result<Duration, &'static str> {
    let span =
        parse_duration(text, None).filter(|span| *span > Span::ZERO).ok_or("must be a span such as 90s or 10m")?;
    Ok(span.to_duration())
}

impl Args {
    pub fn destinations(&self) -> Result<Destinations> {
        let file = self.metrics_file.as_ref().map(|file| std::path::absolute(file).at(file)).transpose()?;
        Ok(Destinations { listen: self.metrics_listen, file })
    }

    /// Writes the text file, if one is asked for, however the pass went: a failure is what it is there to show.
    pub fn after_pass(&self, options: &Options, result: Result<Outcome>) -> Result<Outcome> {
        if let Err(error) = metrics::write_after_pass(self.destinations()?, options, result.as_ref().err()) {
            output::error(&error);
            return result.map(|outcome| outcome.max(Outcome::Partial));
        }
        result
    }
}
