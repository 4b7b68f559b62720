//! Whether the running gateway accepts the worker's login, serves this directory, and has the plugin.

use std::time::{Duration, Instant};

use crate::base::Result;
use crate::base::text::printable;
use crate::gateway::Link;
use crate::gateway::{Overrides, StateDir};
use crate::policy::live::Plugin;

/// Each login costs the gateway some work, and may cost it a line in its log.
const AFTER_SUCCESS: Duration = Duration::from_secs(60);
/// Slow enough to stay under the gateway's lockout of ten bad logins a minute, beside the jobs' own attempts.
const AFTER_FAILURE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct GatewayProbe {
    checked_at: Option<Instant>,
    /// `None` if the gateway was not reached.
    plugin: Option<Plugin>,
}

impl GatewayProbe {
    /// The state of the plugin, if the gateway can be reached.
    pub fn check(&mut self, directory: &StateDir, overrides: Overrides) -> Option<&Plugin> {
        if !directory.gateway.running {
            *self = Self::default();
            return None;
        }
        let pause = if self.plugin.is_some() { AFTER_SUCCESS } else { AFTER_FAILURE };
        if self.checked_at.is_none_or(|at| at.elapsed() >= pause) {
            let found = log_in(directory, overrides);
            if let Err(error) = &found
                && (self.checked_at.is_none() || self.plugin.is_some())
            {
                tracing::warn!("the gateway is not reachable: {}", printable(&error.to_string()));
            }
            *self = Self { checked_at: Some(Instant::now()), plugin: found.ok() };
        }
        self.plugin.as_ref()
    }
}

fn log_in(directory: &StateDir, overrides: Overrides) -> Result<Plugin> {
    // A first login makes the worker's device key, which only the stores' owner may do.
    let directory = StateDir::load_as_owner(&directory.paths, overrides)?;
    let link = Link::default();
    link.connect(&directory)?;
    link.plugin(&directory)
}
