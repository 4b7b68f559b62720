//! The figures behind `status`. Their JSON form is documented in docs/commands.md.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::plugin::PluginStatus;
use super::space::OverBudget;
use crate::apply::{Env, Link};
use crate::base::Result;
use crate::config::StorePaths;
use crate::config::jobs::{JobConfig, JobName};
use crate::gateway::Access;
use crate::jobs::usage::Usage;
use crate::jobs::{Pass, legacy_import};
use crate::journal::JobRun;
use crate::policy::key::Kind;
use crate::policy::retention::{self, Action, Decision, Maintenance, Protection, Reason};
use crate::policy::{Millis, RuleSet, Session};
use crate::spool::Queue;
use crate::store::Contents;

const LARGEST_SHOWN: usize = 3;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub state_dir: String,
    pub gateway: Gateway,
    pub plugin: PluginStatus,
    pub rules: Rules,
    pub daemon_running: bool,
    pub stores: Vec<Store>,
    pub kinds: BTreeMap<Kind, KindTotals>,
    /// Older than `pruneAfter`, or due to be archived, but kept, by what protects them.
    pub overdue_but_protected: BTreeMap<Protection, usize>,
    pub space: Space,
    pub largest: Vec<Large>,
    pub spool: Spool,
    pub jobs: Vec<Job>,
    pub attention: Vec<super::advice::Advice>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gateway {
    pub has_run: bool,
    pub release: Option<String>,
    pub file_backed: bool,
    pub running: bool,
    /// `direct`, `live` or `wait`.
    pub access: &'static str,
    pub detail: String,
}

