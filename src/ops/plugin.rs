//! `plugin`: installs the built-in plugin, removes it, or only writes its files.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::Runner;
use crate::apply::installer::{Conclusion, Installer};
pub use crate::apply::installer::{InstallMode, Operator};
use crate::base::Result;
use crate::config::expand;
use crate::gateway::plugin::{self, ID};
use crate::journal::Outcome;
use crate::policy::live::Plugin;

pub struct Request<'a> {
    /// The gateway's program, if not the `openclaw` on `PATH`.
    pub openclaw: Option<&'a Path>,
    pub mode: InstallMode,
    pub operator: &'a dyn Operator,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginChange {
    pub version: String,
    pub folder: String,
    pub dry_run: bool,
    pub changes: Vec<String>,
    /// One of [`Plugin::STATES`], or `unknown`.
    pub state: &'static str,
    pub detail: String,
    #[serde(skip)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
pub struct PluginFiles {
    pub version: String,
    pub folder: String,
    pub config: GatewayConfig,
    /// The gateway looks in this folder without being told to.
    #[serde(skip)]
    pub is_found_unaided: bool,
    /// The folder holds the add-on, so nothing was written.
    #[serde(skip)]
    pub is_package: bool,
}

/// To merge into the gateway's config.
#[derive(Serialize)]
pub struct GatewayConfig {
    pub plugins: Value,
}

pub fn install(runner: &Runner, request: &Request) -> Result<PluginChange> {
    change(runner, request, |installer| installer.install())
}

pub fn remove(runner: &Runner, request: &Request) -> Result<PluginChange> {
    change(runner, request, |installer| installer.remove())
}

fn change(runner: &Runner, request: &Request, work: fn(&Installer) -> Result<Conclusion>) -> Result<PluginChange> {
    let directory = runner.own_directory()?;
    let conclusion = work(&Installer {
        directory: &directory,
        overrides: runner.options.overrides,
        program: request.openclaw,
        mode: request.mode,
        operator: request.operator,
    })?;
    Ok(PluginChange {
        version: plugin::version().to_string(),
        folder: plugin::folder(&directory.paths).to_string_lossy().into_owned(),
        dry_run: request.mode == InstallMode::Preview,
        changes: conclusion.changes,
        state: conclusion.loaded.as_ref().map_or("unknown", Plugin::state),
        detail: conclusion.message,
        outcome: conclusion.outcome,
    })
}

/// Into `dir`, or else the gateway's folder for extensions.
pub fn write(runner: &Runner, dir: Option<&Path>) -> Result<PluginFiles> {
    let paths = &runner.options.paths;
    let extension = plugin::extensions_folder(paths);
    let folder = match dir {
        Some(dir) => expand(dir, &paths.home)?,
        None => extension.clone(),
    };
    let is_package = plugin::is_package(&folder);
    if is_package {
        // It has its own plugin. A gateway may wait for this command, which therefore does not fail.
    } else if folder.starts_with(&paths.state) {
        plugin::write_in_state(paths, &folder)?;
    } else {
        plugin::write(&folder)?;
    }
    let is_found_unaided = folder == extension;
    let folder = folder.to_string_lossy().into_owned();
    let mut plugins = json!({"entries": {ID: {"enabled": true}}});
    if !is_found_unaided {
        plugins["load"] = json!({"paths": [folder]});
    }
    Ok(PluginFiles {
        version: plugin::version().to_string(),
        folder,
        config: GatewayConfig { plugins },
        is_found_unaided,
        is_package,
    })
}
