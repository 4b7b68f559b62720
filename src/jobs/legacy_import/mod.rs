//! `legacy-import`: brings `sessions.json` and its transcripts into the database, and moves them out of the
//! gateway's way. `import` and `cleanup` run the same code.

mod summary;
mod verify;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use summary::{Counts, Summary};
pub use verify::{Verdict, verify};

use super::{Pass, Report};
use crate::apply::{Direct, Env, Importing};
use crate::base::text::count;
use crate::base::{Context, Error, Result, crash, files};
use crate::config::layout::Imported;
use crate::config::{Offline, StorePaths};
use crate::gateway::{Access, Site, adoption_needs_doctor, unsafe_for_wal};
use crate::legacy::{self, Catalogue, Findings, Folder, Placement};
use crate::store::Schema;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Go on where the index is missing or cannot be read.
    pub recover: bool,
    /// The operator is leaving a file-backed gateway.
    pub upgrade: bool,
    /// Takes the bytes read of an agent's transcripts, and their total.
    pub progress: &'a dyn Fn(u64, u64),
}

const CHANGED_SINCE_IMPORT: &str = "the gateway has imported an earlier version of it. Put that back, or run \
    `sessionwarden import`, which also brings back the sessions in it that were deleted since";

const UNATTENDED: Request = Request { recover: false, upgrade: false, progress: &|_, _| {} };

pub fn run(pass: Pass, report: &mut Report) -> Result<()> {
    // Agents may share one index.
    let mut tried = HashSet::new();
    for store in pass.env.site.stores(pass.agent)? {
        report.absorb(pass.visit(&store, |report| {
            if !legacy::has_index(&store) || pass.env.site.gateway.file_backed || !tried.insert(store.index.clone()) {
                return Ok(());
            }
            import_unattended(pass, &store, report)
        }));
    }
    Ok(())
}

/// Imports the agent's indexes if nothing stands in the way. Where something does, the error says what.
pub fn import_unattended(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let (env, site) = (pass.env, pass.env.site);
    let waits =
        |reason: &str| Err(Error::try_later(format!("{} is not imported yet: {reason}", store.index.display())));
    match env.access(store)? {
        Access::Live => return waits("the gateway is running, and will not start again while the file is there"),
        Access::Wait(reason) => return waits(&reason),
        Access::Direct => {}
    }
    // A sidecar may start first. A gateway that then turns out to be file-backed must find its files.
    if site.worker.offline == Some(Offline::Wait) && !site.gateway.has_run && env.read(store)?.is_none() {
        return waits("no gateway has run here, and spool.offline is \"wait\"; `sessionwarden import` does it now");
    }
    for index in site.layout.indexes(&store.agent).iter().filter(|index| index.exists()) {
        match site.layout.imported(index) {
            Imported::No => {}
            Imported::Kept => continue,
            Imported::ThenChanged => return waits(CHANGED_SINCE_IMPORT),
        }
        let summary = import(pass, &store.agent, index, UNATTENDED);
        summary.add_to(report, pass.dry_run);
        summary.errors.into_iter().try_for_each(Err)?;
    }
    ask_for_doctor(pass, site.has_main_workspace(), report).map(drop)
}

/// Names what is left to do before the gateway starts, which makes the outcome partial. True if there is any.
pub fn ask_for_doctor(pass: Pass, is_upgrade: bool, report: &mut Report) -> Result<bool> {
    let site = pass.env.site;
    let mut is_needed = false;
    if is_upgrade || site.awaits_new_gateway() {
        for step in site.steps_after_upgrade()? {
            report.note(format!("a step is left: {}; {}", step.problem, step.fix));
            is_needed = true;
        }
    }
    if !site.gateway.running && adoption_needs_doctor(&site.paths) {
        for store in site.stores(pass.agent)? {
            let is_starter = match pass.env.read(&store) {
                Ok(Some(reader)) => reader.schema == Schema::Starter,
                Ok(None) => pass.dry_run && legacy::has_index(&store),
                // Whatever works on the store reports that.
                Err(_) => false,
            };
            if is_starter {
                let database = store.database.display();
                report.note(format!("after the import, run `openclaw doctor --fix`; until then the gateway exits 78 over the new {database}"));
                is_needed = true;
            }
        }
    }
    report.partial |= is_needed && !pass.dry_run;
    Ok(is_needed)
}

/// Each place where an index may be, with the first agent that uses it.
pub fn indexes(pass: Pass) -> Result<Vec<(String, PathBuf)>> {
    let site = pass.env.site;
    site.stores(pass.agent)?;
    let (mut found, mut known) = (Vec::new(), HashSet::new());
    for agent in site.layout.agents()?.into_iter().filter(|agent| pass.agent.is_none_or(|only| only == agent)) {
        let new = site.layout.indexes(&agent).into_iter().filter(|index| known.insert(index.clone()));
        found.extend(new.map(|index| (agent.clone(), index)));
    }
    Ok(found)
}

/// Those of [`indexes`] that are ours to import, whether or not they exist.
pub fn indexes_not_kept(pass: Pass) -> Result<Vec<(String, PathBuf)>> {
    let mut found = indexes(pass)?;
    found.retain(|(_, index)| pass.env.site.layout.imported(index) != Imported::Kept);
    Ok(found)
}

/// Whether no other agent has an index in the same folder, which might list the other transcripts there.
fn is_last_in_folder(site: &Site, index: &Path) -> Result<bool> {
    let is_neighbour = |other: &PathBuf| other != index && other.parent() == index.parent() && other.exists();
    Ok(!site.layout.agents()?.iter().any(|agent| site.layout.indexes(agent).iter().any(is_neighbour)))
}

