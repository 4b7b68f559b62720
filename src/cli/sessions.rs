//! `sessions`: the list, with the flags and JSON envelope of the gateway's own command.

use std::cmp::Reverse;

use serde_json::json;

use super::{App, output};
use crate::apply::Env;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::journal::Outcome;
use crate::ops::{chosen_stores, store_file};
use crate::policy::time::MINUTE;
use crate::policy::{Entry, Facts, Millis, Session, key};

/// Copied into a row as they are stored.
const FIELDS: [&str; 21] = [
    "sessionId",
    "label",
    "displayName",
    "chatType",
    "status",
    "systemSent",
    "abortedLastRun",
    "thinkingLevel",
    "verboseLevel",
    "reasoningLevel",
    "responseUsage",
    "groupActivation",
    "inputTokens",
    "outputTokens",
    "totalTokens",
    "totalTokensFresh",
    "contextTokens",
    "model",
    "modelProvider",
    "providerOverride",
    "modelOverride",
];

/// List sessions, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden sessions --active 120 --limit all")]
pub struct Args {
    /// Only those updated in the last MINUTES
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u32).range(1..))]
    active: Option<u32>,
    /// At most this many, or all
    #[arg(long, value_name = "N|all", default_value = "100", value_parser = Limit::parse)]
    limit: Limit,
    /// Every agent, not only the default one
    #[arg(long)]
    all_agents: bool,
}

#[derive(Clone, Copy)]
pub struct Limit(pub Option<usize>);

impl Limit {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match text.parse() {
            Ok(count @ 1..) => Ok(Self(Some(count))),
            _ if text.eq_ignore_ascii_case("all") => Ok(Self(None)),
            _ => Err("give a number from 1, or all"),
        }
    }
}

struct Row {
    agent: String,
    session: Session,
    entry: Entry,
}

/// How many sessions match, and the newest `limit` of them. Only those are parsed.
fn newest(env: Env, store: &StorePaths, since: Millis, limit: usize) -> Result<(usize, Vec<Row>)> {
    let row = |session, entry| Row { agent: store.agent.clone(), session, entry };
    let legacy = if env.catalog(store).index_counts() { crate::legacy::read_sessions(store)? } else { Vec::new() };
    let mut rows: Vec<Row> = legacy.into_iter().map(|(session, entry)| row(session, entry)).collect();
    rows.retain(|row| row.session.facts.updated_at.unwrap_or(0) >= since);
    let Some(reader) = env.catalog(store).database()? else { return Ok((rows.len(), rows)) };
    let mut stored = reader.shrink_cache().and_then(|()| reader.updated_since(since)).at(&store.database)?;
    if !rows.is_empty() {
        // As an import would have it, the newer entry of a key wins.
        let mut times: std::collections::HashMap<_, _> = stored.into_iter().collect();
        rows.retain(|row| times.get(&row.session.key).copied() < row.session.facts.updated_at.or(Some(0)));
        rows.iter().for_each(|row| _ = times.remove(&row.session.key));
        stored = times.into_iter().collect();
    }
    let total = rows.len() + stored.len();
    stored.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
    for (key, _) in stored.into_iter().take(limit) {
        match reader.entry(&key) {
            Ok(entry) => rows.extend(entry.map(|entry| row(Session::new(key, Facts::of(&entry)), entry))),
            Err(error) => output::warn(error),
        }
    }
    Ok((total, rows))
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    app.runner.read("sessions", |pass| {
        let (env, now, stores) = (pass.env, pass.env.now(), chosen_stores(pass, args.all_agents)?);
        let since = args.active.map_or(Millis::MIN, |minutes| now - Millis::from(minutes) * MINUTE);
        let (limit, mut total, mut rows, mut outcome) =
            (args.limit.0.unwrap_or(usize::MAX), 0, Vec::new(), Outcome::Done);
        for store in &stores {
            match newest(env, store, since, limit) {
                Ok((count, newest)) => {
                    total += count;
                    rows.extend(newest);
                    rows.sort_by_key(|row| Reverse(row.session.facts.updated_at));
                    rows.truncate(limit);
                }
                Err(error) if stores.len() == 1 => return Err(error),
                Err(error) => {
                    output::warn(error);
                    outcome = Outcome::Partial;
                }
            }
        }
        if app.json {
            let path = |store| store_file(env.site, store).to_string_lossy();
            let mut envelope = Entry::default();
            envelope.set("path", stores.first().filter(|_| !args.all_agents).map(path));
            if args.all_agents {
                envelope.set(
                    "stores",
                    stores.iter().map(|store| json!({"agentId": store.agent, "path": path(store)})).collect::<Vec<_>>(),
                );
                envelope.set("allAgents", true);
            }
            envelope.set("count", rows.len());
            envelope.set("totalCount", total);
            envelope.set("limitApplied", args.limit.0);
            envelope.set("hasMore", total > rows.len());
            envelope.set("activeMinutes", args.active);
            envelope.set("sessions", rows.iter().map(|row| to_json(row, now)).collect::<Vec<_>>());
            output::json(&envelope)?;
        } else if rows.is_empty() {
            output::line(format!("No sessions in {}.", env.site.paths.state.display()));
        } else {
            output::table(["SESSION", "KIND", "UPDATED", "STATE", "LABEL"], rows.iter().map(|row| to_cells(row, now)));
            if total > rows.len() {
                output::line(format!("{} of {total} shown; --limit all shows the rest.", rows.len()));
            }
        }
        Ok(outcome)
    })
}

fn to_json(Row { agent, session, entry }: &Row, now: Millis) -> Entry {
    let (facts, mut row) = (&session.facts, Entry::default());
    row.set("key", &session.key);
    row.set("agentId", agent);
    row.set("kind", gateway_kind(session));
    row.set("updatedAt", facts.updated_at);
    row.set("ageMs", facts.updated_at.map(|at| now - at));
    row.set("sessionStartedAt", facts.started_at);
    row.set("lastInteractionAt", facts.last_interaction_at);
    row.set("archivedAt", facts.archived_at);
    FIELDS.iter().filter_map(|field| Some((field, entry.raw(field)?))).for_each(|(field, value)| row.set(field, value));
    row
}

/// The gateway's coarser kinds, so that scripts written for its output work on ours.
fn gateway_kind(session: &Session) -> &'static str {
    match session.key.as_str() {
        key::GLOBAL => "global",
        "unknown" => "unknown",
        key if key::automation(key) == Some(key::Kind::Cron) => "cron",
        _ if session.facts.spawned_by.is_some() => "spawn-child",
        key if session.facts.in_room() || key.contains(":group:") || key.contains(":channel:") => "group",
        _ => "direct",
    }
}

fn to_cells(Row { session, entry, .. }: &Row, now: Millis) -> [String; 5] {
    let facts = &session.facts;
    let states = [(facts.is_archived(), "archived"), (facts.running, "running"), (facts.pinned, "pinned")];
    [
        session.key.clone(),
        session.kind().to_string(),
        facts.updated_at.map_or_else(String::new, |at| output::relative(at, now)),
        states.into_iter().find(|(applies, _)| *applies).map_or("active", |(_, state)| state).to_owned(),
        ["label", "subject", "displayName"].into_iter().find_map(|field| entry.text(field)).unwrap_or_default(),
    ]
}
