//! `history`: what the worker did, when and why.

use serde_json::json;

use super::sessions::Limit;
use super::{App, output};
use crate::base::Result;
use crate::journal::{Outcome, Record};
use crate::ops::locate;

/// Show what was done, when and why
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden history telegram:direct:42")]
pub struct Args {
    /// Only this session, with or without agent:<id>:
    key: Option<String>,
    /// The latest N changes, or all
    #[arg(long, value_name = "N|all", default_value = "100", value_parser = Limit::parse)]
    limit: Limit,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    app.runner.read("history", |pass| {
        let (store, key) = args.key.as_ref().map(|typed| locate(pass, typed)).transpose()?.map(|found| (found.store, found.key)).unzip();
        let agent = store.as_ref().map(|store| store.agent.as_str()).or(pass.agent);
        let mut records = pass.env.journal.history(agent, key.as_deref(), args.limit.0.map(|limit| limit.saturating_add(1)))?;
        let has_more = args.limit.0.is_some_and(|limit| records.len() > limit);
        records.truncate(args.limit.0.unwrap_or(usize::MAX));
        records.reverse();
        if app.json {
            let row = |(agent, record): &(String, Record)| {
                let Record { at, job, key, deed, reason, session_id, .. } = record;
                json!({"at": at, "job": job, "agentId": agent, "key": key, "action": deed, "reason": reason, "sessionId": session_id})
            };
            output::json(&json!({"history": records.iter().map(row).collect::<Vec<_>>(), "hasMore": has_more}))?;
        } else if records.is_empty() {
            output::line(key.map_or_else(|| "Nothing has been done yet.".into(), |key| format!("No history for {key}.")));
        } else {
            let zone = &pass.env.site.settings.zone;
            let row = |(_, record): (String, Record)| [zone.show(record.at), record.job, record.deed.to_string(), record.key, record.reason];
            output::table(["WHEN", "BY", "DID", "SESSION", "BECAUSE"], records.into_iter().map(row));
            if has_more {
                output::line("There is more; --limit all shows it.");
            }
        }
        Ok(Outcome::Done)
    })
}
