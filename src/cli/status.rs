//! `status`: everything that an operator needs, on one screen.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::App;
use super::output::{self, relative};
use crate::base::Result;
use crate::base::text::count;
use crate::catalog::{FileKind, TranscriptCounts};
use crate::journal::Outcome;
use crate::model::Timestamp;
use crate::model::units::{show_duration, show_size};
use crate::ops::status::{Job, Rules, Space, Status, besides_conversations, status};

/// Show the gateway, the rules, what fills the stores, the spool and the jobs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden status --agent main")]
pub struct Args {}

pub fn run(app: &App) -> Result<Outcome> {
    let status = status(&app.runner)?;
    if app.json {
        output::json(&status)?;
    } else {
        print(&status);
    }
    Ok(status.outcome())
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn print(status: &Status) {
    let now = status.now;
    let facts = [
        ("State", status.state_dir.clone()),
        ("Gateway", gateway(status)),
        ("Plugin", format!("{}: {}", status.plugin.state, status.plugin.detail)),
        ("Rules", rules(&status.rules)),
        ("Stores", stores(status)),
        ("History", transcripts(&status.totals.transcripts)),
        ("Space", space(&status.totals.space)),
        (
            "Largest",
            joined(status.totals.largest.iter().map(|large| format!("{} ({})", large.key, show_size(large.bytes)))),
        ),
        (
            "Overdue",
            joined(
                status.totals.overdue_but_protected.iter().map(|(by, number)| format!("{number} protected as {by}")),
            ),
        ),
        ("Health", status.totals.health.summary().unwrap_or_else(|| "no findings".into())),
        ("Spool", spool(status, now)),
        ("Daemon", if status.daemon_running { "running" } else { "not running" }.to_owned()),
    ];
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
    output::table(["JOB", "NEXT", "LAST", "RESULT"], status.jobs.iter().map(|job| job_row(job, now)));
    if !status.attention.is_empty() {
        output::line("");
    }
    for (fix, alike) in output::by_fix(&status.attention, |advice| advice.fix.clone()) {
        let problems = alike.iter().map(|advice| ["!".into(), advice.problem.clone()]);
        output::table(["", ""], problems.chain([["Fix".into(), fix]]));
    }
}

fn gateway(status: &Status) -> String {
    let gateway = &status.gateway;
    let name = format!(
        "OpenClaw {}{}",
        gateway.release.as_deref().unwrap_or("(release unknown)"),
        if gateway.file_backed { ", file-backed" } else { "" }
    );
    match (gateway.has_run, gateway.running) {
        (false, _) => format!("none has run here; {}", gateway.detail),
        (true, true) => format!("{name}, running; {}", gateway.detail),
        (true, false) => format!("{name}, stopped; {}", gateway.detail),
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
        "{}, because {}; {}, pruneAfter {}, maxEntries {}, {}{}; times in {}",
        rules.set,
        rules.reason,
        limits.mode,
        show_duration(limits.prune_after),
        limits.max_entries,
        count(limits.retention_rules, "retention rule"),
        destructive.into_iter().flatten().collect::<String>(),
        rules.timezone,
    )
}

fn stores(status: &Status) -> String {
    let mut by_format: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    status.stores.iter().for_each(|store| by_format.entry(&store.format).or_default().push(&store.agent_id));
    joined(by_format.into_iter().map(|(format, agents)| match agents.len() {
        ..=4 => format!("{} ({format})", agents.join(" ")),
        many => format!("{many} agents ({format})"),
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

fn space(space: &Space) -> String {
    let mut kinds: Vec<_> = space.files.iter().collect();
    kinds.sort_by_key(|(_, bytes)| Reverse(**bytes));
    let parts = kinds.into_iter().map(|(kind, bytes)| format!("{} {}", show_size(*bytes), files_of(*kind, space)));
    let mut text = format!("{}: {}", show_size(space.total_bytes), joined(parts));
    if space.unreferenced_files > 0 {
        let files = count(space.unreferenced_files, "unreferenced file");
        text += &format!("; of that, {} in {files} (kept)", show_size(space.unreferenced_bytes));
    }
    text
}

fn files_of(kind: FileKind, space: &Space) -> String {
    let words = match kind {
        FileKind::Database => {
            let (live, free) = (show_size(space.live_bytes), show_size(space.free_bytes));
            let besides =
                besides_conversations(&space.contents).map_or_else(String::new, |parts| format!(" ({parts})"));
            let wal = space.files.iter().any(|(kind, bytes)| *kind == FileKind::Wal && *bytes > 0);
            let note = if wal { " (counting what is still in the WAL)" } else { "" };
            return format!("in databases with {live} live{besides} and {free} of free pages{note}");
        }
        FileKind::Archives => return format!("in {}", count(space.archives, "archive")),
        FileKind::Wal => "WAL",
        FileKind::Index => "in sessions.json",
        FileKind::Transcripts => "in transcript files",
        FileKind::ColdStorage => "in cold storage",
        FileKind::Trajectories => "in trajectory files",
        FileKind::Checkpoints => "in compaction checkpoints",
        FileKind::Backups => "in backups",
        FileKind::SkillPrompts => "in skill prompts",
        FileKind::Originals => "in imported originals",
        FileKind::Journal => "journal",
        FileKind::Other => "in other files",
    };
    words.to_owned()
}

fn spool(status: &Status, now: Timestamp) -> String {
    let oldest = status.spool.oldest_at.map_or_else(String::new, |at| format!(" (oldest: {})", relative(at, now)));
    format!("{} waiting{oldest}, {} set aside", count(status.spool.waiting, "file"), status.spool.set_aside)
}

fn job_row(job: &Job, now: Timestamp) -> [String; 4] {
    let next = match job.next_run_at {
        _ if job.running => "running".to_owned(),
        _ if !job.enabled => "disabled".to_owned(),
        Some(at) => relative(at, now),
        None => "-".to_owned(),
    };
    match &job.last_run {
        Some(run) => {
            [job.name.to_string(), next, relative(run.started_at, now), format!("{}: {}", run.outcome, run.summary)]
        }
        None => [job.name.to_string(), next, "never".to_owned(), String::new()],
    }
}
