//! Puts the plugin into a gateway and the daemon under a service manager, and takes them out. Only the gateway and its
//! commands write the gateway's config.

mod add_on;
mod config_edit;
mod install;
mod openclaw;
mod remove;
mod service;
mod settings;
mod uninstall;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use add_on::AddOn;
pub use config_edit::ConfigEdit;
pub use openclaw::Openclaw;
pub use service::{Service, ServiceFile};
pub use settings::PluginSettings;

use crate::base::Result;
use crate::gateway::plugin::Standing;
use crate::gateway::{Link, Overrides, StateDir, chat};
use crate::journal::Outcome;
use crate::policy::Release;
use crate::policy::live::Plugin;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InstallMode {
    Preview,
    Apply,
}

/// Whoever asked for the change.
pub trait Operator {
    /// Called before anything changes. An error cancels the change.
    fn announce(&self, changes: &[String]) -> Result<()>;

    fn warn(&self, text: &str);
}

#[derive(Clone, Copy)]
pub struct Installer<'a> {
    pub directory: &'a StateDir,
    pub overrides: Overrides,
    /// The gateway's program, if not the `openclaw` on `PATH`.
    pub program: Option<&'a Path>,
    pub mode: InstallMode,
    pub operator: &'a dyn Operator,
}

/// How an installation or a removal ended.
pub struct Conclusion {
    pub changes: Vec<String>,
    pub outcome: Outcome,
    /// What the running gateway said of the plugin, if it was asked and answered.
    pub loaded: Option<Plugin>,
    pub message: String,
}

impl Conclusion {
    fn done(message: &str) -> Self {
        Self { changes: Vec::new(), outcome: Outcome::Done, loaded: None, message: message.to_owned() }
    }
}

/// What a running gateway has loaded.
struct Loaded {
    standing: Arc<Standing>,
    /// The chat commands were turned on after that.
    lacks_commands: bool,
}

impl Loaded {
    fn ask(link: &Link, directory: &StateDir) -> Result<Self> {
        let standing = link.standing(directory)?;
        Ok(Self { standing, lacks_commands: chat::obstacle(link, directory) == Some(chat::Obstacle::NotRegistered) })
    }

    /// Loading it anew would change nothing.
    fn is_current(&self) -> bool {
        matches!(self.standing.plugin, Plugin::Ready | Plugin::Unproven(_)) && !self.lacks_commands
    }
}

impl Installer<'_> {
    /// The state directory as it is now.
    fn reload(&self) -> Result<StateDir> {
        StateDir::load(&self.directory.paths, self.overrides)
    }

    /// Asks the gateway until `is_final` accepts its answer, or else for a minute. Returns the last answer.
    /// Each question takes a `new_link`, since a link remembers its first answer.
    fn ask_until(&self, new_link: fn() -> Link, mut is_final: impl FnMut(Option<&Loaded>) -> bool) -> Result<Loaded> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let answer = self.reload().and_then(|directory| Loaded::ask(&new_link(), &directory));
            if is_final(answer.as_ref().ok()) || Instant::now() >= deadline {
                return answer;
            }
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Announces the changes and, unless this is a preview, has `apply` make them.
    fn carry_out(&self, changes: Vec<String>, apply: impl FnOnce() -> Result<Conclusion>) -> Result<Conclusion> {
        self.operator.announce(&changes)?;
        let conclusion = match self.mode {
            InstallMode::Preview => Conclusion::done("A dry run: nothing was changed."),
            InstallMode::Apply => apply()?,
        };
        Ok(Conclusion { changes, ..conclusion })
    }
}

fn config_notice(directory: &StateDir, edits: &[String]) -> Option<String> {
    if edits.is_empty() {
        return None;
    }
    Some(format!(
        "Have the gateway edit {}: {}. It rewrites the file without comments, and keeps a .bak copy.",
        directory.paths.config.display(),
        edits.join("; ")
    ))
}

/// What it takes for a running gateway of this release to `load` or `unload` the plugin. It has no full stop.
fn reload_notice(release: Release, verb: &str) -> String {
    let traits = release.traits();
    if traits.assumed {
        format!("Have the running gateway {verb} the plugin, for which it may restart")
    } else if traits.loads_plugins_live {
        format!("Have the running gateway {verb} the plugin, with no restart")
    } else {
        format!("Restart the gateway, since {release} {verb}s a plugin only when it starts")
    }
}
