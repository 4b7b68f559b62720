//! `chat`: the plugin's way in for `/warden` and `/resume`.

use super::{App, output};
use crate::base::{Error, Result};
use crate::journal::Outcome;
use crate::ops::chat::chat;

/// Answer a chat command, with JSON on standard input and output. Only the plugin calls this
#[derive(clap::Args)]
#[command(hide = true, after_help = "Example:\n  sessionwarden chat < request.json")]
pub struct Args {}

pub fn run(app: &App) -> Result<Outcome> {
    let request = serde_json::from_reader(std::io::stdin().lock()).map_err(|error| {
        Error::usage(format!("standard input holds no chat command of this version's plugin: {error}"))
    })?;
    // It quotes people, and has spelt its own hints already.
    output::json_as_it_is(&chat(&app.runner, &request)?)?;
    Ok(Outcome::Done)
}
