//! `export`: the sessions as `sessions.json` and JSONL files.

use std::path::PathBuf;

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::export::{ExportedStore, Request, Whose, export};

/// Write the sessions as sessions.json, and every transcript as JSONL
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  sessionwarden export ~/openclaw-export\n  sessionwarden export ~/ann --person telegram:42"
)]
pub struct Args {
    /// A new or empty folder. It gets agents/<id>/sessions/, as a state directory has
    dir: PathBuf,
    /// Only the sessions in which this person, under any linked id, is the only one to have written
    #[arg(long, value_name = "CHANNEL:ID", conflicts_with = "key")]
    person: Option<String>,
    /// Only this session, with or without agent:<id>:. It may be repeated
    #[arg(long)]
    key: Vec<String>,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let whose = match &args.person {
        Some(person) => Whose::Person(person),
        None if args.key.is_empty() => Whose::Everyones,
        None => Whose::Keys(&args.key),
    };
    let exported = export(&app.runner, &Request { dir: &args.dir, whose })?;
    if app.json {
        output::json(&exported)?;
    } else if exported.stores.is_empty() {
        output::line("Nothing was exported.");
    } else {
        let header = ["AGENT", "SESSIONS", "EARLIER TRANSCRIPTS", "DELETED", "EVENTS", "INDEX"];
        output::table(header, exported.stores.iter().map(row));
    }
    for name in &exported.shared {
        output::warn(format!("export: left out {name}, as it is shared with others"));
    }
    if args.person.is_some() && !app.json {
        output::line(
            "It lacks what is kept outside the sessions, such as cron jobs, memory notes and Codex's or Claude's own \
             transcripts. `sessionwarden erase --person` with `--dry-run` names those places.",
        );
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
