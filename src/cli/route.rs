//! `route`: where messages would go.

use std::io::Read;
use std::path::PathBuf;

use super::{App, output};
use crate::base::{Context, Error, Result};
use crate::journal::Outcome;
use crate::ops::route::route;

/// Print the agent and session for each message, a line of JSON each; write nothing
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  echo '{\"channel\":\"telegram\",\"peer\":{\"kind\":\"direct\",\"id\":42}}' | sessionwarden route"
)]
pub struct Args {
    /// Messages in the spool's format [default: standard input]
    file: Option<PathBuf>,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let source: Box<dyn Read> = match &args.file {
        Some(path) if path.as_os_str() != "-" => Box::new(std::fs::File::open(path).at(path).map_err(Error::usage)?),
        _ => Box::new(std::io::stdin()),
    };
    route(&app.runner, source, |answer| {
        output::json_text(&(serde_json::to_string(&answer)? + "\n"));
        Ok(())
    })
}
