//! Applies `resetArchiveRetention` and `maxDiskBytes`. What may go is decided in `policy::disk_limits`.

use serde::Serialize;

use super::Holdings;
use crate::apply::Env;
use crate::apply::reclaim::{self, Destroyed};
use crate::base::Result;
use crate::config::StorePaths;
use crate::jobs::retention::list_withheld;
use crate::jobs::{Count, Pass, Report};
use crate::model::units::show_size;
use crate::policy::disk_limits::{self, SizeState};
use crate::policy::plan;
use crate::policy::retention::{Mode, Options};
use crate::policy::step::TranscriptUsers;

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

pub fn enforce_limits(
    pass: Pass,
    store: &StorePaths,
    options: &Options,
    report: &mut Report,
) -> Result<Option<DiskBudget>> {
    let limits = &pass.env.directory.settings.maintenance;
    let has_limits = limits.archive_retention.is_some() || limits.size_limit.is_some();
    if has_limits && store.is_shared {
        // One agent's sessions do not show all that is protected there.
        report
            .note("all agents share this database, so maxDiskBytes and resetArchiveRetention are left to the gateway");
        return Ok(None);
    }
    let budget = if has_limits { plan_and_destroy(pass.env, store, options, report) } else { Ok(None) };
    if let Err(error) = reclaim::rewrite_if_due(pass.env, store, report) {
        report.error(&error);
    }
    budget
}

fn plan_and_destroy(
    env: Env,
    store: &StorePaths,
    options: &Options,
    report: &mut Report,
) -> Result<Option<DiskBudget>> {
    let limits = &env.directory.settings.maintenance;
    // Only a command prints the figures.
    if let (Some(limit), None, false) = (limits.size_limit, limits.archive_retention, options.is_command)
        && Holdings::are_surely_within(env, store, limit.max_bytes)?
    {
        return Ok(None);
    }
    let listing = env.catalog(store).sessions()?;
    let holdings = Holdings::read(env, store, &listing)?;
    let (users, mode) = (TranscriptUsers::of(&listing.sessions), options.mode(&env.directory.settings));
    reclaim::with_limits(env, holdings.inventory(store, &listing), options, |limits| {
        destroy(env, store, limits, &users, mode, report)
    })
}

fn destroy(
    env: Env,
    store: &StorePaths,
    limits: &disk_limits::Plan,
    users: &TranscriptUsers,
    mode: Mode,
    report: &mut Report,
) -> Result<Option<DiskBudget>> {
    let (agent, settings) = (&store.agent, &env.directory.settings);
    report.due(limits.next_due);
    let plan = plan::destroy(&limits.victims, users, mode);
    list_withheld(env, store, &plan, report);
    let mut destroyed = Destroyed::all_of(&limits.victims);
    if !plan.steps.is_empty() {
        destroyed = reclaim::destroy(env, store, limits, users, report)?;
        if destroyed.transcripts > 0 {
            report.count(Count::Destroyed, destroyed.transcripts);
        }
    }

    let Some(limit) = settings.maintenance.size_limit else { return Ok(None) };
    if matches!(limits.size_state, SizeState::OutOfReach { .. }) {
        let (size, max) = (show_size(limits.used_bytes), show_size(limit.max_bytes));
        report.note(format!(
            "agent {agent}: {size} is over maxDiskBytes ({max}), which cannot be met, so nothing is destroyed for it; \
             `sessionwarden status` says what fills the store"
        ));
    }
    Ok(Some(DiskBudget {
        total_bytes_before: limits.used_bytes,
        total_bytes_after: limits.used_bytes.saturating_sub(destroyed.bytes),
        removed_files: destroyed.archives,
        removed_entries: destroyed.sessions,
        freed_bytes: destroyed.bytes,
        max_bytes: limit.max_bytes,
        high_water_bytes: limit.high_water_bytes,
        over_budget: limits.used_bytes > limit.max_bytes,
    }))
}
