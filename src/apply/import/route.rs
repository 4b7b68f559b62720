//! Who writes a store for an import: the worker, or the gateway's own importer.

use std::path::Path;

use crate::apply::Env;
use crate::apply::installer::Openclaw;
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;
use crate::gateway::{StateDir, adoption_needs_doctor};
use crate::policy::{Release, RuleSet};
use crate::store::Format;

const IN_POSTGRES: &str = "the gateway keeps its sessions in PostgreSQL, where the worker cannot verify an import, so \
    nothing was changed; run `openclaw doctor --session-sqlite import --session-sqlite-all-agents`";
const IS_SHARED: &str = "all agents share this store, and only the gateway can fill such a one for this release, so \
    nothing was changed; run `openclaw doctor --fix`";
const INDEX_BESIDE_OLD_DATABASE: &str = "it holds other data of OpenClaw 2026.7, which only the new gateway can \
    upgrade, so nothing was changed. Move the folder with sessions.json away, run `openclaw doctor --fix` until it \
    exits 0, move the folder back, and run `sessionwarden import`";
const STARTER_IN_OLD_DATABASE: &str = "it holds other data of OpenClaw 2026.7 beside the starter's tables, so it \
    cannot be replaced, and nothing was changed. Run `openclaw doctor --fix`; if that fails, see \"A starter that the \
    gateway refuses\" in the manual's page on import";

pub enum Route {
    /// Into the gateway's store, or into a starter.
    Direct,
    Through(Openclaw),
}

/// The release with a SQLite store that has run here. `import --upgrade` alone shows none.
fn owning_release(directory: &StateDir) -> Option<Release> {
    directory.gateway.release.filter(|release| !release.traits().is_file_backed && !directory.awaits_new_gateway())
}

/// By the directory alone, so that no program is run.
pub fn owner_refuses_starter(directory: &StateDir) -> bool {
    owning_release(directory).is_some_and(|release| !release.traits().adopts_starter)
}

/// The installed program, unless it is of no use for this directory.
fn installed(directory: &StateDir, named: Option<&Path>) -> Result<Openclaw> {
    let openclaw = Openclaw::of_any_release(named, &directory.paths)?;
    let release = openclaw.release();
    // A later one is taken for an upgrade: that gateway cannot start before the import, to leave its name here.
    if release.traits().is_file_backed || Some(release) < owning_release(directory) {
        let program = openclaw.program().display();
        return Err(Error::usage(format!("{program} is OpenClaw {release}, which is too old for this directory")));
    }
    Ok(openclaw)
}

/// Whether this program's next start takes over the starter that the worker makes here.
fn adopts_starter(directory: &StateDir, openclaw: &Openclaw) -> bool {
    let traits = openclaw.release().traits();
    let made_for = owning_release(directory).map_or(RuleSet::V9, Release::rules);
    traits.adopts_starter && traits.rules == made_for && !adoption_needs_doctor(&directory.paths)
}

/// Whether a starter here has to be handed over. It may run `openclaw --version`.
pub fn starter_is_refused(directory: &StateDir, named: Option<&Path>) -> bool {
    installed(directory, named)
        .map_or_else(|_| owner_refuses_starter(directory), |openclaw| !adopts_starter(directory, &openclaw))
}

/// `named` is `--openclaw`. An error means that neither can, and says what to do.
pub fn route(env: Env, store: &StorePaths, named: Option<&Path>) -> Result<Route> {
    let directory = env.directory;
    if directory.is_in_postgres(env.stores, store) {
        return Err(Error::failed(IN_POSTGRES));
    }
    let shape = directory.shape_of(env.stores, store)?;
    let is_gateways = shape.format == Format::Gateways;
    if is_gateways && shape.unfamiliar.is_none() {
        return Ok(Route::Direct);
    }
    let openclaw = match installed(directory, named) {
        Ok(openclaw) if !is_gateways && adopts_starter(directory, &openclaw) => return Ok(Route::Direct),
        Ok(openclaw) => openclaw,
        Err(error) if named.is_some() => return Err(error),
        Err(_) if !is_gateways && !owner_refuses_starter(directory) => return Ok(Route::Direct),
        Err(_) => return Err(needs_program(directory)).at(&store.database),
    };
    let refusal = match shape.format {
        _ if store.is_shared => IS_SHARED,
        Format::Bare if shape.has_other_tables_than_a_starter() => INDEX_BESIDE_OLD_DATABASE,
        Format::Starter if shape.has_other_tables_than_a_starter() => STARTER_IN_OLD_DATABASE,
        _ => return Ok(Route::Through(openclaw)),
    };
    // Its `doctor` takes a starter over.
    if !is_gateways && openclaw.release().traits().adopts_starter && owning_release(directory).is_some() {
        return Ok(Route::Direct);
    }
    Err(Error::failed(refusal)).at(&store.database)
}

fn needs_program(directory: &StateDir) -> Error {
    let gateway = owning_release(directory).map_or("this gateway".into(), |release| format!("OpenClaw {release}"));
    Error::failed(format!(
        "{gateway} needs this store written by its own importer, and no `openclaw` of that release or a later one \
         was found, so nothing was changed. Put it on PATH, or run `sessionwarden import --openclaw PATH`; for a \
         gateway in a container, run the import there"
    ))
}
