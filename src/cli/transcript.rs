//! `transcript`: prints a key's conversations, the earlier and the archived ones too.

use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::json;
use serde_json::value::RawValue;

use super::{App, output};
use crate::apply::Env;
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::journal::Outcome;
use crate::legacy;
use crate::ops::{Located, locate, no_such_session};
use crate::policy::entry::text_of;
use crate::policy::time::{self, Zone};
use crate::policy::{Entry, Facts};
use crate::store::{Archive, Reader, archive_files, read_archive_file};

/// Print a session's conversations, oldest first: archived, earlier and current
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden transcript telegram:direct:42 | less")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    key: String,
}

enum Source {
    Archive(Archive),
    Window,
    File(PathBuf),
}

struct Conversation {
    session_id: String,
    state: &'static str,
    source: Source,
}

fn conversations(env: Env, store: &StorePaths, reader: Option<&Reader>, key: &str) -> Result<Vec<Conversation>> {
    let indexed = if env.catalog(store).index_counts() { legacy::read_sessions(store)? } else { Vec::new() };
    let in_index = indexed.into_iter().find(|(session, _)| session.key == key).map(|(_, entry)| entry);
    let in_database = reader.map(|reader| reader.entry(key)).transpose()?.flatten();
    let history = env.journal.history(Some(&store.agent), Some(key), None)?;
    // Archive files carry no key, so they are found by the ids that the key is known to have had.
    let earlier_entries = history.iter().filter_map(|(_, record)| Some(&record.undo.as_ref()?.entry));
    let all_facts = earlier_entries.chain(&in_index).chain(&in_database).map(Facts::of);
    let mut ids: HashSet<String> =
        all_facts.flat_map(|facts| facts.other_windows.into_iter().chain([facts.session_id])).collect();
    ids.extend(history.iter().filter_map(|(_, record)| record.session_id.clone()));

    let current = in_database.and_then(|entry| entry.text("sessionId"));
    let mut windows: Vec<_> = reader
        .map(|reader| reader.windows(key))
        .transpose()?
        .into_iter()
        .flatten()
        .map(|window| window.session_id)
        .collect();
    windows.retain(|id| Some(id) != current.as_ref());
    let mut archives = reader.map_or_else(|| archive_files(store), Reader::archives)?;
    archives.retain(|archive| {
        let id = archive.session_id.split("-topic-").next().unwrap_or_default();
        (archive.key.as_deref() == Some(key) || ids.contains(id))
            && !windows.iter().chain(&current).any(|window| window == id)
    });
    archives.sort_by_key(|archive| archive.created_at);
    let archived = |archive: Archive| Conversation {
        session_id: archive.session_id.clone(),
        state: "archive",
        source: Source::Archive(archive),
    };
    let stored = |state| move |session_id| Conversation { session_id, state, source: Source::Window };
    let loose = in_index.and_then(|entry| {
        Some(Conversation {
            session_id: entry.text("sessionId")?,
            state: "current",
            source: Source::File(legacy::transcript_path(store, &entry)?),
        })
    });
    Ok(archives
        .into_iter()
        .map(archived)
        .chain(windows.into_iter().map(stored("earlier")))
        .chain(current.map(stored("current")))
        .chain(loose)
        .collect())
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    app.runner.read("transcript", |pass| {
        let (env, Located { store, key }) = (pass.env, locate(pass, &args.key)?);
        let found = conversations(env, &store, env.catalog(&store).database()?.as_ref(), &key)?;
        if found.is_empty() {
            return Err(no_such_session(&key));
        }
        let mut outcome = Outcome::Done;
        if app.json {
            output::json_text(&format!("{{\"key\":{},\"conversations\":[", json!(key)));
        }
        for (position, conversation) in found.iter().enumerate() {
            let (id, state) = (&conversation.session_id, conversation.state);
            // A pager can hold the output for hours. The events go through a file, so that no snapshot is open meanwhile.
            let mut spill = std::io::BufWriter::new(tempfile::spooled_tempfile(4 << 20));
            let copied = copy_events(env, &store, conversation, &mut spill);
            let mut events = spill.into_inner().map_err(|failure| Error::from(failure.into_error()))?;
            std::io::Seek::rewind(&mut events)?;
            let events = std::io::BufRead::lines(std::io::BufReader::new(events)).take_while(|_| !output::is_closed());
            if app.json {
                let comma = if position > 0 { "," } else { "" };
                output::json_text(&format!(
                    "{comma}\n{{\"sessionId\":{},\"state\":\"{state}\",\"events\":[",
                    json!(id)
                ));
                for (position, event) in events.enumerate() {
                    output::json_text(&format!("{}\n{}", if position > 0 { "," } else { "" }, event?));
                }
                output::json_text("]}");
            } else {
                output::line(format!("== {key}: {state} ({id})"));
                for event in events {
                    print_event(&event?, &env.site.settings.zone);
                }
            }
            if let Err(error) = copied {
                output::warn(error);
                outcome = Outcome::Partial;
            }
        }
        if app.json {
            output::json_text("]}\n");
        }
        Ok(outcome)
    })
}

