//! `legacy-import`: brings `sessions.json` and its transcripts into the database, and moves them out of the
//! gateway's way. `import` and `cleanup` run the same code.

mod verify;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

pub use verify::{ImportCheck, verify};

use super::{Count, Pass, Report};
pub use crate::apply::import::Request;
use crate::apply::import::{self, Occasion, Permission, Summary, may_import};
use crate::base::Result;
use crate::config::StorePaths;
use crate::config::layout::Imported;
use crate::gateway::StateDir;
use crate::legacy::{Damage, Folder, Manifest, Unlisted};
use crate::model::AgentId;

const CHANGED_SINCE_IMPORT: &str = "the gateway has imported an earlier version of it. Put that back, or run \
    `sessionwarden import`, which also brings back the sessions in it that were deleted since";

const UNATTENDED: Request = Request { recover: false, upgrade: false, openclaw: None, progress: &|_, _| {} };

pub fn run(pass: Pass, report: &mut Report) -> Result<()> {
    // Agents may share one index.
    let mut tried = HashSet::new();
    for store in pass.env.directory.stores(pass.agent)? {
        report.absorb(pass.visit(&store, |report| {
            if !store.has_pending_index() {
                return hand_over_unattended(pass, &store, report);
            } else if !tried.insert(store.index.clone()) {
                return Ok(());
            }
            match may_import(pass.env, Occasion::Job(&store))? {
                Permission::Granted => import_unattended(pass, &store, report),
                Permission::NotDue => Ok(()),
                Permission::Refused(refusal) => Err(refusal),
            }
        }));
    }
    Ok(())
}

/// It goes by the release that has run here, so that a pass with nothing to do starts no program.
fn hand_over_unattended(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let env = pass.env;
    let is_refused = import::owner_refuses_starter(env.directory) && import::is_starter(env, store);
    if (is_refused || import::has_leftovers(store))
        && matches!(may_import(env, Occasion::Job(store))?, Permission::Granted)
    {
        hand_over_starter(pass, store, UNATTENDED, report)?;
    }
    Ok(())
}

/// False if the store is no starter that the gateway refuses. The caller has asked [`may_import`].
pub fn hand_over_starter(pass: Pass, store: &StorePaths, request: Request, report: &mut Report) -> Result<bool> {
    let is_handed_over = import::importer(pass.env).hand_over_starter(store, request)?;
    if is_handed_over {
        report.count(Count::HandedOver, 1);
        (report.changed, report.any_success) = (true, true);
    }
    Ok(is_handed_over)
}

/// What `cleanup` does first, so that it works on every session.
pub fn import_if_due(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    if !store.has_pending_index() {
        return Ok(());
    }
    match may_import(pass.env, Occasion::Cleanup(store))? {
        Permission::Granted => import_unattended(pass, store, report),
        Permission::NotDue => Ok(()),
        Permission::Refused(refusal) => import::importer(pass.env).refuse(refusal, report),
    }
}

fn import_unattended(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let directory = pass.env.directory;
    for index in directory.layout.indexes(&store.agent).iter().filter(|index| index.exists()) {
        match directory.layout.imported(index) {
            Imported::No => {}
            Imported::Kept => continue,
            Imported::ThenChanged => return Err(import::not_yet(store, CHANGED_SINCE_IMPORT)),
        }
        let summary = import(pass, &store.agent, index, UNATTENDED);
        summary.add_to(report);
        summary.errors.into_iter().try_for_each(Err)?;
    }
    let mut steps = import::steps_for_starters(pass.env, pass.agent, UNATTENDED)?;
    if directory.has_main_workspace() || directory.awaits_new_gateway() {
        steps.splice(0..0, import::steps_after_upgrade(pass.env)?);
    }
    report.partial |= !steps.is_empty();
    steps.iter().for_each(|step| report.note(step));
    Ok(())
}

/// Each place where an index may be, with the first agent that uses it.
pub fn indexes(pass: Pass) -> Result<Vec<(AgentId, PathBuf)>> {
    let directory = pass.env.directory;
    directory.stores(pass.agent)?;
    let (mut found, mut known) = (Vec::new(), HashSet::new());
    for agent in directory.layout.agents()?.into_iter().filter(|agent| pass.agent.is_none_or(|only| only == agent)) {
        let new = directory.layout.indexes(&agent).into_iter().filter(|index| known.insert(index.clone()));
        found.extend(new.map(|index| (agent.clone(), index)));
    }
    Ok(found)
}

/// Those of [`indexes`] that are ours to import, whether or not they exist.
pub fn indexes_not_kept(pass: Pass) -> Result<Vec<(AgentId, PathBuf)>> {
    let mut found = indexes(pass)?;
    found.retain(|(_, index)| pass.env.directory.layout.imported(index) != Imported::Kept);
    Ok(found)
}

/// Whether no other agent has an index in the same folder, which might list the other transcripts there.
fn is_last_in_folder(directory: &StateDir, index: &Path) -> Result<bool> {
    let is_neighbour = |other: &PathBuf| other != index && other.parent() == index.parent() && other.exists();
    Ok(!directory.layout.agents()?.iter().any(|agent| directory.layout.indexes(agent).iter().any(is_neighbour)))
}

fn agents_of(manifest: &Manifest) -> BTreeSet<AgentId> {
    manifest.items.iter().map(|item| item.agent.clone()).collect()
}

/// Imports one index. The caller has asked [`may_import`].
pub fn import(pass: Pass, agent: &AgentId, index: &Path, request: Request) -> Summary {
    let mut summary = Summary::new(agent, index);
    if let Err(error) = import_into(pass, request, &mut summary) {
        summary.errors.push(error);
    }
    summary.repairs.sort();
    summary
}

fn import_into(pass: Pass, request: Request, summary: &mut Summary) -> Result<()> {
    let (env, directory) = (pass.env, pass.env.directory);
    let owners = directory.layout.owners(&summary.agent_id, &summary.index);
    // In the standard layout each agent has a folder to itself.
    let is_last = directory.layout.finds_unconfigured_agents() || is_last_in_folder(directory, &summary.index)?;
    let unlisted = if is_last { Unlisted::Take } else { Unlisted::Leave };
    let damage = if request.recover { Damage::Recover } else { Damage::Fail };
    summary.agent_id.clone_from(&owners.home);
    let folder = Folder::pending(&summary.index, &mut summary.repairs)?;
    if folder.is_empty() {
        return Ok(());
    }
    let mut manifest = Manifest::read(folder, owners, damage, unlisted, &mut summary.repairs)?;
    let importer = import::importer(env);
    for agent in agents_of(&manifest) {
        let store = directory.layout.store(&agent);
        import::require_local_volume(&store)?;
        importer.store(&store, &mut manifest, request, summary)?;
    }
    if !summary.errors.is_empty() {
        return Ok(());
    }
    summary.repairs.sort();
    importer.put_away(manifest, request, summary)
}
