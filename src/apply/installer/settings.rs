//! What the gateway's config says of the plugin, and so which keys its installer is going to change.

use std::path::{Path, PathBuf};

use crate::base::{Error, Result};
use crate::config::expand;
use crate::gateway::StateDir;
use crate::gateway::plugin::{self, ID};
use crate::policy::Traits;

pub struct PluginSettings {
    /// `plugins.load.paths` names our folder.
    pub is_linked: bool,
    /// `plugins.entries.sessionwarden.enabled`.
    pub enabled: Option<bool>,
    are_plugins_on: bool,
    /// Empty allows every plugin, and the installer then leaves it empty.
    allow: Vec<String>,
    is_denied: bool,
}

impl PluginSettings {
    pub fn read(directory: &StateDir) -> Result<Self> {
        let plugins = directory.config.root().get("plugins")?;
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let folder = real(plugin::folder(&directory.paths));
        let mut is_linked = false;
        for path in plugins.get("load.paths")?.ids()? {
            is_linked |= real(expand(Path::new(&path), &directory.paths.home)?).starts_with(&folder);
        }
        Ok(Self {
            is_linked,
            enabled: plugins.get("entries")?.get(ID)?.get("enabled")?.flag()?,
            are_plugins_on: plugins.get("enabled")?.flag()?.unwrap_or(true),
            allow: plugins.get("allow")?.ids()?,
            is_denied: plugins.get("deny")?.ids()?.iter().any(|id| id == ID),
        })
    }

    /// As far as the files and the config tell, the gateway's next start loads the built-in version.
    pub fn will_load_current(&self, directory: &StateDir) -> bool {
        let is_allowed = !self.is_denied && (self.allow.is_empty() || self.allow.iter().any(|id| id == ID));
        let is_found = self.enabled == Some(true) || plugin::is_current(&plugin::extensions_folder(&directory.paths));
        self.are_plugins_on
            && self.enabled != Some(false)
            && is_allowed
            && is_found
            && !plugin::is_stale_on_disk(&directory.paths)
    }

    pub fn require_plugins_on(&self, directory: &StateDir) -> Result<()> {
        if self.are_plugins_on {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{}: plugins.enabled is false, so the gateway loads no plugin; nothing was changed. Set it to true, and \
             list the plugins that you want in plugins.allow",
            directory.paths.config.display()
        )))
    }

    pub fn edits_to_install(&self) -> Vec<String> {
        let mut edits = Vec::new();
        if !self.is_linked {
            edits.push("add the plugin's folder to plugins.load.paths".into());
        }
        if self.enabled != Some(true) {
            edits.push(format!("set plugins.entries.{ID}.enabled to true"));
        }
        if !self.allow.is_empty() && !self.is_in_allow() {
            edits.push(format!("add {ID} to plugins.allow"));
        }
        if self.is_denied {
            edits.push(format!("take {ID} out of plugins.deny"));
        }
        edits
    }

    pub fn edits_to_remove(&self, traits: &Traits) -> Vec<String> {
        let mut edits = vec!["take the plugin's folder out of plugins.load.paths".into()];
        edits.push(if traits.uninstall_keeps_entry {
            format!("set plugins.entries.{ID}.enabled to false")
        } else {
            format!("remove plugins.entries.{ID}")
        });
        if self.allow == [ID] {
            edits.push("remove plugins.allow, which lists nothing else, so that EVERY plugin is then allowed".into());
        } else if self.is_in_allow() {
            edits.push(format!("take {ID} out of plugins.allow"));
        }
        if self.is_denied {
            edits.push(format!("take {ID} out of plugins.deny"));
        }
        edits
    }

    fn is_in_allow(&self) -> bool {
        self.allow.iter().any(|id| id == ID)
    }
}
