//! Puts the built-in plugin into a gateway, and takes it out. Only `openclaw` writes the gateway's config.

mod install;
mod openclaw;
mod remove;
mod settings;

use std::path::Path;

pub use openclaw::Openclaw;
pub use settings::PluginSettings;

use crate::base::Result;
use crate::gateway::{Overrides, StateDir};
use crate::journal::Outcome;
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

impl Installer<'_> {
    /// The state directory as it is now.
    fn reload(&self) -> Result<StateDir> {
        StateDir::load(&self.directory.paths, self.overrides)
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
        "Have the gateway's installer edit {}: {}. It rewrites the file without comments, and keeps a .bak copy.",
        directory.paths.config.display(),
        edits.join("; ")
    ))
}
