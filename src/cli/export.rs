//! `export`: the sessions as `sessions.json` and JSONL files, or one person's as Markdown.

use std::path::PathBuf;

use super::{App, output};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::catalog::describe_unjudged;
use crate::journal::Outcome;
use crate::ops::export::{Exported, ExportedStore, Format, Readable, Request, Whose, export};

/// Write the sessions as sessions.json, and every transcript as JSONL
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden export ~/openclaw-export
  sessionwarden export ~/ann --person telegram:42 --format markdown")]
pub struct Args {
    /// A new or empty folder. It gets agents/<id>/sessions/, as a state directory has, or conversations.md
    dir: PathBuf,
    /// Only the sessions in which this person, under any linked id, is the only one to have written
    #[arg(long, value_name = "CHANNEL:ID", conflicts_with = "key")]
    person: Option<String>,
    /// Only this session, with or without agent:<id>:. It may be repeated
    #[arg(long)]
    key: Vec<String>,
    /// What to write. Markdown needs --person
    #[arg(long, value_enum, default_value = "jsonl", ignore_case = true)]
    format: Format,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let whose = match &args.person {
        Some(person) => Whose::Person(person, args.format),
        None if args.format == Format::Markdown => {
            return Err(Error::usage("--format markdown writes one person's copy; add --person CHANNEL:ID"));
        }
        None if args.key.is_empty() => Whose::Everyones,
        None => Whose::Keys(&args.key),
    };
    let exported = export(&app.runner, &Request { dir: &args.dir, whose })?;
    if app.json {
        output::json(&exported)?;
    } else if exported.is_empty() {
        output::line("Nothing was exported.");
    } else if let Some(Readable { file: Some(file), conversations, messages, .. }) = &exported.markdown {
        let (conversations, messages) = (count(*conversations, "conversation"), count(*messages, "message"));
        output::line(format!("Wrote {conversations} with {messages} to {file}"));
    } else {
        let header = ["AGENT", "SESSIONS", "EARLIER TRANSCRIPTS", "DELETED", "EVENTS", "INDEX"];
        output::table(header, exported.stores.iter().map(row));
    }
    warn_of_what_is_left_out(&exported);
    if args.person.is_some() && !app.json {
        if !exported.stores.is_empty() {
            output::line(
                "Its transcripts are whole, with prompts, paths and tool output. \
                 `--format markdown` writes a copy without those, for the person to read.",
            );
        }
        output::line(
            "It lacks what is kept outside the sessions, such as cron jobs, memory notes and Codex's or Claude's own \
             transcripts. `sessionwarden erase --person` with `--dry-run` names those places.",
        );
    }
    exported.errors.iter().for_each(|error| output::warn(format!("export: error: {error}")));
    Ok(exported.outcome)
}

fn warn_of_what_is_left_out(exported: &Exported) {
    for name in &exported.shared {
        output::warn(format!("export: left out {name}, as it is shared with others"));
    }
    if let Some(unjudged) = describe_unjudged(&exported.unjudged) {
        output::warn(format!("export: {unjudged}"));
    }
    if let Some(readable) = exported.markdown.as_ref().filter(|readable| readable.not_theirs > 0) {
        output::warn(format!(
            "export: left out {} in their chats, with any reply, as nothing shows that they were the sender",
            count(readable.not_theirs, "message")
        ));
    }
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
