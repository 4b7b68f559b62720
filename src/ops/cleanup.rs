//! `cleanup`: retention and the limits now, with the JSON fields of the gateway's own command.

use indexmap::IndexMap;
use serde::Serialize;

use super::{Runner, chosen_stores, locate, routing_changes};
use crate::base::Result;
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::jobs::reclaim::{self, DiskBudget};
use crate::jobs::retention::{self, Sweep, Totals};
use crate::jobs::{Count, Pass, Report, legacy_import};
use crate::model::{AgentId, SessionKey, Span};
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::retention::{Action, Mode, Options};

#[derive(Default)]
pub struct Request {
    pub dry_run: bool,
    /// Apply the plan even under `mode: "warn"`.
    pub enforce: bool,
    pub fix_dm_scope: bool,
    pub fix_missing: bool,
    /// Sessions to leave alone, with or without `agent:<id>:`.
    pub active_keys: Vec<String>,
    pub all_agents: bool,
    /// Fill in each store's `actions`.
    pub list_actions: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cleanup {
    pub all_agents: bool,
    pub mode: Mode,
    pub dry_run: bool,
    pub stores: Vec<StoreCleanup>,
    #[serde(skip)]
    pub report: Report,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreCleanup {
    pub agent_id: AgentId,
    pub store_path: String,
    pub mode: Mode,
    pub dry_run: bool,
    pub before_count: usize,
    pub after_count: usize,
    #[serde(flatten)]
    pub taken: Taken,
    pub unreferenced_artifacts: UnreferencedArtifacts,
    pub would_mutate: bool,
    pub disk_budget: Option<DiskBudget>,
    pub totals: Totals,
    /// Absent in a dry run.
    #[serde(flatten)]
    pub application: Option<Application>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actions: Option<IndexMap<SessionKey, Action>>,
}

/// How many sessions went, by the reason.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Taken {
    pub missing: usize,
    pub dm_scope_retired: usize,
    pub model_run_pruned: usize,
    pub archived: usize,
    pub cap_archived: usize,
    pub pruned: usize,
    pub capped: usize,
}

/// The gateway removes such files. The worker keeps them all.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnreferencedArtifacts {
    pub scanned_files: usize,
    pub removed_files: usize,
    pub freed_bytes: u64,
    pub older_than_ms: Span,
    pub kept_files: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub applied: bool,
    pub applied_count: usize,
}

pub fn cleanup(runner: &Runner, request: &Request) -> Result<Cleanup> {
    let jobs = [JobName::LegacyImport, JobName::Retention, JobName::Reclaim];
    runner.run("cleanup", request.dry_run, &jobs, |pass| {
        let options = Options {
            active_keys: request.active_keys.iter().map(|typed| Ok(locate(pass, typed)?.key)).collect::<Result<_>>()?,
            fix_dm_scope: request.fix_dm_scope,
            routing_changed_at: routing_changes::changed_at(pass.env)?,
            enforce: request.enforce,
            is_command: true,
            ..Options::default()
        };
        let mode = options.mode(&pass.env.directory.settings);
        let retention = retention::Request { options, fix_missing: request.fix_missing };
        let chosen = chosen_stores(pass, request.all_agents)?;
        let (mut report, mut stores) = (Report::default(), Vec::new());
        let goes_ahead = chosen.len() > 1 && !request.dry_run && pass.env.can(Ability::Archive);
        // Whatever stops it here, `clean` meets again and reports.
        let archive_ahead = |store| goes_ahead.then(|| retention::archive_ahead(pass.env, store, &retention).ok());
        for (store, deletions) in chosen.iter().zip(Vec::from_iter(chosen.iter().map(archive_ahead))) {
            drop(deletions);
            match clean(pass, store, request, &retention, &mut report) {
                Ok(cleaned) => stores.push(cleaned),
                Err(error) if chosen.len() == 1 => return Err(error),
                Err(error) => report.error(&error),
            }
        }
        reclaim::rewrite_journal(pass, &mut report);
        report.any_success = !stores.is_empty();
        Ok(Cleanup { all_agents: request.all_agents, mode, dry_run: request.dry_run, stores, report })
    })
}

fn clean(
    pass: Pass,
    store: &StorePaths,
    request: &Request,
    retention: &retention::Request,
    report: &mut Report,
) -> Result<StoreCleanup> {
    let (env, directory) = (pass.env, pass.env.directory);
    legacy_import::import_if_due(pass, store, report)?;
    let store = &directory.layout.store(&store.agent);
    let erased_before = report.counts.get(&Count::ErasedConversations).copied().unwrap_or(0);
    let Sweep { sessions, planned, done } = retention::sweep(env, store, retention, report)?;
    let erases_text = report.counts.get(&Count::ErasedConversations).is_some_and(|erased| *erased > erased_before);
    let disk_budget = reclaim::enforce_limits(pass, store, &retention.options, report)?;

    // Under `warn` a real run reports what it did, which is nothing, and a dry run what `enforce` would do.
    let mode = retention.options.mode(&directory.settings);
    let actions = if request.dry_run { planned } else { done };
    let destroyed = match &disk_budget {
        Some(budget) if mode == Mode::Enforce || request.dry_run => budget.removed_entries,
        _ => 0,
    };
    let totals = Totals::after(&sessions, &actions);
    let after_count = (totals.active + totals.archived).saturating_sub(destroyed);
    let frees_bytes = disk_budget.as_ref().is_some_and(|budget| budget.freed_bytes > 0);
    Ok(StoreCleanup {
        agent_id: store.agent.clone(),
        store_path: pass.env.catalog(store).path().to_string_lossy().into_owned(),
        mode,
        dry_run: request.dry_run,
        before_count: sessions.len(),
        after_count,
        taken: Taken::by(&actions),
        unreferenced_artifacts: UnreferencedArtifacts::find(pass, store, &sessions)?,
        would_mutate: frees_bytes || erases_text || actions.iter().any(|action| *action != Action::Keep),
        disk_budget,
        totals,
        application: (!request.dry_run).then_some(Application { applied: true, applied_count: after_count }),
        actions: request.list_actions.then(|| sessions.into_iter().map(|session| session.key).zip(actions).collect()),
    })
}

impl Taken {
    fn by(actions: &[Action]) -> Self {
        let count = |wanted: &[Action]| actions.iter().filter(|action| wanted.contains(action)).count();
        Self {
            missing: count(&[Action::PruneMissing]),
            dm_scope_retired: count(&[Action::RetireDmScope]),
            model_run_pruned: count(&[Action::PruneModelRun]),
            archived: count(&[Action::ArchiveDashboard, Action::ArchiveAge]),
            cap_archived: count(&[Action::ArchiveCap]),
            pruned: count(&[Action::PruneStale]),
            capped: count(&[Action::CapOverflow, Action::ArchiveCap]),
        }
    }
}

impl UnreferencedArtifacts {
    fn find(pass: Pass, store: &StorePaths, sessions: &[Session]) -> Result<Self> {
        let loose = pass.env.catalog(store).loose_files_of(sessions)?;
        Ok(Self {
            scanned_files: loose.scanned,
            older_than_ms: pass.env.directory.settings.maintenance.prune_after,
            kept_files: loose.unreferenced.len(),
            ..Self::default()
        })
    }
}
