//! Puts the built-in plugin into a gateway, and takes it out. Only `openclaw` writes the gateway's config.

mod install;
mod openclaw;
mod remove;
mod settings;

use std::path::Path;
use std::sync::Arc;

use crate::base::Result;
use crate::gateway::StateDir;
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
    /// The state directory as it is at a later moment.
    pub reload: &'a dyn Fn() -> Result<Arc<StateDir>>,
    /// The gateway's program, if not the `openclaw` on `PATH`.
    pub program: Option<&'a Path>,
    pub mode: InstallMode,
    pub operator: &'a dyn Operator,
}

/// How an installation or a removal ended.
pub struct Ending {
    pub changes: Vec<String>,
    pub outcome: Outcome,
    /// What the running gateway said of the plugin, if it was asked and answered.
    pub loaded: Option<Plugin>,
    pub message: String,
}

impl Ending {
    fn done(message: &str) -> Self {
        Self { changes: Vec::new(), outcome: Outcome::Done, loaded: None, message: message.to_owned() }
    }
}

impl Installer<'_> {
    /// Announces the changes and, unless this is a preview, has `apply` make them.
    fn carry_out(&self, changes: Vec<String>, apply: impl FnOnce() -> Result<Ending>) -> Result<Ending> {
        self.operator.announce(&changes)?;
        let ending = match self.mode {
            InstallMode::Preview => Ending::done("A dry run: nothing was changed."),
            InstallMode::Apply => apply()?,
        };
        Ok(Ending { changes, ..ending })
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
