//! `plugin`: puts the built-in plugin into a gateway, and takes it out.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use super::{App, output};
use crate::base::Result;
use crate::gateway::plugin::ID;
use crate::journal::Outcome;
use crate::ops::Runner;
use crate::ops::plugin::{self, InstallMode, Operator, PluginChange, PluginFiles, Request};

/// Install or remove the gateway plugin, which makes resets and archiving safe beside a running gateway
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden plugin install --dry-run
  sessionwarden plugin install
  sessionwarden plugin write /srv/plugins/sessionwarden")]
pub struct Args {
    #[command(subcommand)]
    action: PluginCommand,
}

impl Args {
    pub fn only_writes(&self) -> bool {
        matches!(self.action, PluginCommand::Write { .. })
    }
}

#[derive(clap::Subcommand)]
enum PluginCommand {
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
pub struct ChangeArgs {
    /// The gateway's program [default: openclaw, on PATH]
    #[arg(long, value_name = "PATH")]
    pub openclaw: Option<PathBuf>,
    /// Do not ask before a change
    #[arg(long, short)]
    pub yes: bool,
    /// Only say what would change
    #[arg(long)]
    pub dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    match &args.action {
        PluginCommand::Install(args) => change(app, args, plugin::install),
        PluginCommand::Remove(args) => change(app, args, plugin::remove),
        PluginCommand::Write { dir } => {
            let files = plugin::write(&app.runner, dir.as_deref())?;
            if app.json {
                output::json(&files)?;
            } else {
                print_files(&files);
            }
            Ok(Outcome::Done)
        }
    }
}

fn change(app: &App, args: &ChangeArgs, op: fn(&Runner, &Request) -> Result<PluginChange>) -> Result<Outcome> {
    let request = Request {
        openclaw: args.openclaw.as_deref(),
        mode: if args.dry_run { InstallMode::Preview } else { InstallMode::Apply },
        operator: &Terminal { app, args },
    };
    let change = op(&app.runner, &request)?;
    if app.json {
        output::json(&change)?;
    } else {
        output::line(&change.detail);
    }
    Ok(change.outcome)
}

struct Terminal<'a> {
    app: &'a App,
    args: &'a ChangeArgs,
}

impl Operator for Terminal<'_> {
    fn announce(&self, changes: &[String]) -> Result<()> {
        list_changes(self.app, if self.args.dry_run { "This would:" } else { "This will:" }, changes)?;
        if self.args.dry_run || self.args.yes || !io::stdin().is_terminal() {
            return Ok(());
        }
        output::ask("Go on?")
    }

    fn warn(&self, text: &str) {
        output::warn(text);
    }
}

/// With `--json` they go to standard error.
pub fn list_changes(app: &App, heading: &str, changes: &[String]) -> Result<()> {
    let say = if app.json { output::warn_item } else { output::item };
    say("", heading);
    for change in changes {
        say("  - ", change);
    }
    output::finish()
}

fn print_files(files: &PluginFiles) {
    if files.is_package {
        return output::line(format!("Nothing was written: {} holds the add-on, with its own plugin.", files.folder));
    }
    output::line(format!("Wrote version {} of the plugin to {}.", files.version, files.folder));
    if files.is_found_unaided {
        output::line("The gateway finds it there when it next starts.");
    } else {
        output::line(
            "Add this to the gateway's config, with the path as the gateway sees it, and restart the gateway:",
        );
        output::unwrapped(format!("  \"plugins\": {}", files.config.plugins));
        output::line("Keep the folder for as long as the config names it: 2026.8 does not start without it.");
    }
    output::line(format!("If the config has a plugins.allow list, add \"{ID}\" to it. If it has none, add none."));
}
