//! `export`: the sessions as `sessions.json` and JSONL files.

use std::path::PathBuf;

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::export::{ExportedStore, Request, export};

/// Write the sessions as sessions.json, and every transcript as JSONL
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden export ~/openclaw-export")]
pub struct Args {
    /// A new or empty folder. It gets agents/<id>/sessions/, as a state directory has
    dir: PathBuf,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let exported = export(&app.runner, &Request { dir: &args.dir })?;
    if app.json {
        output::json(&exported)?;
    } else if exported.stores.is_empty() {
        output::line("Nothing was exported.");
    } else {
        let header = ["AGENT", "SESSIONS", "EARLIER TRANSCRIPTS", "DELETED", "EVENTS", "INDEX"];
        output::table(header, exported.stores.iter().map(row));
    }
    exported.errors.iter().for_each(|error| output::warn(format!("export: error: {error}")));
    Ok(exported.outcome)
}

fn row(store: &ExportedStore) -> [String; 6] {
    [
        store.agent_id.to_string(),
        store.sessions.to_string(),
        store.earlier_transcripts.to_string(),
        store.deleted_transcripts.to_string(),
        store.events.to_string(),
        store.index.clone(),
    ]
}
