//! `reclaim`: gives space back. It destroys text only under `resetArchiveRetention` or `maxDiskBytes`.

use std::collections::HashMap;

use serde::Serialize;

use super::usage::{Usage, loose_files};
use super::{Pass, Report, facts};
use crate::apply::{Destruction, Direct, Doomed, Namers, Outcome};
use crate::base::text::count;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::owner::Access;
use crate::policy::budget::{self, Relic, Tier};
use crate::policy::retention::{Mode, is_untouchable};
use crate::policy::time::HOUR;
use crate::policy::units::show_size;
use crate::policy::{Session, Settings};
use crate::store::{Reader, Schema, Window};

/// In the gateway's words, for `cleanup --json`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskBudget {
    pub total_bytes_before: u64,
    pub total_bytes_after: u64,
    pub removed_files: usize,
    pub removed_entries: usize,
    pub freed_bytes: u64,
    pub max_bytes: u64,
    pub high_water_bytes: u64,
    pub over_budget: bool,
}

pub fn run(pass: Pass, report: &mut Report) -> Result<()> {
    let env = pass.env;
    let trimmed = env.journal.trim_history(env.now() - env.site.worker.history_age, pass.dry_run)?;
    if trimmed > 0 {
        report.count("history-trimmed", trimmed);
    }
    pass.each_store(report, |store, report| {
        enforce_limits(pass, store, false, report)?;
        let sessions = if facts::index_counts(env, store) { facts::sessions(env, store)?.sessions } else { Vec::new() };
        let (_, unreferenced) = loose_files(env, store, &sessions)?;
        if let Some((example, _)) = unreferenced.files.first() {
            let (files, size) =
                (count(unreferenced.files.len(), "unreferenced transcript file"), show_size(unreferenced.bytes()));
            report.note(format!("kept {files} ({size}), such as {}", example.display()));
        }
        compact(pass, store, report)
    })
}

/// The store, if it may be written directly now. Nothing here is urgent enough to wait for.
fn direct<'a>(pass: Pass<'a>, store: &StorePaths, report: &mut Report) -> Result<Option<Direct<'a>>> {
    let known = |reader: Reader| !matches!(reader.schema, Schema::Unknown(_));
    if pass.env.access(store)? == Access::Direct
        && !crate::legacy::has_index(store)
        && pass.env.read(store)?.is_some_and(known)
    {
        return Direct::open(pass.env, store).map(Some);
    }
    report.due(Some(pass.env.now() + HOUR));
    Ok(None)
}

pub fn compact(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let Some(space) = facts::database(pass.env, store)?.map(|reader| reader.space()).transpose().at(&store.database)?
    else {
        return Ok(());
    };
    let vacuum = space.shrinkable && space.free_bytes > 0;
    if pass.dry_run || !(vacuum || space.wal_bytes > 0 || Reader::has_staged(store)) {
        return Ok(());
    }
    if let Some(direct) = direct(pass, store, report)? {
        while !direct.compact(vacuum)? {
            if pass.env.must_stop() {
                report.out_of_time();
                return Ok(());
            }
            (pass.between_batches)();
        }
        if vacuum {
            report.changed = true;
            report.count("bytes-freed", space.free_bytes as usize);
        }
    }
    Ok(())
}

