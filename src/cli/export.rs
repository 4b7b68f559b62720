//! `export`: the sessions as `sessions.json` and JSONL files.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::{App, output};
use crate::apply::Env;
use crate::base::{Context, Error, Result, files};
use crate::config::StorePaths;
use crate::jobs::Report;
use crate::journal::Outcome;
use crate::legacy::export::Export;

/// Write the sessions as sessions.json and JSONL transcripts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden export ~/openclaw-backup")]
pub struct Args {
    /// A new or empty folder. It gets agents/<id>/sessions/, as a state directory has
    dir: PathBuf,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Exported {
    agent_id: String,
    index: String,
    sessions: usize,
    earlier_transcripts: usize,
    events: usize,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let dir =
        std::path::absolute(&args.dir).map_err(|error| Error::usage(format!("the folder to export to: {error}")))?;
    if dir.is_file() || files::list(&dir)?.next().is_some() {
        return Err(Error::usage(format!("{} is not an empty folder; name a new one", dir.display())));
    }
    app.runner.read("export", |pass| {
        let (mut report, mut exported) = (Report::default(), Vec::new());
        for store in pass.env.site.stores(pass.agent)? {
            match export(pass.env, &store, &dir, &mut report) {
                Ok(done) => exported.extend(done),
                Err(error) => report.error(&error),
            }
        }
        report.any_success = !exported.is_empty();
        if app.json {
            let (dir, outcome) = (dir.to_string_lossy(), report.outcome());
            output::json(&json!({"dir": dir, "outcome": outcome, "stores": exported, "errors": report.problems}))?;
        } else if exported.is_empty() {
            output::line("Nothing was exported.");
        } else {
            let row = |done: &Exported| {
                let [a, b, c] = [done.sessions, done.earlier_transcripts, done.events].map(|number| number.to_string());
                [done.agent_id.clone(), a, b, c, done.index.clone()]
            };
            output::table(["AGENT", "SESSIONS", "EARLIER TRANSCRIPTS", "EVENTS", "INDEX"], exported.iter().map(row));
        }
        output::remarks("export", &report);
        Ok(report.outcome())
    })
}

fn export(env: Env, store: &StorePaths, dir: &Path, report: &mut Report) -> Result<Option<Exported>> {
    if env.catalog(store).index_counts() {
        let index = store.index.display();
        report.error(&Error::failed(format!(
            "the sessions in {index} are not exported; copy its folder, or import it first"
        )));
    }
    let Some(stored) =
        env.catalog(store).database()?.map(|reader| reader.updated_since(i64::MIN)).transpose().at(&store.database)?
    else {
        return Ok(None);
    };
    let mut keys: Vec<_> = stored.into_iter().map(|(key, _)| key).collect();
    keys.sort_unstable();
    let mut export = Export::begin(dir.join("agents").join(&store.agent).join("sessions"))?;
    // A snapshot for each few sessions: one for all would keep a running gateway from emptying its WAL.
    for keys in keys.chunks(32) {
        let reader = env.read(store)?.ok_or_else(|| Error::failed("it has vanished")).at(&store.database)?;
        for key in keys {
            if let Err(error) = export.add(&reader, key).context(|| format!("{key} is not exported")) {
                report.error(&error);
            }
        }
    }
    let index = export.finish()?.to_string_lossy().into_owned();
    let Export { sessions, earlier: earlier_transcripts, events, .. } = export;
    Ok(Some(Exported { agent_id: store.agent.clone(), index, sessions, earlier_transcripts, events }))
}
