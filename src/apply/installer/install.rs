//! Installs or upgrades the plugin, and has a running gateway load it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::openclaw::Openclaw;
use super::settings::PluginSettings;
use super::{Conclusion, InstallMode, Installer, config_notice};
use crate::base::{Error, Result};
use crate::gateway::Link;
use crate::gateway::plugin::{self, Standing};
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
        let openclaw = Openclaw::find(self.program, directory)?;
        let (release, traits) = (openclaw.release(), openclaw.release().traits());
        if traits.is_file_backed {
            return Err(Error::failed(NOT_ON_2026_7));
        }
        let folder = plugin::folder(&directory.paths);
        let settings = PluginSettings::read(directory)?;
        settings.require_plugins_on(directory)?;

        let mut changes = Vec::new();
        if !plugin::is_current(&folder) {
            changes.push(format!("Write version {} of the plugin to {}.", plugin::version(), folder.display()));
        }
        changes.extend(config_notice(directory, &settings.edits_to_install()));
        if directory.gateway.running {
            let mut condition = "";
            if changes.is_empty() && self.mode == InstallMode::Preview {
                // A login leaves a record in the gateway, so a dry run does not ask.
                condition = ", unless it has this version already";
            } else if changes.is_empty() {
                let loaded = Link::default().standing(directory);
                if !matches!(
                    loaded.as_ref().map(|standing| &standing.plugin),
                    Ok(Plugin::Missing | Plugin::Outdated(_))
                ) {
                    return Ok(conclusion_from(loaded));
                }
            }
            let effect = if traits.assumed {
                "Have the running gateway load the plugin, for which it may restart".to_owned()
            } else if traits.loads_plugins_live {
                "Have the running gateway load the plugin, with no restart".to_owned()
            } else {
                format!("Restart the gateway, since {release} loads a plugin only when it starts")
            };
            changes.push(format!("{effect}{condition}."));
        }
        if changes.is_empty() {
            return Ok(Conclusion::done("The plugin is installed already."));
        }
        self.carry_out(changes, || self.write_and_load(&openclaw, &settings))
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

    /// On a new connection, since a link remembers its first answer.
    fn ask_gateway(&self) -> Result<Arc<Standing>> {
        Link::default().standing(&self.reload()?)
    }

    /// What the gateway says once it has this version or has loaded its plugins anew, or else after a minute.
    fn wait_for_plugin(&self, mut has_reloaded: bool) -> Result<Arc<Standing>> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let answer = self.ask_gateway();
            let is_final = match answer.as_ref().map(|standing| &standing.plugin) {
                Ok(Plugin::Ready | Plugin::Unproven(_)) => true,
                Ok(Plugin::Missing | Plugin::Outdated(_)) => has_reloaded,
                Err(_) => false,
            };
            if is_final || Instant::now() >= deadline {
                return answer;
            }
            has_reloaded |= answer.is_err();
            std::thread::sleep(Duration::from_millis(500));
        }
    }
}

/// How an install beside a running gateway ended, by what the gateway says.
fn conclusion_from(loaded: Result<Arc<Standing>>) -> Conclusion {
    const NEW_PROCESS: &str = "Stop the gateway's process and start it again, then check with `sessionwarden status`";
    let (is_by_trial, is_untried) =
        loaded.as_ref().map_or((false, false), |standing| (standing.is_by_trial, standing.untried.is_some()));
    let passed = if is_by_trial { "a trial on this build" } else { "its self-test" };
    let prove =
        if is_untried { " Run `sessionwarden prove`, or start the daemon, which does that by itself." } else { "" };
    let loaded = loaded.map(|standing| standing.plugin.clone());
    let (outcome, message) = match &loaded {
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