#[derive(Serialize)]
pub struct Rules {
    pub set: RuleSet,
    pub reason: String,
    pub timezone: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Store {
    pub agent_id: String,
    pub path: String,
    pub format: String,
    pub import_pending: bool,
    pub error: Option<String>,
    #[serde(skip)]
    pub over_budget: Option<OverBudget>,
    #[serde(skip)]
    pub full_cap: Option<FullCap>,
}

/// Protected sessions alone fill `maxEntries`.
#[derive(Clone, Copy)]
pub struct FullCap {
    pub protected: usize,
    /// Of those that a retention rule could archive.
    pub commonest_kind: Option<Kind>,
}

impl FullCap {
    fn of(sessions: &[Session], decisions: &[Decision], limits: &Maintenance) -> Option<Self> {
        let protected = retention::protected_over_cap(decisions, limits)?;
        let mut counts: BTreeMap<Kind, usize> = BTreeMap::new();
        for (session, decision) in sessions.iter().zip(decisions) {
            if decision.fills_cap && matches!(decision.reason, Reason::Protected(by) if by.yields_to_rules()) {
                *counts.entry(session.kind()).or_default() += 1;
            }
        }
        let commonest_kind = counts.into_iter().max_by_key(|(_, count)| *count).map(|(kind, _)| kind);
        Some(Self { protected, commonest_kind })
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KindTotals {
    pub active: usize,
    pub archived: usize,
    /// The next retention pass takes these.
    pub due: usize,
    /// Older than `pruneAfter`, but protected.
    pub overdue: usize,
    pub bytes: u64,
    /// The part of `bytes` in sessions that are overdue or archived, or about to be, and that no rule speaks of.
    #[serde(skip)]
    pub idle_bytes: u64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Space {
    pub live_bytes: u64,
    pub contents: Contents,
    pub free_bytes: u64,
    pub wal_bytes: u64,
    pub legacy_bytes: u64,
    pub archives: usize,
    pub archive_bytes: u64,
    pub unreferenced_files: usize,
    pub unreferenced_bytes: u64,
    pub journal_bytes: u64,
    /// The files that imports have kept.
    pub originals_bytes: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Large {
    pub agent_id: String,
    pub key: String,
    pub bytes: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spool {
    pub waiting: usize,
    pub oldest_at: Option<Millis>,
    pub set_aside: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub name: JobName,
    pub enabled: bool,
    pub last_run: Option<JobRun>,
    pub next_run_at: Option<Millis>,
}

pub fn survey(pass: Pass, jobs: &[JobConfig]) -> Result<Status> {
    let (env, site) = (pass.env, pass.env.site);
    let queue = Queue::at(&site.paths);
    let ((waiting, oldest_at), daemon_running) = (queue.depth()?, crate::apply::lock::is_daemon_running(&site.paths));
    let job = |job: &JobConfig| {
        let next_run_at = job.next_tick(env.now()).filter(|_| daemon_running);
        Ok(Job { name: job.name, enabled: job.enabled, last_run: env.journal.last_run(job.name)?, next_run_at })
    };
    let stores = site.stores(pass.agent)?;
    let mut status = Status {
        state_dir: site.paths.state.to_string_lossy().into_owned(),
        gateway: gateway(env, stores.first())?,
        plugin: PluginStatus::of(env),
        rules: Rules {
            set: site.settings.rules,
            reason: site.rules_reason.clone(),
            timezone: site.settings.zone.name.clone(),
        },
        daemon_running,
        stores: Vec::new(),
        kinds: BTreeMap::new(),
        overdue_but_protected: BTreeMap::new(),
        space: Space {
            journal_bytes: site.paths.journal().metadata().map_or(0, |file| file.len()),
            ..Space::default()
        },
        largest: Vec::new(),
        spool: Spool { waiting, oldest_at, set_aside: queue.count_set_aside()? },
        jobs: jobs.iter().map(job).collect::<Result<_>>()?,
        attention: Vec::new(),
    };
    for (_, index) in legacy_import::indexes(pass)? {
        // A folder that cannot be listed must not cost the whole status.
        status.space.originals_bytes += crate::legacy::originals_bytes(&index).unwrap_or(0);
    }
    for store in &stores {
        let mut row = Store {
            agent_id: store.agent.clone(),
            path: crate::ops::store_file(site, store).to_string_lossy().into_owned(),
            format: "unreadable".to_owned(),
            import_pending: !site.gateway.file_backed && crate::legacy::has_index(store),
            error: None,
            over_budget: None,
            full_cap: None,
        };
        row.error = add_store(&mut status, &mut row, pass, store).err().map(|error| error.to_string());
        status.stores.push(row);
    }
    Ok(status)
}

fn gateway(env: Env, store: Option<&StorePaths>) -> Result<Gateway> {
    let (gateway, fallback) = (&env.site.gateway, env.site.layout.store(crate::policy::ids::MAIN_AGENT));
    let (access, detail) = match env.access(store.unwrap_or(&fallback))? {
        Access::Direct => ("direct", "changes are written straight to the store".to_owned()),
        Access::Live => match Link::describe(env.site) {
            Ok(way) => ("live", format!("changes go through its RPC at {way}")),
            Err(error) => ("wait", format!("changes wait: {error}")),
        },
        Access::Wait(reason) => ("wait", format!("changes wait: {reason}")),
    };
    let release = gateway.release.map(|release| release.to_string());
    Ok(Gateway {
        has_run: gateway.has_run,
        release,
        file_backed: gateway.file_backed,
        running: gateway.running,
        access,
        detail,
    })
}

/// Adds one store's figures to the totals, and fills in its row.
fn add_store(status: &mut Status, row: &mut Store, pass: Pass, store: &StorePaths) -> Result<()> {
    let env = pass.env;
    let (settings, now) = (&env.site.settings, env.now());
    let listing = env.catalog(store).sessions()?;
    let sessions = &listing.sessions;
    let usage = Usage::measure(env, store, sessions)?;
    row.over_budget = OverBudget::of(env, store, &listing, usage.contents)?;
    let bytes = usage.bytes_by_key(sessions);
    let decisions = crate::jobs::retention::decisions(env, store, sessions);
    row.full_cap = FullCap::of(sessions, &decisions, &settings.maintenance);
    for (session, decision) in sessions.iter().zip(decisions) {
        let totals = status.kinds.entry(session.kind()).or_default();
        *(if session.facts.is_archived() { &mut totals.archived } else { &mut totals.active }) += 1;
        let size = bytes.get(session.key.as_str()).unwrap_or(&0);
        totals.bytes += size;
        totals.due += usize::from(decision.action != Action::Keep);
        let is_overdue = !session.facts.is_archived()
            && session.updated_at().is_some_and(|at| at + settings.maintenance.prune_after < now);
        let is_exempt = matches!(decision.reason, Reason::Protected(by) if is_overdue && by.yields_to_rules());
        if (is_exempt || session.facts.is_archived() || decision.action.archive_reason().is_some())
            && !settings.retention_rules.iter().any(|rule| rule.matches(&store.agent, session))
        {
            totals.idle_bytes += size;
        }
        if let Reason::Protected(protection) = decision.reason
            && (is_overdue || protection == Protection::LeftToGateway)
        {
            totals.overdue += 1;
            *status.overdue_but_protected.entry(protection).or_default() += 1;
        }
    }
    status.largest.extend(bytes.into_iter().map(|(key, bytes)| Large {
        agent_id: store.agent.clone(),
        key: key.to_owned(),
        bytes,
    }));
    status.largest.sort_by(|a, b| (Reverse(a.bytes), &a.key).cmp(&(Reverse(b.bytes), &b.key)));
    status.largest.truncate(LARGEST_SHOWN);
    let space = &mut status.space;
    // A database that all agents share counts once.
    if store.agent == store.database_owner || pass.agent.is_some() {
        space.live_bytes += usage.space.live_bytes;
        space.contents += usage.contents;
        space.free_bytes += usage.space.free_bytes;
        space.wal_bytes += usage.space.wal_bytes;
    }
    space.legacy_bytes += usage.legacy_bytes;
    space.archives += usage.archives.len();
    space.archive_bytes += usage.archive_file_bytes;
    space.unreferenced_files += usage.unreferenced.files.len();
    space.unreferenced_bytes += usage.unreferenced.bytes();
    row.format = usage.schema.map_or_else(
        || if crate::legacy::has_index(store) { "sessions.json" } else { "empty" }.to_owned(),
        |schema| schema.describe(),
    );
    Ok(())
}
