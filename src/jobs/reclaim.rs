//! `reclaim`: gives space back. It destroys text only under `resetArchiveRetention` or `maxDiskBytes`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::usage::{Usage, loose_files};
use super::{Pass, Report, facts};
use crate::apply::shrink::{self, Shrink, Step, WORTH_SHRINKING};
use crate::apply::{Destruction, Direct, Doomed, Env, Namers, Outcome};
use crate::base::text::count;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::owner::Access;
use crate::policy::budget::{self, Relic, Tier};
use crate::policy::retention::{Mode, is_untouchable};
use crate::policy::time::HOUR;
use crate::policy::units::show_size;
use crate::policy::{Session, Settings};
use crate::store::{Reader, Schema, Window};

/// How long the daemon shrinks before it lets go of the pass lock. A command waits 10 s for that lock.
const LONGEST_TURN: Duration = Duration::from_secs(5);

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
    let mut turn = Turn::default();
    pass.each_store(report, |store, report| {
        if turn.given_up {
            // Being due at once keeps this store from counting as one with nothing to do.
            report.due(Some(env.now()));
            return Ok(());
        }
        enforce_limits(pass, store, &Default::default(), report)?;
        let sessions = if facts::index_counts(env, store) { facts::sessions(env, store)?.sessions } else { Vec::new() };
        let (_, unreferenced) = loose_files(env, store, &sessions)?;
        if let Some((example, _)) = unreferenced.files.first() {
            let (files, size) =
                (count(unreferenced.files.len(), "unreferenced transcript file"), show_size(unreferenced.bytes()));
            report.note(format!("kept {files} ({size}), such as {}", example.display()));
        }
        give_back(pass, store, &mut turn, report)
    })
}

/// Why the store cannot be written directly now, and what to do about it.
fn direct_obstacle(env: Env, store: &StorePaths) -> Result<Option<String>> {
    let schema = env.read(store)?.map_or(Schema::Bare, |reader| reader.schema);
    Ok(match env.access(store)? {
        _ if env.site.gateway.file_backed => Some(shrink::FILE_BACKED.into()),
        Access::Live => Some("that needs the gateway stopped; stop it and run this again".into()),
        Access::Wait(reason) => Some(reason),
        Access::Direct if crate::legacy::has_index(store) => {
            Some(format!("{} has to be imported first; run `sessionwarden import`", store.index.display()))
        }
        Access::Direct if matches!(schema, Schema::Bare | Schema::Unknown(_)) => {
            Some(format!("a store with {} is not written; upgrade sessionwarden", schema.describe()))
        }
        Access::Direct => None,
    })
}

/// Work that cannot be done makes a real run exit with 75. A dry run only says so.
fn cannot(pass: Pass, report: &mut Report, what_and_why: String) {
    if pass.dry_run { report.note(what_and_why) } else { report.wait(what_and_why) }
}

/// The daemon runs one job at a time, so there a shrink ends early for other work, and is then run again.
#[derive(Default)]
struct Turn {
    /// Counting from here, and not from the start of the job, makes sure that each turn gets something done.
    first_progress: Option<Instant>,
    given_up: bool,
}

impl Turn {
    fn note_progress(&mut self, report: &mut Report) {
        self.first_progress.get_or_insert_with(Instant::now);
        report.changed = true;
    }

    fn must_end(&mut self, env: Env, report: &mut Report) -> bool {
        if env.must_stop() {
            report.out_of_time();
            return true;
        }
        let is_long = self.first_progress.is_some_and(|since| since.elapsed() > LONGEST_TURN);
        if env.control.has_work_besides(JobName::Reclaim, env.now()) || (is_long && env.control.is_daemon()) {
            self.given_up = true;
            env.control.wake(JobName::Reclaim);
            report.due(Some(env.now()));
        }
        self.given_up
    }
}

fn give_back(pass: Pass, store: &StorePaths, turn: &mut Turn, report: &mut Report) -> Result<()> {
    let (env, agent) = (pass.env, &store.agent);
    let Some(reader) = facts::database(env, store)? else { return Ok(()) };
    let (space, schema) = (reader.space().at(&store.database)?, reader.schema);
    drop(reader);
    if !space.shrinkable && space.free_bytes > WORTH_SHRINKING.max(space.live_bytes / 10) {
        let size = show_size(space.free_bytes);
        let command = format!("openclaw doctor --session-sqlite compact --session-sqlite-agent {agent}");
        let why = format!("its store has auto_vacuum off; stop the gateway and run `{command}`");
        cannot(pass, report, format!("agent {agent}: {size} cannot go back to the disk: {why}"));
    }
    let free_bytes = if space.shrinkable { space.free_bytes } else { 0 };
    if free_bytes + space.wal_bytes == 0 && !Reader::has_staged(store) {
        return Ok(());
    }
    let Some(obstacle) = direct_obstacle(env, store)? else {
        return shrink_directly(pass, store, free_bytes, turn, report);
    };
    // The rest waits for the gateway to stop, which need not change the store.
    report.due(Some(env.now() + HOUR));
    let spare_bytes = shrink::spare_bytes(&space);
    if spare_bytes == 0 {
        return Ok(());
    }
    let obstacle = match env.access(store)? {
        Access::Direct => Some(obstacle),
        Access::Live | Access::Wait(_) => shrink::obstacle(&env.site.gateway, store, schema),
    };
    if let Some(why) = obstacle {
        cannot(pass, report, format!("agent {agent}: {} cannot go back to the disk: {why}", show_size(spare_bytes)));
    } else if pass.dry_run {
        report.count("bytes-freed", spare_bytes as usize);
    } else {
        shrink_in_paced_steps(pass, store, turn, report).at(&store.database)?;
    }
    Ok(())
}

