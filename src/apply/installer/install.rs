//! Installs or upgrades the plugin, and has a running gateway load it.

use super::openclaw::Openclaw;
use super::settings::PluginSettings;
use super::{AddOn, Conclusion, InstallMode, Installer, Loaded, config_notice, reload_notice};
use crate::base::{Error, Result};
use crate::gateway::{Link, chat, plugin};
use crate::journal::Outcome;
use crate::policy::live::Plugin;

const NOT_ON_2026_7: &str = "the plugin is not for OpenClaw 2026.7 or earlier: a reset there gives the session a new \
    id, so a message that arrives during it is refused, and no plugin can prevent that. Nothing was changed; upgrade \
    the gateway to 2026.8 or later first";

impl Installer<'_> {
    pub fn install(&self) -> Result<Conclusion> {
        let directory = self.directory;
        if directory.gateway.file_backed {
            return Err(Error::failed(NOT_ON_2026_7));
        }
        if let Some(add_on) = AddOn::find(&directory.paths)? {
            return self.use_add_on(&add_on);
        }
        let openclaw = Openclaw::find(self.program, directory)?;
        if openclaw.release().traits().is_file_backed {
            return Err(Error::failed(NOT_ON_2026_7));
        }
        let settings = PluginSettings::read(directory)?;
        settings.require_plugins_on(directory)?;

        let concluded = self.link(&openclaw, &settings)?;
        if self.mode == InstallMode::Apply {
            // Also where all was in place, since this program may have moved.
            chat::note_binary(&directory.paths)?;
        }
        Ok(concluded)
    }

    fn link(&self, openclaw: &Openclaw, settings: &PluginSettings) -> Result<Conclusion> {
        let directory = self.directory;
        let folder = plugin::folder(&directory.paths);
        let mut changes = Vec::new();
        if !plugin::is_current(&folder) {
            changes.push(format!("Write version {} of the plugin to {}.", plugin::version(), folder.display()));
        }
        changes.extend(config_notice(directory, &settings.edits_to_link()));
        if directory.gateway.running {
            if changes.is_empty()
                && let Some(conclusion) = self.if_loaded()
            {
                return Ok(conclusion);
            }
            changes.push(format!("{}.", reload_notice(openclaw.release(), "load")));
        }
        if changes.is_empty() {
            return Ok(Conclusion::done("The plugin is installed already."));
        }
        self.carry_out(changes, || self.write_and_load(openclaw, settings))
    }

    /// `None` if the running gateway says that it has to load the plugin anew.
    pub(super) fn if_loaded(&self) -> Option<Conclusion> {
        // A dry run pairs no device.
        let link = if self.mode == InstallMode::Preview { Link::for_reading() } else { Link::default() };
        let loaded = Loaded::ask(&link, self.directory);
        loaded.as_ref().map_or(true, Loaded::is_current).then(|| conclusion_from(loaded))
    }

    fn write_and_load(&self, openclaw: &Openclaw, settings: &PluginSettings) -> Result<Conclusion> {
        let folder = plugin::folder(&self.directory.paths);
        // The files come first: 2026.8 does not start while its config names a folder that is missing.
        plugin::write_in_state(&self.directory.paths, &folder)?;
        openclaw.link(&folder)?;
        if settings.enabled == Some(false) {
            // The installer keeps this setting, and 2026.9 leaves it behind when it uninstalls.
            openclaw.enable()?;
        }
        if !self.directory.gateway.running {
            return Ok(Conclusion::done("Installed. The gateway loads the plugin when it starts."));
        }
        let traits = openclaw.release().traits();
        // A new load path restarts it unasked. New files behind an old path do not.
        if !traits.loads_plugins_live
            && settings.is_linked
            && let Err(error) = openclaw.restart()
        {
            self.operator.warn(&error.to_string());
        }
        // Such a release's installer returns once the gateway has loaded the files anew.
        let has_reloaded = traits.loads_plugins_live && !traits.assumed;
        Ok(conclusion_from(self.wait_for_plugin(has_reloaded)))
    }

    /// What the gateway says once it has this version or has loaded its plugins anew, or else after a minute.
    pub(super) fn wait_for_plugin(&self, mut has_reloaded: bool) -> Result<Loaded> {
        self.ask_until(Link::default, |loaded| {
            has_reloaded |= loaded.is_none();
            loaded.is_some_and(|loaded| loaded.is_current() || has_reloaded)
        })
    }
}

/// How an install beside a running gateway ended, by what the gateway says.
pub(super) fn conclusion_from(loaded: Result<Loaded>) -> Conclusion {
    const NEW_PROCESS: &str = "Stop the gateway's process and start it again, then check with `sessionwarden status`";
    let lacks_commands = loaded.as_ref().is_ok_and(|loaded| loaded.lacks_commands);
    let loaded = loaded.map(|loaded| loaded.standing);
    let (is_by_trial, is_untried) =
        loaded.as_ref().map_or((false, false), |standing| (standing.is_by_trial, standing.untried.is_some()));
    let passed = if is_by_trial { "a trial on this build" } else { "its self-test" };
    let prove =
        if is_untried { " Run `sessionwarden prove`, or start the daemon, which does that by itself." } else { "" };
    let loaded = loaded.map(|standing| standing.plugin.clone());
    let (outcome, message) = match &loaded {
        Ok(Plugin::Ready | Plugin::Unproven(_)) if lacks_commands => {
            (Outcome::Waiting, format!("The gateway runs the plugin, but without the chat commands. {NEW_PROCESS}."))
        }
        Ok(Plugin::Ready) => (
            Outcome::Done,
            format!("The gateway runs version {} of the plugin, which passed {passed}.", plugin::version()),
        ),
        Ok(Plugin::Unproven(why)) => {
            (Outcome::Partial, format!("The plugin is installed, but the worker will not use it: {why}.{prove}"))
        }
        Ok(Plugin::Missing) => {
            (Outcome::Waiting, format!("The plugin is installed, but the gateway has not loaded it. {NEW_PROCESS}."))
        }
        Ok(Plugin::Outdated(old)) => (
            Outcome::Waiting,
            format!("The plugin is installed, but the gateway still holds version {old} in memory. {NEW_PROCESS}."),
        ),
        Err(error) => (
            Outcome::Waiting,
            format!(
                "The plugin is installed, but the gateway did not confirm it: {error}. Check with `sessionwarden status`."
            ),
        ),
    };
    Conclusion { changes: Vec::new(), outcome, loaded: loaded.ok(), message }
}
