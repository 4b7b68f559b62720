//! The add-on, as the gateway has installed it: plugin and worker in one. Nothing may be linked beside it, since the
//! gateway would load the link in its place.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::install::conclusion_from;
use super::openclaw::Openclaw;
use super::settings::PluginSettings;
use super::{Conclusion, Installer, reload_notice};
use crate::base::{Error, Result, files};
use crate::config::Paths;
use crate::gateway::plugin::{self, ID};
use crate::policy::Release;

pub struct AddOn {
    pub folder: PathBuf,
    pub version: String,
}

/// Null if it cannot be read.
fn read_json(file: &Path) -> Value {
    let text = files::read_text(file, 1 << 20).ok().flatten();
    text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

pub(super) fn has_our_manifest(folder: &Path) -> bool {
    read_json(&folder.join("openclaw.plugin.json"))["id"] == ID
}

impl AddOn {
    /// The gateway unpacks a tarball among its extensions, and gives a package from a registry an npm project. After an
    /// update it may keep the earlier project for a while.
    pub fn find(paths: &Paths) -> Result<Option<Self>> {
        let unpacked = Some(plugin::extensions_folder(paths)).filter(|folder| plugin::is_package(folder));
        let projects = files::list(&paths.state.join("npm/projects"))?;
        let by_npm = projects.map(|project| project.path().join("node_modules").join(ID));
        let found = by_npm.filter(|folder| has_our_manifest(folder)).chain(unpacked).map(|folder| {
            let version = read_json(&folder.join("package.json"))["version"].as_str().unwrap_or("unknown").to_owned();
            Self { folder, version }
        });
        Ok(found.max_by_key(|add_on| add_on.version == plugin::version()))
    }
}

impl Installer<'_> {
    /// Clears whatever keeps the gateway from loading the add-on.
    pub(super) fn use_add_on(&self, add_on: &AddOn) -> Result<Conclusion> {
        let directory = self.directory;
        if add_on.version != plugin::version() {
            return Err(Error::usage(format!(
                "the gateway has version {} of the add-on, in {}, and this program is version {}; nothing was \
                 changed. Use the add-on's own program, `openclaw warden`, or install the add-on of this version",
                add_on.version,
                add_on.folder.display(),
                plugin::version()
            )));
        }
        let settings = PluginSettings::read(directory)?;
        settings.require_plugins_on(directory)?;
        let (edit, folder) = (settings.to_use_add_on(), plugin::folder(&directory.paths));
        let release = directory.gateway.release.unwrap_or(Release::NEWEST_KNOWN);

        let mut changes = Vec::from_iter(edit.notice(directory));
        if plugin::is_written(&folder) {
            changes.push(format!("Delete the copy of the plugin in {}, as the add-on has its own.", folder.display()));
        }
        let loaded = (directory.gateway.running && edit.is_empty()).then(|| self.if_loaded()).flatten();
        let must_load = directory.gateway.running && loaded.is_none();
        if must_load {
            changes.push(format!("{}.", reload_notice(release, "load")));
        }
        let unchanged = loaded.unwrap_or(Conclusion::done("The gateway loads the add-on's plugin when it starts."));
        if changes.is_empty() {
            return Ok(unchanged);
        }
        self.carry_out(changes, || {
            self.edit_config(&edit)?;
            plugin::delete(&folder)?;
            if !must_load {
                return Ok(unchanged);
            }
            let traits = release.traits();
            if traits.loads_plugins_live && edit.is_empty() {
                Openclaw::find(self.program, directory)?.reload()?;
            } else if !traits.loads_plugins_live && settings.copies.is_empty() {
                // It restarts unasked only when its load paths change.
                Openclaw::find(self.program, directory)?.restart()?;
            }
            Ok(conclusion_from(self.wait_for_plugin(false)))
        })
    }
}
