//! `status` for people.

use std::collections::BTreeMap;

use super::survey::{Job, Status};
use crate::base::text::count;
use crate::cli::output::{self, relative};
use crate::gateway::Site;
use crate::policy::Millis;
use crate::policy::units::{show_duration, show_size};

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    Some(parts.into_iter().collect::<Vec<_>>().join(", "))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "none".into())
}

pub fn print(status: &Status, site: &Site, now: Millis) {
    let facts = [
        ("State", status.state_dir.clone()),
        ("Gateway", gateway(status)),
        ("Plugin", format!("{}: {}", status.plugin.state, status.plugin.detail)),
        ("Rules", rules(status, site)),
        ("Stores", stores(status)),
        ("Space", space(status)),
        ("Largest", joined(status.largest.iter().map(|large| format!("{} ({})", large.key, show_size(large.bytes))))),
        (
            "Overdue",
            joined(status.overdue_but_protected.iter().map(|(by, number)| format!("{number} protected as {by}"))),
        ),
        ("Spool", spool(status, now)),
        ("Daemon", if status.daemon_running { "running" } else { "not running" }.to_owned()),
    ];
    output::table(["", ""], facts.map(|(name, value)| [name.to_owned(), value]));
    if !status.kinds.is_empty() {
        output::line("");
        let rows = status.kinds.iter().map(|(kind, totals)| {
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
    for advice in &status.attention {
        output::table(["", ""], [["!".into(), advice.problem.clone()], ["Fix".into(), advice.fix.clone()]]);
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

fn rules(status: &Status, site: &Site) -> String {
    let (rules, limits) = (&status.rules, &site.settings.maintenance);
    let destructive = [
        limits
            .archive_retention
            .map(|age| format!("; resetArchiveRetention destroys text after {}", show_duration(age))),
        limits.disk_budget.map(|budget| format!("; maxDiskBytes destroys text above {}", show_size(budget.max_bytes))),
    ];
    format!(
        "{}, because {}; {}, pruneAfter {}, maxEntries {}, {}{}; times in {}",
        rules.set,
        rules.reason,
        limits.mode,
        show_duration(limits.prune_after),
        limits.max_entries,
        count(site.settings.retention_rules.len(), "retention rule"),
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

fn space(status: &Status) -> String {
    let space = &status.space;
    let besides = super::space::besides_conversations(&space.contents);
    let besides = besides.map_or_else(String::new, |parts| format!(" ({parts})"));
    let mut parts = vec![
        format!("{} live{besides}", show_size(space.live_bytes + space.legacy_bytes)),
        format!("{} free pages", show_size(space.free_bytes)),
        format!("{} WAL", show_size(space.wal_bytes)),
        format!("{} in {}", show_size(space.archive_bytes), count(space.archives, "archive")),
        format!("{} journal", show_size(space.journal_bytes)),
    ];
    if space.originals_bytes > 0 {
        parts.push(format!("{} in imported originals", show_size(space.originals_bytes)));
    }
    if space.unreferenced_files > 0 {
        parts.push(format!(
            "{} in {} (kept)",
            show_size(space.unreferenced_bytes),
            count(space.unreferenced_files, "unreferenced file")
        ));
    }
    joined(parts)
}

fn spool(status: &Status, now: Millis) -> String {
    let oldest = status.spool.oldest_at.map_or_else(String::new, |at| format!(" (oldest: {})", relative(at, now)));
    format!("{} waiting{oldest}, {} set aside", count(status.spool.waiting, "file"), status.spool.set_aside)
}

fn job_row(job: &Job, now: Millis) -> [String; 4] {
    let next = if job.enabled {
        job.next_run_at.map_or_else(|| "-".into(), |at| relative(at, now))
    } else {
        "disabled".into()
    };
    let (last, result) = job
        .last_run
        .as_ref()
        .map(|run| (relative(run.started_at, now), format!("{}: {}", run.outcome, run.summary)))
        .unzip();
    [job.name.to_string(), next, last.unwrap_or_else(|| "never".into()), result.unwrap_or_default()]
}
