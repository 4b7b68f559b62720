//! Takes the plugin out of the gateway's config, then deletes its files.

use super::openclaw::Openclaw;
use super::settings::PluginSettings;
use super::{AddOn, Conclusion, Installer, config_notice, reload_notice};
use crate::base::{Error, Result};
use crate::gateway::plugin;

impl Installer<'_> {
    pub fn remove(&self) -> Result<Conclusion> {
        let directory = self.directory;
        let folder = plugin::folder(&directory.paths);
        let settings = PluginSettings::read(directory)?;
        let mut changes = Vec::new();
        let mut openclaw = None;
        let has_add_on = AddOn::find(&directory.paths)?.is_some();
        if has_add_on && settings.is_linked {
            // The gateway's uninstaller goes by the plugin's name, and would take the add-on.
            return self.install();
        } else if settings.is_linked {
            let found = Openclaw::find(self.program, directory)?;
            let release = found.release();
            changes.extend(config_notice(directory, &settings.edits_to_remove(&release.traits())));
            if directory.gateway.running {
                changes.push(format!("{}.", reload_notice(release, "unload")));
            }
            openclaw = Some(found);
        }
        if plugin::is_written(&folder) {
            changes.push(format!("Delete the plugin's files in {}.", folder.display()));
        }
        let extension = plugin::extensions_folder(&directory.paths);
        if plugin::is_written(&extension) {
            self.operator.warn(&format!(
                "{} holds a copy from `plugin write`, which stays; delete that folder and restart the gateway to remove it",
                extension.display()
            ));
        }
        if has_add_on {
            self.operator.warn("the add-on stays, with its own plugin; `sessionwarden uninstall` removes that");
        }
        if changes.is_empty() {
            return Ok(Conclusion::done("There is nothing of `plugin install` to remove."));
        }
        self.carry_out(changes, || {
            if let Some(openclaw) = &openclaw {
                self.unlink(openclaw)?;
            }
            plugin::delete(&folder)?;
            Ok(Conclusion::done("Removed the plugin."))
        })
    }

    pub(super) fn unlink(&self, openclaw: &Openclaw) -> Result<()> {
        let directory = self.directory;
        let folder = plugin::folder(&directory.paths);
        // While the linked folder is missing, 2026.8 holds its config to be invalid and will not edit it.
        if !plugin::is_current(&folder) {
            plugin::write_in_state(&directory.paths, &folder)?;
        }
        let still_linked = |cause: String| {
            Error::failed(format!(
                "{cause}. The files stay, since the gateway may not start without them. Take {} out of \
                 plugins.load.paths in {}, then run this again",
                folder.display(),
                directory.paths.config.display()
            ))
        };
        openclaw.uninstall().map_err(|error| still_linked(error.to_string()))?;
        if PluginSettings::read(&self.reload()?)?.is_linked {
            return Err(still_linked("the gateway's installer left the plugin's folder in the config".into()));
        }
        Ok(())
    }
}