fn shrink_directly(
    pass: Pass,
    store: &StorePaths,
    free_bytes: u64,
    turn: &mut Turn,
    report: &mut Report,
) -> Result<()> {
    let (env, vacuum) = (pass.env, free_bytes > 0);
    let mut left = 0;
    if !pass.dry_run {
        let direct = Direct::open(env, store)?;
        loop {
            let started = Instant::now();
            let finished = direct.compact(vacuum)?;
            if vacuum {
                turn.note_progress(report);
            }
            if finished {
                break;
            } else if turn.must_end(env, report) {
                left = env.read(store)?.map(|reader| reader.space()).transpose()?.unwrap_or_default().free_bytes;
                break;
            }
            env.control.rest_after(started.elapsed());
            (pass.between_batches)();
        }
    }
    if vacuum {
        report.count("bytes-freed", free_bytes.saturating_sub(left) as usize);
    }
    Ok(())
}

fn shrink_in_paced_steps(pass: Pass, store: &StorePaths, turn: &mut Turn, report: &mut Report) -> Result<()> {
    let env = pass.env;
    let Some(reader) = env.read(store)? else { return Ok(()) };
    let mut shrink = Shrink::begin(reader)?;
    while !turn.must_end(env, report) {
        match shrink.step()? {
            Step::Moved => turn.note_progress(report),
            Step::Busy => {}
            Step::Finished => {
                turn.note_progress(report);
                break;
            }
            Step::GaveUp(why) => {
                report.wait(format!("agent {}: not all spare space could go back to the disk: {why}", store.agent));
                break;
            }
        }
        // Messages are delivered during the pause, and do not shorten it.
        let resume_at = Instant::now() + shrink::PAUSE;
        while let Some(rest) = resume_at.checked_duration_since(Instant::now()).filter(|_| !env.must_stop()) {
            env.control.wait_for(&[JobName::SpoolIngest], rest);
            (pass.between_batches)();
        }
    }
    if shrink.bytes_freed() > 0 {
        report.count("bytes-freed", shrink.bytes_freed() as usize);
    }
    Ok(())
}

/// Applies `resetArchiveRetention` and `maxDiskBytes`. `enforce` overrides `mode: "warn"`.
pub fn enforce_limits(
    pass: Pass,
    store: &StorePaths,
    request: &super::retention::Request,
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
    let enforced = request.enforce || limits.mode == Mode::Enforce;
    let obstacle = if enforced && !rows.is_empty() { direct_obstacle(env, store)? } else { None };
    if pass.dry_run || !enforced {
        rows.iter().for_each(|row| report.plan(agent, row.key(), "destroy", &row.reason()));
        if enforced && !rows.is_empty() {
            report.count("destroyed", rows.len());
        }
    } else if !rows.is_empty() {
        gone.fill(false);
        if obstacle.is_none() {
            let direct = Direct::open(env, store)?;
            let outcomes = pass.in_batches(&rows, report, Destruction::key, |rows| direct.destroy(rows, &namers))?;
            gone.iter_mut().zip(outcomes).for_each(|(gone, outcome)| *gone = outcome == Outcome::Done);
            report.count("destroyed", gone.iter().filter(|gone| **gone).count());
        }
    }
    if let Some(why) = &obstacle {
        let transcripts = count(rows.len(), "transcript");
        cannot(pass, report, format!("agent {agent}: {transcripts} past the limits cannot be destroyed now: {why}"));
    }
    let removed: Vec<&Relic> =
        plan.iter().zip(gone).filter(|(_, gone)| *gone).map(|((position, _), _)| &relics[*position]).collect();
    let (before, freed) = (usage.budgeted_bytes(), removed.iter().map(|relic| relic.bytes).sum());
    let Some(budget) = limits.disk_budget else { return Ok(None) };
    let after = before.saturating_sub(freed);
    if after > budget.max_bytes && obstacle.is_none() {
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
        if let Some(since) = session.facts.archived_at.filter(|_| session.facts.archived_by_cap) {
            relics.push((Relic { tier: Tier::ArchivedSession, since, bytes: cost(current) }, Doomed::Session(session)));
        }
    }
    relics
}
