//! `audit`: unsafe or ineffective settings, each with its fix.

use std::os::unix::fs::MetadataExt;

use serde::Serialize;

use super::budgets::{Counted, Standing};
use super::{Runner, alerts};
use crate::apply::Env;
use crate::base::{Error, Result};
use crate::config::{StorePaths, default_zone};
use crate::gateway::{StateDir, paired_senders};
use crate::jobs::{Pass, holds};
use crate::journal::Outcome;
use crate::model::shell::for_shell;
use crate::model::{Span, Timestamp};
use crate::policy::audit::{self, BudgetNeeds, Finding, UnmatchedKeys};
use crate::policy::holds::Conflicts;
use crate::policy::live::Ability;

#[derive(Serialize)]
pub struct Audit {
    pub findings: Vec<Finding>,
}

impl Audit {
    pub fn outcome(&self) -> Outcome {
        if self.findings.is_empty() { Outcome::Done } else { Outcome::Partial }
    }
}

pub fn audit(runner: &Runner) -> Result<Audit> {
    runner.read("audit", |pass| {
        let directory = pass.env.directory;
        let stores = directory.stores(pass.agent)?;
        let mut findings = Vec::new();
        let mut in_stores = Vec::new();
        let mut conflicts = Conflicts::in_settings(&directory.settings, pass.env.capabilities());
        for store in &stores {
            match add_conflicts(pass.env, store, &mut conflicts).and_then(|()| shared_in_store(pass.env, store)) {
                Ok(found) => in_stores.extend(found),
                Err(error) => findings.push(unreadable(&error)),
            }
        }
        let by_config = audit::shared_by_config(&directory.settings, |channel, account| {
            paired_senders(directory, channel, account)
                .inspect_err(|error| findings.push(unreadable(error)))
                .unwrap_or_default()
        });
        findings.extend(by_config);
        findings.extend(in_stores);
        findings.extend(audit::identity_links(&directory.settings));
        findings.extend(audit::dead_reset_rules(&directory.settings));
        findings.extend(audit::text_left(&directory.settings));
        findings.extend(unmatched_keys(pass.env));
        findings.extend(conflicts.findings(&directory.settings));
        findings.extend(idle_budgets(runner, pass).unwrap_or_else(|error| vec![unreadable(&error)]));
        findings.extend(zone_differs(directory, pass.env.now()));
        findings.extend(loose_modes(directory, &stores));
        Ok(Audit { findings })
    })
}

fn unreadable(error: &Error) -> Finding {
    Finding::new("unreadable", error.to_string(), "mend it, then audit again")
}

fn add_conflicts(env: Env, store: &StorePaths, conflicts: &mut Conflicts) -> Result<()> {
    if !env.directory.settings.retention_rules.is_empty() {
        let sessions = env.catalog(store).sessions()?.sessions;
        conflicts.add_store(holds::policy(env, &store.agent), &sessions, &|| env.can(Ability::Hold));
    }
    Ok(())
}

/// A rule is for every agent, so this ignores `--agent`. One that has deleted all that it matched is doing its work.
fn unmatched_keys(env: Env) -> Vec<Finding> {
    let mut unmatched = UnmatchedKeys::of(&env.directory.settings);
    let mut search = || -> Result<()> {
        for store in env.directory.stores(None)? {
            if unmatched.is_empty() {
                break;
            }
            env.catalog(&store).sessions()?.sessions.iter().for_each(|session| unmatched.see(&session.key));
            env.journal.deletions_by_key(&store.agent, None)?.keys().for_each(|key| unmatched.see(key));
        }
        Ok(())
    };
    match search() {
        Ok(()) => unmatched.findings().collect(),
        Err(error) => vec![unreadable(&Error::failed(format!("the keys of the rules cannot be checked: {error}")))],
    }
}

fn idle_budgets(runner: &Runner, pass: Pass) -> Result<Vec<Finding>> {
    let (directory, Standing { counted, obstacles, .. }) = (pass.env.directory, Standing::read(runner, pass)?);
    let agents = &directory.config.root().raw()["agents"];
    let by_name = agents["entries"].as_object().into_iter().flat_map(|entries| entries.values());
    let mut blocks = by_name.chain(agents["list"].as_array().into_iter().flatten()).chain([&agents["defaults"]]);
    let needs = BudgetNeeds {
        obstacles: &obstacles,
        owners: &alerts::owners(directory),
        are_alerts_on: directory.worker.alerts,
        isolates_heartbeats: blocks.any(|agent| agent["heartbeat"]["isolatedSession"] == true),
    };
    let unread = counted.unread.iter().map(|agent| unreadable(&Error::failed(Counted::describe_unread(agent))));
    Ok(audit::idle_budgets(&counted.tallies, &needs).into_iter().chain(unread).collect())
}

fn shared_in_store(env: Env, store: &StorePaths) -> Result<Vec<Finding>> {
    let Some(reader) = env.catalog(store).database()? else { return Ok(Vec::new()) };
    Ok(audit::shared_in_store(&env.directory.settings, reader.current_correspondents()?))
}

/// `TZ` alone is no finding, as a gateway in the same environment has it too. Two names for one zone are none either,
/// so this compares the clocks through a year.
fn zone_differs(directory: &StateDir, now: Timestamp) -> Option<Finding> {
    let ours = directory.worker.timezone.as_ref()?;
    let usual = default_zone().ok()?;
    if (0..366).map(|day| now + Span::days(day)).all(|at| ours.offset(at) == usual.offset(at)) {
        return None;
    }
    let problem = format!(
        "the worker's file sets the zone {}, but programs here keep time in {}, so worker and gateway may reset at \
         different hours",
        ours.name, usual.name
    );
    let fix = format!("take timezone out of the worker's file, or run both gateway and worker with TZ={}", ours.name);
    Some(Finding::new("zone-differs", problem, fix))
}

fn loose_modes(directory: &StateDir, stores: &[StorePaths]) -> Vec<Finding> {
    let paths = &directory.paths;
    let ours = [paths.state.clone(), paths.config.clone(), paths.worker.clone(), paths.journal()];
    let theirs = stores.iter().flat_map(|store| [store.database.clone(), store.index.clone()]);
    let finding = |path: std::path::PathBuf| {
        let file = path.metadata().ok().filter(|file| file.mode() & 0o077 != 0)?;
        let problem = format!("{} has mode {:o}, which lets other users in", path.display(), file.mode() & 0o777);
        Some(Finding::new(
            "loose-mode",
            problem,
            format!("chmod {} {}", if file.is_dir() { 700 } else { 600 }, for_shell(&path)),
        ))
    };
    ours.into_iter().chain(theirs).filter_map(finding).collect()
}
