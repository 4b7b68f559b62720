//! Logs go to standard error. They never hold a message's text or a token.

use std::io::{self, Write};
use std::sync::OnceLock;

use tracing_subscriber::filter::{LevelFilter, ParseError, Targets};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::base::hints::as_typed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Format {
    Text,
    Json,
}

const OURS: &str = env!("CARGO_CRATE_NAME");

static FORMAT: OnceLock<Format> = OnceLock::new();

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// `verbosity` counts `-v`, which overrides `RUST_LOG`.
pub fn start(format: Format, verbosity: u8) {
    FORMAT.get_or_init(|| format);
    let asked = match verbosity {
        0 => levels_in(&std::env::var("RUST_LOG").unwrap_or_default()),
        1 => Ok(everywhere(LevelFilter::DEBUG)),
        _ => Ok(everywhere(LevelFilter::TRACE)),
    };
    let levels = asked.as_ref().map_or_else(|_| everywhere(LevelFilter::INFO), Targets::clone);
    // A span's end says how long it took. Its start shows what never ends.
    let shows_starts = levels.default_level() == Some(LevelFilter::TRACE)
        || levels.iter().any(|(target, level)| target.starts_with(OURS) && level == LevelFilter::TRACE);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| LogLines)
        .with_target(false)
        .with_span_events(if shows_starts { FmtSpan::NEW | FmtSpan::CLOSE } else { FmtSpan::CLOSE })
        .log_internal_errors(false);
    // Libraries may log what passes through them, so only our own events are let out, whatever `RUST_LOG` names.
    let only_ours = Targets::new().with_target(OURS, LevelFilter::TRACE);
    let filtered = tracing_subscriber::registry().with(only_ours).with(levels);
    match format {
        Format::Json => filtered.with(lines.json().flatten_event(true).with_span_list(false)).init(),
        Format::Text => filtered.with(lines).init(),
    }
    if let Err(error) = asked {
        tracing::warn!("RUST_LOG is ignored: {error}. Write a level such as debug, or sessionwarden=debug");
    }
}

/// Standard error. Each write is one whole line.
struct LogLines;

impl Write for LogLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(as_typed(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn everywhere(level: LevelFilter) -> Targets {
    Targets::new().with_default(level)
}

/// A value that was set for another program, such as `hyper=debug`, must not silence our errors.
fn levels_in(rust_log: &str) -> Result<Targets, ParseError> {
    let directives: Vec<_> = rust_log.split(',').map(str::trim).filter(|directive| !directive.is_empty()).collect();
    let levels: Targets = if directives.is_empty() { Targets::new() } else { directives.join(",").parse()? };
    let default = levels.default_level().unwrap_or(LevelFilter::INFO);
    Ok(levels.with_default(default))
}
