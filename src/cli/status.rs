//! `status`: what needs the operator, and then how things stand, on one screen.

use std::collections::BTreeMap;

use super::{App, output};
use crate::apply::lock::RunBy;
use crate::base::Result;
use crate::base::text::count;
use crate::catalog::TranscriptCounts;
use crate::gateway::plugin;
use crate::jobs::Report;
use crate::journal::Outcome;
use crate::model::units::{show_duration, show_relative, show_size};
use crate::model::{Timestamp, Worded};
use crate::ops::status::{Job, Rules, Status, status};

/// Show what needs your attention, then the gateway, the rules, what fills the stores and the jobs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden status --agent main
  sessionwarden status -v    also each store's schema, its WAL and free pages, and the way to the gateway")]
pub struct Args {}

pub fn run(app: &App, in_detail: bool) -> Result<Outcome> {
    let status = status(&app.runner)?;
    if app.json {
        output::json(&status)?;
    } else {
        print(&status, in_detail);
    }
    Ok(status.outcome())
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn print(status: &Status, in_detail: bool) {
    let (totals, now) = (&status.totals, status.now);
    print_attention(status);
    output::line("");
    let services = [
        ("Daemon", daemon(status).to_owned()),
        ("Gateway", gateway(status, in_detail)),
        ("Plugin", format!("{}: {}", status.plugin.state, status.plugin.detail)),
        ("Alerts", status.alerts.detail.clone()),
        ("Health", totals.health.summary().unwrap_or_else(|| "no findings".into())),
    ];
    let budgets = status.budgets.iter().map(|budget| ("Budget", budget.detail.clone()));
    let rules = [("Spool", spool(status, now)), ("Rules", rules(&status.rules)), ("Overdue", overdue(status))];
    let text_rules = totals.text_retention.iter().flat_map(|text| text.describe(&status.state_dir, now));
    let largest = totals.largest.iter().map(|large| format!("{} ({})", large.key, show_size(large.bytes)));
    let storage = [
        ("State", status.state_dir.clone()),
        ("Stores", stores(status, in_detail)),
        ("Text", transcripts(&totals.transcripts)),
        ("Space", super::space::describe(&totals.space, in_detail)),
        ("Largest", joined(largest)),
    ];
    let facts = services.into_iter().chain(budgets).chain(rules).chain(text_rules).chain(storage);
    output::table(["", ""], facts.map(|(name, value)| [name.to_owned(), value]));
    if !status.totals.kinds.is_empty() {
        output::line("");
        let rows = status.totals.kinds.iter().map(|(kind, totals)| {
            let [active, archived, due, overdue] =
                [totals.active, totals.archived, totals.due, totals.overdue].map(|number| number.to_string());
            [kind.to_string(), active, archived, due, overdue, show_size(totals.bytes)]
        });
        output::table(["KIND", "ACTIVE", "ARCHIVED", "DUE", "OVERDUE", "TEXT"], rows);
    }
    output::line("");
    print_jobs(&status.jobs, now);
}

fn print_attention(status: &Status) {
    match &status.gateway.obstacle {
        // It says what to do. Its label is as wide as `Fix`.
        Some(obstacle) => output::item("!    ", obstacle),
        None if status.attention.is_empty() => output::line("Nothing needs your attention."),
        None => {}
    }
    for (fix, alike) in output::by_fix(&status.attention, |advice| advice.fix.clone()) {
        let problems = alike.iter().map(|advice| ["!".into(), advice.problem.clone()]);
        output::table(["", ""], problems.chain([["Fix".into(), fix]]));
    }
}

fn gateway(status: &Status, in_detail: bool) -> String {
    let gateway = &status.gateway;
    let name = format!(
        "OpenClaw {}{}",
        gateway.release.as_deref().unwrap_or("(release unknown)"),
        if gateway.file_backed { ", file-backed" } else { "" }
    );
    let state = match (gateway.has_run, gateway.running) {
        (false, _) => "none has run here".to_owned(),
        (true, true) => format!("{name}, running"),
        (true, false) => format!("{name}, stopped"),
    };
    match if in_detail { Some(&gateway.detail) } else { gateway.doubt.as_ref() } {
        Some(more) => format!("{state}; {more}"),
        None => state,
    }
}

fn daemon(status: &Status) -> &'static str {
    match status.daemon_run_by {
        Some(RunBy::Gateway) => "running, as the gateway's child",
        Some(RunBy::User) => "running, apart from the gateway",
        None if plugin::host_command().is_none() => "not running",
        None if status.gateway.running => {
            "not running; the gateway starts it once it has loaded the add-on, and `openclaw logs` shows any failure"
        }
        None => "not running; it starts with the gateway",
    }
}