fn agents_of(catalogue: &Catalogue) -> BTreeSet<String> {
    catalogue.items.iter().map(|item| item.agent.clone()).collect()
}

fn go_on(env: Env) -> Result<()> {
    if env.must_stop() {
        return Err(Error::try_later("the import was stopped, or its time ran out; the next run goes on from here"));
    }
    Ok(())
}

/// Imports one index or, in a dry run, reads it all and says what that would do.
/// The caller has made sure that no gateway runs, and that none needs the files or keeps them.
pub fn import(pass: Pass, agent: &str, index: &Path, request: Request) -> Summary {
    let mut summary = Summary::new(agent, index);
    if let Err(error) = import_into(pass, request, &mut summary) {
        summary.errors.push(error);
    }
    summary.repairs.sort();
    summary
}

fn import_into(pass: Pass, request: Request, summary: &mut Summary) -> Result<()> {
    let (env, site) = (pass.env, pass.env.site);
    let owners = site.layout.owners(&summary.agent_id, &summary.index);
    // In the standard layout each agent has a folder to itself.
    let is_last = site.layout.finds_unconfigured_agents() || is_last_in_folder(site, &summary.index)?;
    summary.agent_id.clone_from(&owners.home);
    let folder = Folder::pending(&summary.index, &mut summary.repairs)?;
    if folder.is_empty() {
        return Ok(());
    }
    let mut catalogue = Catalogue::read(folder, owners, request.recover, is_last, &mut summary.repairs)?;
    for agent in agents_of(&catalogue) {
        let store = site.layout.store(&agent);
        if let Some(name) = unsafe_for_wal(&store.database) {
            return Err(Error::failed(format!("it is on {name}, where SQLite's WAL is unsafe; use a local volume")))
                .at(&store.database);
        }
        let direct = (!pass.dry_run).then(|| Direct::create(env, &store)).transpose()?;
        // A transcript that is half removed would pass for one that is half imported.
        if direct.as_ref().map(Direct::finish_purges).transpose()? == Some(false) {
            return Err(Error::try_later("a large deletion is still being finished; try again"));
        }
        let placements =
            legacy::place(&catalogue, &agent, env.read(&store)?.as_ref(), &mut summary.repairs, &|| go_on(env))?;
        match &direct {
            Some(direct) => write(pass, direct, &mut catalogue, &placements, request, summary)?,
            None => rehearse(env, &catalogue, &placements, request, summary)?,
        }
    }
    if pass.dry_run || !summary.errors.is_empty() {
        return Ok(());
    }
    crash::point("import-after-verify");
    site.gateway.locks.require_free()?;
    catalogue.folder.require_unchanged()?;
    if request.upgrade {
        // It counts only once no index is left. Written later, a crash could leave a directory that no gateway owns.
        mark_upgraded(site)?;
    }
    summary.repairs.sort();
    catalogue.folder.put_away(&summary.repairs)?;
    summary.originals = Some(catalogue.folder.originals);
    Ok(())
}

pub fn mark_upgraded(site: &Site) -> Result<()> {
    files::write_atomically(&site.paths.upgrade_marker(), &site.paths.worker, b"")
}

fn total_bytes(catalogue: &Catalogue, placements: &[Placement]) -> u64 {
    placements.iter().map(|placement| catalogue.items[placement.item].bytes()).sum()
}

fn write(
    pass: Pass,
    direct: &Direct,
    catalogue: &mut Catalogue,
    placements: &[Placement],
    request: Request,
    summary: &mut Summary,
) -> Result<()> {
    let total = total_bytes(catalogue, placements);
    let mut findings = Findings::default();
    let mut import = Importing::new(catalogue, placements, &mut findings);
    let mut committed = 0;
    let mut run = || loop {
        go_on(pass.env)?;
        let started = Instant::now();
        direct.import(&mut import)?;
        committed = import.results().count();
        (request.progress)(import.bytes_read(), total);
        if import.is_finished() {
            return direct.check_import(&import);
        }
        pass.env.control.rest_after(started.elapsed());
    };
    let written = run();
    for (item, placement, events) in import.results().take(committed) {
        summary.counts.add(item, placement, events);
    }
    summary.errors.append(&mut import.failures);
    summary.repairs.append(findings);
    written
}

fn rehearse(
    env: Env,
    catalogue: &Catalogue,
    placements: &[Placement],
    request: Request,
    summary: &mut Summary,
) -> Result<()> {
    let (total, mut done) = (total_bytes(catalogue, placements), 0);
    for placement in placements {
        go_on(env)?;
        let (item, mut events) = (&catalogue.items[placement.item], 0);
        let mut read = || -> Result<()> {
            if let Some(mut transcript) = item.transcript(&placement.session_id)? {
                transcript.read(&mut summary.repairs, |_| {
                    events += 1;
                    Ok(true)
                })?;
            }
            Ok(())
        };
        match if placement.copies { read() } else { Ok(()) } {
            Ok(()) => {
                let events = events - placement.stored_events;
                if summary.counts.add(item, placement, events) {
                    let reason =
                        format!("{} from {}", count(events as usize, "event"), item.origin(&summary.index).0.display());
                    summary.planned.push((item.agent.clone(), placement.key.clone(), reason));
                }
            }
            Err(error) => summary.errors.push(error),
        }
        done += item.bytes();
        (request.progress)(done, total);
    }
    Ok(())
}
