//! `status`: everything that an operator needs, on one screen.

mod advice;
mod alerts;
mod budgets;
mod chat;
mod figures;
mod limits;
mod operations;
mod text;
mod totals;

use std::slice;

pub(super) use advice::on_health;
pub use alerts::AlertStatus;
pub use budgets::{BudgetStatus, BudgetUse};
pub use figures::{Advice, Job, KindTotals, LargeSession, Limits, Rules, Space, Spool, Status, StoreStatus, Totals};
pub use limits::besides_conversations;
pub use operations::{ClaimedKey, OpenOperation, ToErase};
pub use text::{OldSession, OldText, TextRetention, TextToErase, TextUnderRule};

use super::budgets::Standing;
use super::{Runner, health};
use crate::apply::lock::{self, Lock};
use crate::apply::{Env, GatewayStatus, PluginStatus};
use crate::base::Result;
use crate::config::StorePaths;
use crate::config::jobs::JobConfig;
use crate::gateway::StateDir;
use crate::jobs::{Pass, holds, retention};
use crate::model::{AgentId, Worded};
use crate::policy::Session;
use crate::policy::holds::Conflicts;
use crate::policy::live::Ability;
use crate::policy::retention::{Decision, Options};
use crate::policy::step::Change;
use crate::spool::Queue;
use crate::store::{Format, IN_POSTGRES, Shape};

/// What the stores themselves need of the operator.
#[derive(Default)]
struct StoreAdvice {
    faults: Vec<Advice>,
    /// The agents whose store is a starter.
    starters: Vec<AgentId>,
    limits: Vec<Advice>,
    conflicts: Conflicts,
    /// How many sessions the next pass pins.
    pins_due: usize,
}

pub fn status(runner: &Runner) -> Result<Status> {
    let jobs = runner.load_jobs()?;
    runner.read("status", |pass| {
        let (env, directory) = (pass.env, pass.env.directory);
        let stores = directory.stores(pass.agent)?;
        let conflicts = Conflicts::in_settings(&directory.settings, env.capabilities());
        let (mut totals, mut store_advice) = (Totals::default(), StoreAdvice { conflicts, ..StoreAdvice::default() });
        totals.text_retention = TextRetention::new(&directory.settings);
        // First, as opening a store makes files beside it.
        totals.add_files(pass)?;
        let rows = stores.iter().map(|store| add_store(pass, store, &mut totals, &mut store_advice)).collect();
        let first_store = stores.first().cloned().unwrap_or_else(|| directory.layout.store(&AgentId::main()));
        let daemon_run_by = lock::daemon_run_by(&directory.paths);
        let daemon_running = daemon_run_by.is_some();
        let standing = Standing::read(runner, pass)?;
        let budget_row = |tally| BudgetStatus::of(tally, &standing, &directory.settings.zone);
        let mut status = Status {
            state_dir: directory.paths.state.to_string_lossy().into_owned(),
            gateway: GatewayStatus::of(env, &first_store)?,
            plugin: PluginStatus::of(env),
            rules: rules(directory),
            daemon_running,
            daemon_run_by,
            alerts: AlertStatus::of(env, daemon_running)?,
            budgets: standing.counted.tallies.iter().map(budget_row).collect(),
            stores: rows,
            totals,
            spool: spool(directory)?,
            operations: operations::open(pass)?,
            jobs: jobs.iter().map(|config| job(env, config)).collect::<Result<_>>()?,
            attention: Vec::new(),
            now: env.now(),
        };
        if !daemon_running {
            status.jobs.iter_mut().for_each(|job| job.next_run_at = None);
        }
        status.attention = [
            store_advice.faults,
            operations::advice(&status, directory),
            text::advice(&status, directory),
            advice::on_starters(directory, &store_advice.starters),
            advice::on_setup(&status, directory),
            chat::advice(env),
            advice::on_holds(&status, directory, &store_advice.conflicts, store_advice.pins_due),
            status.alerts.advice(),
            budgets::advice(&standing, &status.budgets, daemon_running, status.now),
            advice::on_jobs(&status),
            advice::on_health(&status),
            advice::on_spool(&status),
            advice::on_resets(directory),
            advice::on_due_work(&status, directory),
            store_advice.limits,
            limits::on_space(&status, directory),
        ]
        .into_iter()
        .flatten()
        .collect();
        Ok(status)
    })
}

