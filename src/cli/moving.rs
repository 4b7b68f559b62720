//! `move`: gives a session and its conversations another key.

use super::{App, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::Outcome;
use crate::ops::moving::{Request, move_session};

/// Give a session and its history another key, in the same agent or another
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden move telegram:direct:42 direct:ada")]
pub struct Args {
    /// The present key, with or without agent:<id>:
    old: String,
    /// The new key. If it has a session, the old conversations become that session's history
    new: String,
    /// Go ahead although that joins different people's conversations
    #[arg(long)]
    join: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let request = Request { from: args.old.clone(), to: args.new.clone(), join: args.join, dry_run: args.dry_run };
    let moved = move_session(&app.runner, &request)?;
    if app.json {
        output::json(&moved)?;
    } else {
        let transcripts = count(moved.transcripts, "transcript");
        let done = match (moved.was_interrupted, moved.dry_run) {
            (false, false) => format!("Moved {transcripts}"),
            (false, true) => format!("Would move {transcripts}"),
            (true, false) => "Finished the interrupted move".to_owned(),
            (true, true) => "Would finish the interrupted move".to_owned(),
        };
        let result =
            if moved.resumed { "The session goes on there" } else { "The conversations are that key's history" };
        output::line(format!("{done} from {} to {}. {result}.", moved.from, moved.key));
    }
    Ok(Outcome::Done)
}