/// Applies `resetArchiveRetention` and `maxDiskBytes`. `enforce` overrides `mode: "warn"`.
pub fn enforce_limits(
    pass: Pass,
    store: &StorePaths,
    enforce: bool,
    report: &mut Report,
) -> Result<Option<DiskBudget>> {
    let (env, agent) = (pass.env, &store.agent);
    let (settings, now) = (&env.site.settings, env.now());
    let limits = &settings.maintenance;
    if limits.archive_retention.is_none() && limits.disk_budget.is_none() {
        return Ok(None);
    }
    let sessions = facts::sessions(env, store)?.sessions;
    let (usage, namers) = (Usage::measure(env, store, &sessions)?, Namers::of(&sessions));
    let (relics, doomed): (Vec<Relic>, Vec<Doomed>) =
        relics(agent, &sessions, &usage, &namers, settings).into_iter().unzip();
    let plan = budget::plan(&relics, usage.budgeted_bytes(), limits, now);
    let expiries = relics.iter().filter_map(|relic| Some(relic.since + limits.archive_retention? + 1));
    report.due(expiries.filter(|due| *due > now).min());
    let rows: Vec<_> =
        plan.iter().map(|&(position, cause)| Destruction { what: doomed[position].clone(), cause }).collect();

    let mut gone = vec![true; rows.len()];
    let enforced = enforce || limits.mode == Mode::Enforce;
    if pass.dry_run || !enforced {
        rows.iter().for_each(|row| report.plan(agent, row.key(), "destroy", &row.reason()));
        if enforced && !rows.is_empty() {
            report.count("destroyed", rows.len());
        }
    } else if !rows.is_empty() {
        gone.fill(false);
        match direct(pass, store, report)? {
            Some(direct) => {
                let outcomes =
                    pass.in_batches(&rows, report, Destruction::key, |rows| direct.destroy(rows, &namers))?;
                gone.iter_mut().zip(outcomes).for_each(|(gone, outcome)| *gone = outcome == Outcome::Done);
                report.count("destroyed", gone.iter().filter(|gone| **gone).count());
            }
            None => report.note(format!(
                "agent {agent}: {} past the limits can be destroyed only while the gateway is stopped",
                count(rows.len(), "transcript")
            )),
        }
    }
    let removed: Vec<&Relic> =
        plan.iter().zip(gone).filter(|(_, gone)| *gone).map(|((position, _), _)| &relics[*position]).collect();
    let (before, freed) = (usage.budgeted_bytes(), removed.iter().map(|relic| relic.bytes).sum());
    let Some(budget) = limits.disk_budget else { return Ok(None) };
    let after = before.saturating_sub(freed);
    if after > budget.max_bytes {
        let (size, max) = (show_size(after), show_size(budget.max_bytes));
        report.note(format!("agent {agent}: {size} is over maxDiskBytes ({max}), but the rest is current or protected; see `sessionwarden status`"));
    }
    Ok(Some(DiskBudget {
        total_bytes_before: before,
        total_bytes_after: after,
        removed_files: removed.iter().filter(|relic| relic.tier == Tier::Archive).count(),
        removed_entries: removed.iter().filter(|relic| relic.tier == Tier::ArchivedSession).count(),
        freed_bytes: freed,
        max_bytes: budget.max_bytes,
        high_water_bytes: budget.high_water_bytes,
        over_budget: before > budget.max_bytes,
    }))
}

fn relics<'a>(
    agent: &str,
    sessions: &'a [Session],
    usage: &Usage,
    namers: &Namers,
    settings: &Settings,
) -> Vec<(Relic, Doomed<'a>)> {
    let archives = usage.archives.iter();
    let mut relics: Vec<_> = archives
        .map(|archive| {
            (
                Relic { tier: Tier::Archive, since: archive.created_at, bytes: archive.bytes },
                Doomed::Archive(archive.clone()),
            )
        })
        .collect();

    // Indexes and search rows go with their events, so a transcript frees more than its own bytes.
    let archive_rows =
        usage.archives.iter().map(|archive| archive.bytes).sum::<u64>().saturating_sub(usage.archive_file_bytes);
    let overhead = usage.space.live_bytes.saturating_sub(archive_rows) as f64
        / usage.transcript_bytes.values().sum::<u64>().max(1) as f64;
    let cost = |id: &str| (*usage.transcript_bytes.get(id).unwrap_or(&0) as f64 * overhead.max(1.0)) as u64;
    let mut windows: HashMap<&str, Vec<&Window>> = HashMap::new();
    usage.windows.iter().for_each(|window| windows.entry(&window.key).or_default().push(window));

    for session in sessions.iter().filter(|session| !session.cold && !is_untouchable(agent, session, settings)) {
        let (current, own) = (&session.facts.session_id, windows.remove(session.key.as_str()).unwrap_or_default());
        for (position, window) in own.iter().enumerate() {
            if window.session_id != *current && namers.besides(&session.key, &window.session_id).next().is_none() {
                let since =
                    own.get(position + 1).map_or(window.updated_at, |next| next.created_at.max(window.updated_at));
                relics.push((
                    Relic { tier: Tier::History, since, bytes: cost(&window.session_id) },
                    Doomed::History(session, (*window).clone()),
                ));
            }
        }
        if let Some(since) = session.facts.archived_at.filter(|_| session.facts.archived_by_retention) {
            relics.push((Relic { tier: Tier::ArchivedSession, since, bytes: cost(current) }, Doomed::Session(session)));
        }
    }
    relics
}