/// A store that cannot be read gets an error in its row, and hides no other.
fn add_store(pass: Pass, store: &StorePaths, totals: &mut Totals, advice: &mut StoreAdvice) -> StoreStatus {
    let (catalog, agent) = (pass.env.catalog(store), &store.agent);
    let mut row = StoreStatus {
        agent_id: agent.clone(),
        path: catalog.path().to_string_lossy().into_owned(),
        format: "unreadable".to_owned(),
        import_pending: catalog.awaits_import(),
        error: None,
    };
    if pass.env.directory.is_in_postgres(pass.env.stores, store) {
        return StoreStatus { format: "PostgreSQL".to_owned(), error: Some(IN_POSTGRES.to_owned()), ..row };
    }
    let shape = match measure_store(pass, store, totals, advice) {
        Ok(shape) => shape,
        Err(error) => {
            row.error = Some(error.to_string());
            advice.faults.push(Advice::new(error.to_string(), "mend the store, then run `sessionwarden status` again"));
            return row;
        }
    };
    row.format = match &shape {
        Some(shape) => shape.describe(),
        None if store.has_pending_index() => "sessions.json".to_owned(),
        None => "empty".to_owned(),
    };
    if row.import_pending {
        let problem = format!("agent {agent} has a sessions.json, with which a 2026.8 or later gateway will not start");
        advice.faults.push(Advice::new(problem, "run `sessionwarden import`"));
    } else if shape.is_some_and(|shape| shape.format == Format::Starter) {
        advice.starters.push(agent.clone());
    }
    row
}

fn measure_store(
    pass: Pass,
    store: &StorePaths,
    totals: &mut Totals,
    advice: &mut StoreAdvice,
) -> Result<Option<std::sync::Arc<Shape>>> {
    let (env, agent, now) = (pass.env, &store.agent, pass.env.now());
    let (usage, options) = (env.catalog(store).usage()?, Options::default());
    let (mut sifter, holds) = (retention::sifter(env, store, &options)?, holds::policy(env, agent));
    let mut protected = limits::Protected::default();
    let mut add_session = |session: &Session, decision: &Decision| {
        totals.add_session(env, agent, session, decision, &usage);
        protected.add(session, decision);
        advice.conflicts.add_store(holds, slice::from_ref(session), &|| env.can(Ability::Hold));
        let steps = holds.plan(slice::from_ref(session), now).steps;
        advice.pins_due += steps.iter().filter(|step| matches!(step.change, Change::Pin)).count();
    };
    // One pass over the sessions serves both.
    let examined = health::examine(env, store, None, None, |session| {
        if let Some(decision) = sifter.add(session) {
            add_session(session, &decision);
        }
        false
    });
    let findings = examined?.findings;
    let (sessions, decisions) = sifter.finish(|| env.can(Ability::Archive));
    sessions.into_iter().zip(decisions).for_each(|(session, decision)| add_session(&session, &decision));
    totals.health.add(findings.into_iter().map(|finding| finding.check));
    advice.limits.extend(limits::on_full_cap(env.directory, agent, protected));
    advice.limits.extend(limits::on_size_limit(env, store, &usage.contents)?);
    totals.to_erase.add(&retention::waiting_erasures(env, store)?, now);
    if let Some(text) = &mut totals.text_retention {
        text.add_store(env, store)?;
    }
    totals.add_usage(&store.agent, &usage);
    // A database that all agents share counts once.
    if store.agent == store.database_owner || pass.agent.is_some() {
        totals.add_database(&usage);
    }
    Ok(usage.shape)
}

fn rules(directory: &StateDir) -> Rules {
    let (settings, maintenance) = (&directory.settings, &directory.settings.maintenance);
    let limits = Limits {
        mode: maintenance.mode,
        prune_after: maintenance.prune_after,
        max_entries: maintenance.max_entries,
        retention_rules: settings.retention_rules.len(),
        archive_retention: maintenance.archive_retention,
        max_disk_bytes: maintenance.size_limit.map(|limit| limit.max_bytes),
    };
    Rules {
        set: settings.rules,
        assumed: settings.traits.assumed,
        reason: directory.rules_reason.clone(),
        timezone: settings.zone.name.clone(),
        limits,
    }
}

fn spool(directory: &StateDir) -> Result<Spool> {
    let queue = Queue::at(&directory.paths);
    let (waiting, oldest_at) = queue.depth()?;
    let set_aside = queue.count_set_aside()?;
    Ok(Spool { waiting, oldest_at, set_aside: set_aside.files, failed_turns: set_aside.failed_turns })
}

fn job(env: Env, config: &JobConfig) -> Result<Job> {
    Ok(Job {
        name: config.name,
        enabled: config.enabled,
        running: Lock::is_held(&env.directory.paths, config.name.word()),
        last_run: env.journal.last_run(config.name)?,
        next_run_at: config.next_tick(env.now()),
    })
}
