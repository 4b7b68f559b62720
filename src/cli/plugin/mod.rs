//! `plugin`: puts the built-in plugin into a gateway, and takes it out. Only `openclaw` writes the gateway's config.

mod openclaw;
mod settings;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;

use self::openclaw::Openclaw;
use self::settings::PluginSettings;
use super::{App, output};
use crate::apply::Link;
use crate::base::{Error, Result};
use crate::config::expand;
use crate::gateway::Site;
use crate::gateway::plugin::{self, ID};
use crate::journal::Outcome;
use crate::policy::RuleSet;
use crate::policy::live::Plugin;

/// Install or remove the gateway plugin, which makes resets and archiving safe beside a running gateway
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden plugin install --dry-run
  sessionwarden plugin install
  sessionwarden plugin write /srv/plugins/sessionwarden")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

impl Args {
    pub fn only_writes(&self) -> bool {
        matches!(self.action, Action::Write { .. })
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// Install or upgrade the plugin with the gateway's own installer, which changes the gateway's config
    Install(ChangeArgs),
    /// Take the plugin out of the gateway's config with its own installer, then delete the files
    Remove(ChangeArgs),
    /// Only write the plugin's files, for a container or a managed config
    Write {
        /// The folder; it is created if need be [default: extensions/sessionwarden in the state directory]
        dir: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct ChangeArgs {
    /// The gateway's program [default: openclaw, on PATH]
    #[arg(long, value_name = "PATH")]
    openclaw: Option<PathBuf>,
    /// Do not ask before going on
    #[arg(long, short)]
    yes: bool,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    match &args.action {
        Action::Install(args) => install(app, args),
        Action::Remove(args) => remove(app, args),
        Action::Write { dir } => write(app, dir.as_deref()),
    }
}

/// How a command ended.
struct Ending {
    outcome: Outcome,
    /// What the running gateway said of the plugin, if it was asked and answered.
    loaded: Option<Plugin>,
    message: String,
}

impl Ending {
    fn done(message: impl Into<String>) -> Self {
        Self { outcome: Outcome::Done, loaded: None, message: message.into() }
    }
}

const NOT_ON_2026_7: &str = "the plugin is not for OpenClaw 2026.7 or earlier: a reset there gives the session a new \
    id, so a message that arrives during it is refused, and no plugin can prevent that. Nothing was changed; upgrade \
    the gateway to 2026.8 or later first";

fn install(app: &App, args: &ChangeArgs) -> Result<Outcome> {
    let site = app.runner.own_site()?;
    if site.gateway.file_backed {
        return Err(Error::failed(NOT_ON_2026_7));
    }
    let openclaw = Openclaw::find(args.openclaw.as_deref(), &site)?;
    if openclaw.series() == RuleSet::V7 {
        return Err(Error::failed(NOT_ON_2026_7));
    }
    let folder = plugin::folder(&site.paths);
    let settings = PluginSettings::read(&site)?;
    settings.require_plugins_on(&site)?;

    let mut changes = Vec::new();
    if !plugin::is_current(&folder) {
        changes.push(format!("Write version {} of the plugin to {}.", plugin::version(), folder.display()));
    }
    changes.extend(config_notice(&site, &settings.edits_to_install()));
    let is_in_place = changes.is_empty();
    if site.gateway.running {
        // A login leaves a record in the gateway, so a dry run does not ask.
        if is_in_place && !args.dry_run {
            let loaded = Link::default().plugin(&site);
            if !matches!(loaded, Ok(Plugin::Missing | Plugin::Outdated(_))) {
                return report(app, args, &changes, verdict(loaded));
            }
        }
        let effect = match openclaw.series() {
            RuleSet::V8 => "Restart the gateway, since 2026.8 loads a plugin only when it starts",
            _ => "Have the running gateway load the plugin, with no restart",
        };
        let condition = if is_in_place && args.dry_run { ", unless it has this version already" } else { "" };
        changes.push(format!("{effect}{condition}."));
    }
    if changes.is_empty() {
        return report(app, args, &changes, Ending::done("The plugin is installed already."));
    }
    if let Some(ending) = announce(app, args, &changes)? {
        return report(app, args, &changes, ending);
    }

    // The files come first: 2026.8 does not start while its config names a folder that is missing.
    plugin::write_in_state(&site.paths, &folder)?;
    openclaw.link(&folder)?;
    if settings.enabled == Some(false) {
        // The installer keeps this setting, and 2026.9 leaves it behind when it uninstalls.
        openclaw.enable()?;
    }
    if !site.gateway.running {
        return report(app, args, &changes, Ending::done("Installed. The gateway loads the plugin when it starts."));
    }
    let loaded = match openclaw.series() {
        RuleSet::V8 => {
            // A new load path restarts it unasked. New files behind an old path do not.
            if settings.is_linked
                && let Err(error) = openclaw.restart()
            {
                output::warn(error);
            }
            wait_for_restart(app)
        }
        // Its installer returns once the gateway has loaded the files anew.
        _ => ask_gateway(app),
    };
    report(app, args, &changes, verdict(loaded))
}

fn remove(app: &App, args: &ChangeArgs) -> Result<Outcome> {
    let site = app.runner.own_site()?;
    let folder = plugin::folder(&site.paths);
    let settings = PluginSettings::read(&site)?;
    let mut changes = Vec::new();
    let mut openclaw = None;
    if settings.is_linked {
        let found = Openclaw::find(args.openclaw.as_deref(), &site)?;
        changes.extend(config_notice(&site, &settings.edits_to_remove(found.series())));
        if site.gateway.running {
            changes.push(match found.series() {
                RuleSet::V9 => "Have the running gateway unload the plugin, with no restart.".into(),
                _ => "Restart the gateway, since before 2026.9 it drops a plugin only when it starts.".into(),
            });
        }
        openclaw = Some(found);
    }
    if plugin::is_written(&folder) {
        changes.push(format!("Delete the plugin's files in {}.", folder.display()));
    }
    let extension = plugin::extensions_folder(&site.paths);
    if plugin::is_written(&extension) {
        output::warn(format!(
            "{} holds a copy from `plugin write`, which stays; delete that folder and restart the gateway to remove it",
            extension.display()
        ));
    }
    if changes.is_empty() {
        return report(app, args, &changes, Ending::done("There is nothing of `plugin install` to remove."));
    }
    if let Some(ending) = announce(app, args, &changes)? {
        return report(app, args, &changes, ending);
    }

    if let Some(openclaw) = openclaw {
        // While the linked folder is missing, 2026.8 holds its config to be invalid and will not edit it.
        if !plugin::is_current(&folder) {
            plugin::write_in_state(&site.paths, &folder)?;
        }
        let still_linked = |cause: String| {
            Error::failed(format!(
                "{cause}. The files stay, since the gateway may not start without them. Take {} out of \
                 plugins.load.paths in {}, then run this again",
                folder.display(),
                site.paths.config.display()
            ))
        };
        openclaw.uninstall().map_err(|error| still_linked(error.to_string()))?;
        if PluginSettings::read(&*app.runner.site()?)?.is_linked {
            return Err(still_linked("the gateway's installer left the plugin's folder in the config".into()));
        }
    }
    plugin::delete(&folder)?;
    report(app, args, &changes, Ending::done("Removed the plugin."))
}

fn write(app: &App, dir: Option<&Path>) -> Result<Outcome> {
    let paths = &app.runner.options.paths;
    let extension = plugin::extensions_folder(paths);
    let folder = dir.map_or_else(|| Ok(extension.clone()), |dir| expand(dir, &paths.home))?;
    if folder.starts_with(&paths.state) {
        plugin::write_in_state(paths, &folder)?;
    } else {
        plugin::write(&folder)?;
    }

    let mut settings = json!({"entries": {ID: {"enabled": true}}});
    if folder != extension {
        settings["load"] = json!({"paths": [folder.to_string_lossy()]});
    }
    if app.json {
        let (version, folder) = (plugin::version(), folder.to_string_lossy());
        output::json(&json!({"version": version, "folder": folder, "config": {"plugins": settings}}))?;
        return Ok(Outcome::Done);
    }
    output::line(format!("Wrote version {} of the plugin to {}.", plugin::version(), folder.display()));
    if folder == extension {
        output::line("The gateway finds it there when it next starts.");
    } else {
        output::line(
            "Add this to the gateway's config, with the path as the gateway sees it, and restart the gateway:",
        );
        output::line(format!("  \"plugins\": {settings}"));
        output::line("Keep the folder for as long as the config names it: 2026.8 does not start without it.");
    }
    output::line(format!("If the config has a plugins.allow list, add \"{ID}\" to it. If it has none, add none."));
    Ok(Outcome::Done)
}

fn config_notice(site: &Site, edits: &[String]) -> Option<String> {
    if edits.is_empty() {
        return None;
    }
    Some(format!(
        "Have the gateway's installer edit {}: {}. It rewrites the file without comments, and keeps a .bak copy.",
        site.paths.config.display(),
        edits.join("; ")
    ))
}

/// Says what is about to change. Returns an ending if the command stops here.
fn announce(app: &App, args: &ChangeArgs, changes: &[String]) -> Result<Option<Ending>> {
    let say = |text: &str| if app.json { output::warn(text) } else { output::line(text) };
    say(if args.dry_run { "This would:" } else { "This will:" });
    for change in changes {
        say(&format!("  - {change}"));
    }
    output::finish()?;
    if args.dry_run {
        return Ok(Some(Ending::done("A dry run: nothing was changed.")));
    }
    if !args.yes && io::stdin().is_terminal() {
        output::warn("Go on? [y/N]");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            return Err(Error::failed("cancelled; nothing was changed"));
        }
    }
    Ok(None)
}

/// On a new connection, since a link remembers its first answer.
fn ask_gateway(app: &App) -> Result<Plugin> {
    Link::default().plugin(&*app.runner.site()?)
}

/// What the gateway says once it has this version or is back from its restart, or else after a minute.
fn wait_for_restart(app: &App) -> Result<Plugin> {
    let deadline = Instant::now() + Duration::from_secs(60);
    let mut was_away = false;
    loop {
        let answer = ask_gateway(app);
        let is_final = match answer {
            Ok(Plugin::Ready | Plugin::Unproven(_)) => true,
            Ok(Plugin::Missing | Plugin::Outdated(_)) => was_away,
            Err(_) => false,
        };
        if is_final || Instant::now() >= deadline {
            return answer;
        }
        was_away |= answer.is_err();
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// How an install beside a running gateway ended, by what the gateway says.
fn verdict(loaded: Result<Plugin>) -> Ending {
    const NEW_PROCESS: &str = "Stop the gateway's process and start it again, then check with `sessionwarden status`";
    let (outcome, message) = match &loaded {
        Ok(Plugin::Ready) => (
            Outcome::Done,
            format!("The gateway runs version {} of the plugin, which passed its self-test.", plugin::version()),
        ),
        Ok(Plugin::Unproven(why)) => {
            (Outcome::Partial, format!("The plugin is installed, but the worker will not use it: {why}."))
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
    Ending { outcome, loaded: loaded.ok(), message }
}

fn report(app: &App, args: &ChangeArgs, changes: &[String], ending: Ending) -> Result<Outcome> {
    if app.json {
        output::json(&json!({
            "version": plugin::version(),
            "folder": plugin::folder(&app.runner.options.paths).to_string_lossy(),
            "dryRun": args.dry_run,
            "changes": changes,
            "state": ending.loaded.as_ref().map_or("unknown", Plugin::state),
            "detail": ending.message,
        }))?;
    } else {
        output::line(ending.message);
    }
    Ok(ending.outcome)
}
