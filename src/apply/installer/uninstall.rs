//! Takes every form of the plugin out of a gateway: the add-on, a link, a written copy, and what the config says of them.

use super::openclaw::Openclaw;
use super::settings::PluginSettings;
use super::{AddOn, Conclusion, Installer, Loaded, reload_notice};
use crate::base::Result;
use crate::gateway::{Link, chat, plugin};
use crate::journal::Outcome;
use crate::policy::Release;
use crate::policy::live::Plugin;

impl Installer<'_> {
    /// It may delete the file of this very program, which goes on running.
    pub fn uninstall(&self) -> Result<Conclusion> {
        let (directory, paths) = (self.directory, &self.directory.paths);
        let (add_on, settings) = (AddOn::find(paths)?, PluginSettings::read(directory)?);
        let needs_uninstaller = add_on.is_some() || settings.is_linked;
        let openclaw = needs_uninstaller.then(|| Openclaw::find(self.program, directory)).transpose()?;
        let mut written = vec![plugin::folder(paths), plugin::extensions_folder(paths)];
        written.retain(|folder| plugin::is_written(folder));

        let mut changes = Vec::new();
        if let Some(add_on) = &add_on {
            changes.push(format!("Have the gateway uninstall the add-on, and delete {}.", add_on.folder.display()));
        }
        changes.extend(settings.to_forget().notice(directory));
        changes.extend(written.iter().map(|folder| format!("Delete the plugin's files in {}.", folder.display())));
        let may_be_loaded = needs_uninstaller || !settings.copies.is_empty() || !written.is_empty();
        let must_unload = directory.gateway.running && may_be_loaded;
        if must_unload {
            let release = directory.gateway.release.unwrap_or(Release::NEWEST_KNOWN);
            changes.push(format!("{}.", reload_notice(release, "unload")));
        }
        if changes.is_empty() {
            return Ok(Conclusion::done("The gateway has no plugin of ours."));
        }
        self.carry_out(changes, || {
            match &openclaw {
                Some(openclaw) if add_on.is_some() => {
                    // The uninstaller goes by the plugin's name, which must not lead it to a copy.
                    self.edit_config(&settings.to_drop_copies())?;
                    openclaw.uninstall_add_on()?;
                }
                // It refuses a link that was made by hand, which the edit below takes out.
                Some(openclaw) => self.unlink(openclaw).unwrap_or_else(|error| tracing::debug!("{error}")),
                None => {}
            }
            // 2026.9 leaves `enabled: false`, with which a later install would stay switched off.
            self.edit_config(&PluginSettings::read(&self.reload()?)?.to_forget())?;
            // Only now: 2026.8 does not start while its config names a folder that is missing.
            plugin::delete(&plugin::folder(paths))?;
            written.iter().try_for_each(|folder| plugin::delete(folder))?;
            chat::forget_binary(paths)?;
            Ok(if must_unload { self.wait_until_unloaded() } else { Conclusion::done("Removed the plugin.") })
        })
    }

    fn wait_until_unloaded(&self) -> Conclusion {
        let is_gone = |loaded: &Loaded| loaded.standing.plugin == Plugin::Missing;
        let why = match self.ask_until(Link::for_reading, |loaded| loaded.is_some_and(is_gone)) {
            Ok(loaded) if is_gone(&loaded) => {
                return Conclusion::done("Removed the plugin, and the gateway has unloaded it.");
            }
            Ok(_) => "the gateway still holds it in memory. Restart the gateway".to_owned(),
            Err(error) => format!("the gateway did not confirm it: {error}"),
        };
        Conclusion { outcome: Outcome::Waiting, ..Conclusion::done(&format!("Removed the plugin, but {why}.")) }
    }
}
