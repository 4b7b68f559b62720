//! What the plugin says of pauses: whether it enforces them, and which spooled messages it has refused.

use crate::base::{Result, files};
use crate::config::Paths;
use crate::gateway::rpc::calls::Call;
use crate::gateway::rpc::plugin_calls::sdk::DescribePauses;
use crate::gateway::{Link, StateDir};

/// Whether the running gateway refuses the turns of a paused session. That needs no trial of its build.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pausing {
    Active,
    /// It has loaded no plugin, or one from before pauses.
    NoPlugin,
    /// It loaded the plugin without `hooks.allowConversationAccess`, whatever its config says by now.
    NotAllowed,
    /// Its release lacks the hook, or a way to stop a turn.
    Unsupported,
    /// No gateway runs, or it gave no answer.
    Unknown,
}

impl Pausing {
    pub fn of(link: &Link, directory: &StateDir) -> Self {
        let Some(Ok(client)) = directory.gateway.running.then(|| link.connect(directory)) else { return Self::Unknown };
        if !client.hello().methods.iter().any(|method| method == DescribePauses::METHOD) {
            return Self::NoPlugin;
        }
        match client.call(directory, &DescribePauses {}) {
            Ok(Ok(described)) if described.is_active => Self::Active,
            Ok(Ok(described)) if described.is_allowed => Self::Unsupported,
            Ok(Ok(_)) => Self::NotAllowed,
            Ok(Err(_)) | Err(_) => Self::Unknown,
        }
    }
}

/// Whether a pause refused or stopped this run of a spooled message. `plugin/refusals.js` keeps a folder for each period.
pub fn was_paused(paths: &Paths, run_id: &str) -> Result<bool> {
    Ok(files::list(&paths.worker.join("refusals"))?.any(|period| period.path().join(run_id).exists()))
}
