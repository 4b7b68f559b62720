//! What the gateway's config says of the plugin, and so which keys are to change.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ConfigEdit;
use super::add_on::has_our_manifest;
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
    deny: Vec<String>,
    has_entry: bool,
    /// The entries of `plugins.load.paths` that name a copy of the plugin, ours or another.
    pub copies: Vec<PathBuf>,
    /// The other entries, as they are written.
    other_paths: Vec<Value>,
}

impl PluginSettings {
    pub fn read(directory: &StateDir) -> Result<Self> {
        let plugins = directory.config.root().get("plugins")?;
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let folder = real(plugin::folder(&directory.paths));
        let (mut copies, mut other_paths) = (Vec::new(), Vec::new());
        for entry in plugins.get("load.paths")?.items()? {
            let path = entry.id()?.map(|path| expand(Path::new(&path), &directory.paths.home)).transpose()?;
            match path.map(real).filter(|path| path.starts_with(&folder) || names_a_copy(path)) {
                Some(copy) => copies.push(copy),
                None => other_paths.push(entry.raw().clone()),
            }
        }
        Ok(Self {
            is_linked: copies.iter().any(|copy| copy.starts_with(&folder)),
            enabled: plugins.get("entries")?.get(ID)?.get("enabled")?.flag()?,
            are_plugins_on: plugins.get("enabled")?.flag()?.unwrap_or(true),
            allow: plugins.get("allow")?.ids()?,
            deny: plugins.get("deny")?.ids()?,
            has_entry: plugins.get("entries")?.get(ID)?.is_set(),
            copies,
            other_paths,
        })
    }

    /// As far as the files and the config tell, the gateway's next start loads the built-in version.
    pub fn will_load_current(&self, directory: &StateDir) -> bool {
        let is_allowed = !self.is_denied() && (self.allow.is_empty() || self.allow.iter().any(|id| id == ID));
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

    /// What the gateway's installer does for `plugin install`.
    pub fn edits_to_link(&self) -> Vec<String> {
        let link = (!self.is_linked).then(|| "add the plugin's folder to plugins.load.paths".into());
        link.into_iter().chain(self.to_switch_on().described).collect()
    }

    /// What its uninstaller does for `plugin remove`.
    pub fn edits_to_remove(&self, traits: &Traits) -> Vec<String> {
        let mut edits = vec!["take the plugin's folder out of plugins.load.paths".into()];
        edits.push(if traits.uninstall_keeps_entry {
            format!("set plugins.entries.{ID}.enabled to false")
        } else {
            format!("remove plugins.entries.{ID}")
        });
        edits.extend(self.to_leave_the_lists().described);
        edits
    }

    /// After it the gateway loads the add-on, and no copy in its place.
    pub fn to_use_add_on(&self) -> ConfigEdit {
        self.to_drop_copies().and(self.to_switch_on())
    }

    /// After it nothing in the config names the plugin.
    pub fn to_forget(&self) -> ConfigEdit {
        let mut edit = self.to_drop_copies();
        if self.has_entry {
            edit.set(&["plugins", "entries", ID], Value::Null, format!("remove plugins.entries.{ID}"));
        }
        edit.and(self.to_leave_the_lists())
    }

    pub fn to_drop_copies(&self) -> ConfigEdit {
        let mut edit = ConfigEdit::default();
        if !self.copies.is_empty() {
            let named: Vec<_> = self.copies.iter().map(|copy| copy.display().to_string()).collect();
            let what = format!("take {} out of plugins.load.paths", named.join(" and "));
            edit.set_list(&["plugins", "load", "paths"], self.other_paths.clone(), what);
        }
        edit
    }

    fn to_switch_on(&self) -> ConfigEdit {
        let mut edit = ConfigEdit::default();
        if self.enabled != Some(true) {
            let what = format!("set plugins.entries.{ID}.enabled to true");
            edit.set(&["plugins", "entries", ID, "enabled"], true.into(), what);
        }
        if !self.allow.is_empty() && !self.is_in_allow() {
            let mut allow = without_us(&self.allow);
            allow.push(ID.into());
            edit.set_list(&["plugins", "allow"], allow, format!("add {ID} to plugins.allow"));
        }
        edit.and(self.to_leave_deny())
    }

    fn to_leave_the_lists(&self) -> ConfigEdit {
        let mut edit = ConfigEdit::default();
        if self.is_in_allow() {
            let what = if self.allow == [ID] {
                "remove plugins.allow, which lists nothing else, so that EVERY plugin is then allowed".into()
            } else {
                format!("take {ID} out of plugins.allow")
            };
            edit.set_list(&["plugins", "allow"], without_us(&self.allow), what);
        }
        edit.and(self.to_leave_deny())
    }

    fn to_leave_deny(&self) -> ConfigEdit {
        let mut edit = ConfigEdit::default();
        if self.is_denied() {
            edit.set_list(&["plugins", "deny"], without_us(&self.deny), format!("take {ID} out of plugins.deny"));
        }
        edit
    }

    fn is_in_allow(&self) -> bool {
        self.allow.iter().any(|id| id == ID)
    }

    fn is_denied(&self) -> bool {
        self.deny.iter().any(|id| id == ID)
    }
}

fn without_us(ids: &[String]) -> Vec<Value> {
    ids.iter().filter(|id| *id != ID).map(|id| id.as_str().into()).collect()
}

/// A load path names a plugin's folder, or its main file.
fn names_a_copy(path: &Path) -> bool {
    let folder = if path.is_file() { path.parent().unwrap_or(path) } else { path };
    has_our_manifest(folder)
}