fn copy_events(env: Env, store: &StorePaths, conversation: &Conversation, to: &mut dyn std::io::Write) -> Result<()> {
    let mut damaged = 0;
    let copy = |json: &str| {
        match serde_json::from_str::<&RawValue>(json.trim_start_matches('\u{feff}')) {
            Ok(event) => writeln!(to, "{}", event.get().replace(['\n', '\r'], " "))?,
            Err(_) => damaged += 1,
        }
        Ok(())
    };
    match (&conversation.source, env.catalog(store).database()?) {
        (Source::Window, Some(reader)) => reader.for_each_event(&conversation.session_id, copy)?,
        (Source::Window, None) => {}
        (Source::Archive(archive), Some(reader)) => reader.read_archive(archive, copy)?,
        (Source::Archive(archive), None) => read_archive_file(&archive.path(store)?, copy)?,
        (Source::File(path), _) => read_archive_file(path, copy)?,
    }
    if damaged > 0 {
        Err(Error::failed(format!("{}: {damaged} damaged events were left out", conversation.session_id)))
    } else {
        Ok(())
    }
}

fn print_event(json: &str, zone: &Zone) {
    let Ok(event) = Entry::parse(json) else { return };
    let message: Entry = event.get("message").unwrap_or_default();
    let (who, text) = match event.text("type").as_deref() {
        Some("message") => {
            let sender = message
                .get::<Entry>("__openclaw")
                .and_then(|about| about.text("senderName").or_else(|| about.text("senderId")));
            let role = message.text("role").unwrap_or_default();
            (sender.map_or_else(|| role.clone(), |sender| format!("{role} ({sender})")), content(&message))
        }
        Some("custom_message") => ("notice".to_owned(), content(&event)),
        Some("reset") => ("reset".to_owned(), event.text("reason").unwrap_or_default()),
        Some("compaction") => ("summary".to_owned(), event.text("summary").unwrap_or_default()),
        _ => return,
    };
    let at = event.text("timestamp").and_then(|text| time::parse(&text, zone));
    output::line(format!("{} {who}:", at.map_or_else(String::new, |at| zone.show(at))));
    // Indented, so that no text can pass for the line that names a sender.
    text.lines().for_each(|line| output::line(format!("    {}", line.replace('\t', "    "))));
}

fn content(message: &Entry) -> String {
    let block = |block: &Entry| {
        block.text("text").unwrap_or_else(|| {
            let words: Vec<_> = ["type", "name"].into_iter().filter_map(|field| block.text(field)).collect();
            format!("[{}]", words.join(" "))
        })
    };
    match message.get::<Vec<Entry>>("content") {
        Some(blocks) => blocks.iter().map(block).collect::<Vec<_>>().join("\n"),
        None => message.raw("content").and_then(text_of).unwrap_or_default(),
    }
}
