//! Whether a legacy index may be imported now, and the two ways to do it: for real, and as a preview.

mod direct;
mod handover;
mod preview;
mod route;
mod summary;

use std::path::Path;

use direct::DirectImport;
use preview::PreviewImport;
pub use route::{Route, owner_refuses_starter, route, starter_is_refused};
pub use summary::Summary;

pub use super::import_leftovers::{has_leftovers, work_folder};
use super::{Env, Report};
use crate::base::{Context, Error, Result};
use crate::config::{Offline, StorePaths};
use crate::gateway::{Access, Locks, adoption_needs_doctor, unsafe_for_wal};
use crate::legacy::{self, Manifest, Placement};
use crate::model::AgentId;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Go on where the index is missing or cannot be read.
    pub recover: bool,
    /// The operator is leaving a file-backed gateway.
    pub upgrade: bool,
    /// The gateway's program, if not the `openclaw` on `PATH`.
    pub openclaw: Option<&'a Path>,
    /// Takes the bytes read of an agent's transcripts, and their total.
    pub progress: &'a dyn Fn(u64, u64),
}

pub trait Importer {
    /// Stores the sessions of the manifest that belong in this store.
    fn store(&self, store: &StorePaths, manifest: &mut Manifest, request: Request, summary: &mut Summary)
    -> Result<()>;

    /// Has the gateway's importer make its own store out of a starter that it would refuse. False if there is none.
    fn hand_over_starter(&self, store: &StorePaths, request: Request) -> Result<bool>;

    /// Moves the files out of the gateway's way, once all that they hold is stored.
    fn put_away(&self, manifest: Manifest, request: Request, summary: &mut Summary) -> Result<()>;

    /// Ends a file-backed gateway's hold on the directory. False if it had none, or keeps it.
    fn finish_upgrade(&self) -> Result<bool>;

    /// Ends a command that may not import. Its dry run says so, and goes on.
    fn refuse(&self, refusal: Error, report: &mut Report) -> Result<()>;
}

pub fn importer<'a>(env: Env<'a>) -> Box<dyn Importer + 'a> {
    match env.dry_run {
        Some(dry_run) => Box::new(PreviewImport { env, dry_run }),
        None => Box::new(DirectImport { env }),
    }
}

/// What asks for an import.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    /// `import`. The operator has stopped the gateway for this, so `gateway.grace` is no reason to wait.
    Command,
    /// `import --upgrade`.
    Upgrade,
    Job(&'a StorePaths),
    /// It works beside a running gateway, which takes no notice of an index.
    Cleanup(&'a StorePaths),
}

pub enum Permission {
    Granted,
    /// The files are where the gateway wants them, or are not in the way.
    NotDue,
    Refused(Error),
}

pub fn may_import(env: Env, occasion: Occasion) -> Result<Permission> {
    let gateway = &env.directory.gateway;
    Ok(match occasion {
        Occasion::Job(_) | Occasion::Cleanup(_) if gateway.file_backed => Permission::NotDue,
        Occasion::Cleanup(_) if gateway.running => Permission::NotDue,
        Occasion::Job(store) | Occasion::Cleanup(store) => match reason_to_wait(env, store)? {
            Some(reason) => Permission::Refused(not_yet(store, &reason)),
            None => Permission::Granted,
        },
        _ if gateway.running => Permission::Refused(Error::try_later("the gateway is running; stop it, then import")),
        _ if gateway.command_runs => Permission::Refused(Error::try_later(Locks::HELD_BY_A_COMMAND)),
        Occasion::Command if gateway.file_backed => {
            let release = gateway.release.map_or_else(String::new, |release| format!(" {release}"));
            Permission::Refused(Error::usage(format!(
                "OpenClaw{release} keeps its sessions in these files and would lose sight of them, so nothing was changed. \
                 If you are moving to 2026.9, run `sessionwarden import --upgrade`"
            )))
        }
        Occasion::Command | Occasion::Upgrade => Permission::Granted,
    })
}

pub fn not_yet(store: &StorePaths, reason: &str) -> Error {
    Error::try_later(format!("{} is not imported yet: {reason}", store.index.display()))
}

/// For an import that nobody asked for by name.
fn reason_to_wait(env: Env, store: &StorePaths) -> Result<Option<String>> {
    // A sidecar may start first. A gateway that then turns out to be file-backed must find its files.
    let awaits_gateway = env.directory.worker.offline == Some(Offline::Wait) && !env.directory.gateway.has_run;
    Ok(match env.access(store)? {
        Access::Live => Some("the gateway is running, and will not start again while the file is there".into()),
        Access::Wait(reason) => Some(reason),
        Access::Direct if awaits_gateway && env.read(store)?.is_none() => {
            Some("no gateway has run here, and spool.offline is \"wait\"; `sessionwarden import` does it now".into())
        }
        Access::Direct => None,
    })
}

/// What the operator has to do after an upgrade from a file-backed gateway, before the new one starts.
pub fn steps_after_upgrade(env: Env) -> Result<Vec<String>> {
    let steps = env.directory.steps_after_upgrade()?;
    Ok(steps.iter().map(|step| format!("a step is left: {}; {}", step.problem, step.fix)).collect())
}

/// What the operator has to do before the gateway takes over the stores that an import made.
pub fn steps_for_starters(env: Env, agent: Option<&AgentId>, request: Request) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    if env.directory.gateway.running || !adoption_needs_doctor(&env.directory.paths) {
        return Ok(steps);
    }
    for store in env.directory.stores(agent)? {
        let is_starter = match env.read(&store) {
            Ok(Some(reader)) => reader.is_starter(),
            Ok(None) => env.dry_run.is_some() && store.has_pending_index(),
            // Whatever works on the store reports that.
            Err(_) => false,
        };
        if is_starter && matches!(route(env, &store, request.openclaw), Ok(Route::Direct)) {
            let database = store.database.display();
            steps.push(format!(
                "after the import, run `openclaw doctor --fix`; until then the gateway exits 78 over the new {database}"
            ));
        }
    }
    Ok(steps)
}

/// One that cannot be read is reported by whatever works on it.
pub fn is_starter(env: Env, store: &StorePaths) -> bool {
    env.read(store).is_ok_and(|reader| reader.is_some_and(|reader| reader.is_starter()))
}

pub fn require_local_volume(store: &StorePaths) -> Result<()> {
    let Some(name) = unsafe_for_wal(&store.database) else { return Ok(()) };
    Err(Error::failed(format!("it is on {name}, where SQLite's WAL is unsafe; use a local volume"))).at(&store.database)
}

fn go_on(env: Env) -> Result<()> {
    if env.must_stop() {
        return Err(Error::try_later("the import was stopped, or its time ran out; the next run goes on from here"));
    }
    Ok(())
}

/// Where each of the store's sessions goes, in the order in which to write them.
pub fn place(
    env: Env,
    store: &StorePaths,
    manifest: &Manifest,
    findings: &mut legacy::Findings,
) -> Result<Vec<Placement>> {
    legacy::place(manifest, &store.agent, env.read(store)?.as_ref(), findings, &|| go_on(env))
}

fn total_bytes(manifest: &Manifest, placements: &[Placement]) -> u64 {
    placements.iter().map(|placement| manifest.items[placement.item].bytes()).sum()
}
