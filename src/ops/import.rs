//! `import`: the legacy import now, with every repair listed.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Runner;
use crate::apply::import::{self, Occasion, Permission, Summary, may_import};
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::config::layout::Imported;
use crate::jobs::legacy_import::{self, ImportCheck};
use crate::jobs::{Pass, Report};
use crate::journal::Outcome;
use crate::legacy::Flaw;
use crate::model::AgentId;

pub struct Request<'a> {
    pub dry_run: bool,
    /// Convert the directory of a stopped file-backed gateway.
    pub upgrade: bool,
    /// Go on where an index is missing or cannot be read.
    pub recover: bool,
    /// The gateway's program, if not the `openclaw` on `PATH`.
    pub openclaw: Option<&'a Path>,
    pub progress: &'a dyn Fn(Progress),
}

impl<'a> Request<'a> {
    fn for_one_store(&self) -> import::Request<'a> {
        import::Request { recover: self.recover, upgrade: self.upgrade, openclaw: self.openclaw, progress: &|_, _| {} }
    }
}

/// How many bytes of an agent's transcripts have been read.
pub struct Progress<'a> {
    pub agent: &'a AgentId,
    pub done: u64,
    pub total: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Import {
    pub dry_run: bool,
    pub outcome: Outcome,
    pub needs_doctor: bool,
    pub stores: Vec<StoreImport>,
    /// The agents whose starter the gateway's importer has turned into a store of its own.
    pub handed_over: Vec<AgentId>,
    pub notes: Vec<String>,
    /// The faults and waits of all stores, and the notes.
    #[serde(skip)]
    pub report: Report,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreImport {
    #[serde(flatten)]
    pub summary: Summary,
    pub skipped: usize,
    pub missing_transcripts: usize,
}

#[derive(Serialize)]
pub struct Verification {
    pub outcome: Outcome,
    pub imports: Vec<ImportCheck>,
    /// The indexes that have not been imported.
    pub pending: Vec<String>,
}

impl Verification {
    pub fn mismatches(&self) -> usize {
        self.imports.iter().map(|check| check.mismatches.len()).sum()
    }
}

pub fn import(runner: &Runner, request: &Request) -> Result<Import> {
    if request.upgrade && runner.options.agent.is_some() {
        return Err(Error::usage("--upgrade converts the whole directory; leave out --agent"));
    }
    let occasion = if request.upgrade { Occasion::Upgrade } else { Occasion::Command };
    // Asked before any lock is taken, so that a refusal, or having nothing to do, creates nothing.
    let (has_work, permission) = runner.read("import", |pass| {
        let has_upgrade = request.upgrade && pass.env.capabilities().file_backed;
        let has_work = !pending_indexes(pass)?.is_empty()
            || request.recover
            || has_upgrade
            || !refused_starters(pass, request)?.is_empty();
        Ok((has_work, may_import(pass.env, occasion)?))
    })?;
    let only_reads = request.dry_run || !has_work;
    if !only_reads && let Permission::Refused(refusal) = permission {
        return Err(refusal);
    }
    runner.run("import", only_reads, &[JobName::LegacyImport], |pass| {
        let mut report = Report::default();
        // The gateway has been looked for again.
        if has_work && let Permission::Refused(refusal) = may_import(pass.env, occasion)? {
            import::importer(pass.env).refuse(refusal, &mut report)?;
        }
        let stores = import_indexes(pass, request, &mut report)?;
        let handed_over = hand_over_starters(pass, request, &mut report)?;
        let needs_doctor = finish(pass, request, &stores, &mut report)?;
        let (outcome, notes) = (report.outcome(), report.notes.iter().cloned().collect());
        Ok(Import { dry_run: request.dry_run, outcome, needs_doctor, stores, handed_over, notes, report })
    })
}

fn pending_indexes(pass: Pass) -> Result<Vec<PathBuf>> {
    let indexes = legacy_import::indexes_not_kept(pass)?.into_iter().map(|(_, index)| index);
    Ok(indexes.filter(|index| index.exists()).collect())
}

/// Also the stores whose hand-over was killed. One with an index is handed over by the import of that.
fn refused_starters(pass: Pass, request: &Request) -> Result<Vec<StorePaths>> {
    let (env, mut stores) = (pass.env, pass.env.directory.stores(pass.agent)?);
    let is_refused = std::cell::LazyCell::new(|| import::starter_is_refused(env.directory, request.openclaw));
    stores.retain(|store| {
        !store.has_pending_index() && (import::has_leftovers(store) || (import::is_starter(env, store) && *is_refused))
    });
    Ok(stores)
}

fn hand_over_starters(pass: Pass, request: &Request, report: &mut Report) -> Result<Vec<AgentId>> {
    let mut agents = Vec::new();
    for store in refused_starters(pass, request)? {
        match legacy_import::hand_over_starter(pass, &store, request.for_one_store(), report) {
            Ok(is_handed_over) => agents.extend(is_handed_over.then_some(store.agent)),
            Err(error) => report.error(&error),
        }
    }
    Ok(agents)
}

fn import_indexes(pass: Pass, request: &Request, report: &mut Report) -> Result<Vec<StoreImport>> {
    let mut stores = Vec::new();
    for (agent, index) in legacy_import::indexes_not_kept(pass)? {
        let was_there = index.exists();
        if !was_there && !request.recover {
            continue;
        }
        let progress = &|done, total| (request.progress)(Progress { agent: &agent, done, total });
        let one = import::Request { progress, ..request.for_one_store() };
        let summary = legacy_import::import(pass, &agent, &index, one);
        let counts = summary.counts;
        if !was_there && counts == Default::default() && summary.errors.is_empty() && summary.originals.is_none() {
            continue;
        }
        report.any_success |= summary.errors.is_empty() || counts.sessions + counts.recovered + counts.history > 0;
        summary.errors.iter().for_each(|error| report.error(error));
        if !summary.errors.is_empty() && index.exists() {
            let index = index.display();
            report.note(format!(
                "{index} is still there, and OpenClaw 2026.8 or later will not start until it is imported"
            ));
        }
        let skipped = summary.count_of(Flaw::EntrySkipped);
        stores.push(StoreImport { skipped, missing_transcripts: summary.count_of(Flaw::TranscriptMissing), summary });
    }
    Ok(stores)
}

/// Completes an upgrade, and says what the operator should know. True if a step is left before the gateway starts.
fn finish(pass: Pass, request: &Request, stores: &[StoreImport], report: &mut Report) -> Result<bool> {
    let (env, directory) = (pass.env, pass.env.directory);
    for (_, index) in legacy_import::indexes(pass)? {
        if directory.layout.imported(&index) == Imported::Kept {
            let index = index.display();
            report.note(format!("the gateway has imported {index}, and keeps it for a plugin's migration; it stays"));
        }
    }
    let has_upgraded =
        request.upgrade && report.outcome() == Outcome::Done && import::importer(env).finish_upgrade()?;
    let mut steps = Vec::new();
    if request.upgrade || (!stores.is_empty() && directory.has_main_workspace()) || directory.awaits_new_gateway() {
        steps = import::steps_after_upgrade(env)?;
    }
    steps.extend(import::steps_for_starters(env, pass.agent, request.for_one_store())?);
    steps.iter().for_each(|step| report.note(step));
    // The steps come after the import, so they are no fault in a plan for one.
    report.partial |= !steps.is_empty() && !request.dry_run;
    if has_upgraded && steps.is_empty() {
        // 2026.9.5 does not upgrade the shared database of 2026.7 when it starts.
        let next = match stores.iter().find_map(|store| store.summary.importer.as_deref()) {
            Some(release) => format!("run `openclaw doctor --fix` until it exits 0, and start OpenClaw {release}"),
            None => "start OpenClaw 2026.9".to_owned(),
        };
        report.note(format!("now {next}; the old gateway would find no sessions"));
    }
    Ok(!steps.is_empty())
}

/// Checks the stores against the originals that earlier imports kept.
pub fn verify(runner: &Runner) -> Result<Verification> {
    runner.read("import", |pass| {
        let pending = pending_indexes(pass)?.iter().map(|index| index.to_string_lossy().into_owned()).collect();
        let mut result = Verification { outcome: Outcome::Failed, imports: legacy_import::verify(pass)?, pending };
        if result.mismatches() == 0 && result.pending.is_empty() && !result.imports.is_empty() {
            result.outcome = Outcome::Done;
        }
        Ok(result)
    })
}
