//! `reset`: resets one session now.

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::reset::{Request, reset};

/// Start a new conversation in a session now; the old transcript is kept
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden reset telegram:direct:42")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    key: String,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let reset = reset(&app.runner, &Request { key: args.key.clone() })?;
    if app.json {
        output::json(&reset)?;
    } else {
        output::line(format!("Reset {}. `sessionwarden transcript` still shows the earlier conversation.", reset.key));
    }
    Ok(Outcome::Done)
}
