//! Logs go to standard error. They never hold a message's text or a token.

use std::sync::OnceLock;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::policy::worded_enum;

worded_enum! {
    pub enum Format {
        Text = "text",
        Json = "json",
    }
}

static FORMAT: OnceLock<Format> = OnceLock::new();

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

pub fn start(format: Format) {
    FORMAT.get_or_init(|| format);
    // Libraries may log what passes through them, so only our own events are let out.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO));
    let format =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    if is_json() {
        ours.with(format.json().flatten_event(true)).init();
    } else {
        ours.with(format).init();
    }
}