fn rules(rules: &Rules) -> String {
    let limits = &rules.limits;
    let destructive = [
        limits
            .archive_retention
            .map(|age| format!("; resetArchiveRetention destroys text after {}", show_duration(age))),
        limits.max_disk_bytes.map(|bytes| format!("; maxDiskBytes destroys text above {}", show_size(bytes))),
    ];
    format!(
        "those of OpenClaw {}, because {}{}; maintenance mode {}, pruneAfter {}, maxEntries {}, {}{}; times in {}",
        rules.set,
        rules.reason,
        if rules.assumed { " (assumed: that release's defaults are not known, so forecasts may be off)" } else { "" },
        limits.mode,
        show_duration(limits.prune_after),
        limits.max_entries,
        count(limits.retention_rules, "retention rule"),
        destructive.into_iter().flatten().collect::<String>(),
        rules.timezone,
    )
}

/// In brief, a format is named only for a store that cannot be read.
fn stores(status: &Status, in_detail: bool) -> String {
    let mut by_format: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
    for store in &status.stores {
        let format = (in_detail || store.error.is_some()).then_some(store.format.as_str());
        by_format.entry(format).or_default().push(&store.agent_id);
    }
    joined(by_format.into_iter().map(|(format, agents)| {
        let agents = if agents.len() <= 4 { agents.join(" ") } else { count(agents.len(), "agent") };
        agents + &format.map_or_else(String::new, |format| format!(" ({format})"))
    }))
}

fn transcripts(counts: &TranscriptCounts) -> String {
    let total = counts.current + counts.earlier + counts.archives + counts.without_key;
    let (all, archives) = (count(total, "transcript"), count(counts.archives, "archive"));
    let mut text = format!("{all}: {} current, {} earlier, {archives}", counts.current, counts.earlier);
    if counts.without_key > 0 {
        text += &format!(", {} under no key", counts.without_key);
    }
    if counts.in_cold_storage > 0 {
        text += &format!("; cold storage holds {}", counts.in_cold_storage);
    }
    text
}

fn overdue(status: &Status) -> String {
    let by_protection = &status.totals.overdue_but_protected;
    let sessions: usize = by_protection.values().sum();
    if sessions == 0 {
        return "none".into();
    }
    let parts = by_protection.iter().map(|(by, number)| format!("{number} {}", by.word().replace('-', " ")));
    format!(
        "{} kept past the usual limits ({}); `sessionwarden explain` says why",
        count(sessions, "session"),
        joined(parts)
    )
}

fn spool(status: &Status, now: Timestamp) -> String {
    let oldest = status.spool.oldest_at.map_or_else(String::new, |at| format!(" (oldest: {})", show_relative(at, now)));
    format!("{} waiting{oldest}, {} set aside", count(status.spool.waiting, "file"), status.spool.set_aside)
}

/// A job has a row if it did something, is at work or is disabled. The others are only named.
fn print_jobs(jobs: &[Job], now: Timestamp) {
    let (mut rows, mut idle, mut never_ran) = (Vec::new(), Vec::new(), Vec::new());
    for job in jobs {
        match &job.last_run {
            _ if job.running || !job.enabled => rows.push(job_row(job, now)),
            None => never_ran.push(job.name.to_string()),
            Some(run) if run.summary == Report::NOTHING_TO_DO => idle.push(job.name.to_string()),
            Some(_) => rows.push(job_row(job, now)),
        }
    }
    if !rows.is_empty() {
        output::table(["JOB", "NEXT", "LAST", "RESULT"], rows);
    }
    for (title, names) in [("Nothing to do at their last run", idle), ("Not run yet", never_ran)] {
        if names.len() == jobs.len() {
            output::line(format!("{title}: all {} jobs.", jobs.len()));
        } else if !names.is_empty() {
            output::line(format!("{title}: {}.", joined(names)));
        }
    }
}

fn job_row(job: &Job, now: Timestamp) -> [String; 4] {
    let next = match job.next_run_at {
        _ if job.running => "running".to_owned(),
        _ if !job.enabled => "disabled".to_owned(),
        Some(at) => show_relative(at, now),
        None => "-".to_owned(),
    };
    match &job.last_run {
        Some(run) => [
            job.name.to_string(),
            next,
            show_relative(run.started_at, now),
            format!("{}: {}", run.outcome, run.summary),
        ],
        None => [job.name.to_string(), next, "never".to_owned(), String::new()],
    }
}
