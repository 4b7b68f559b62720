//! Whether the running gateway accepts the worker's login, and serves this directory.

use std::time::{Duration, Instant};

use crate::apply::Link;
use crate::base::text::printable;
use crate::owner::{Overrides, Site};

/// Each login costs the gateway some work, and may cost it a line in its log.
const AFTER_SUCCESS: Duration = Duration::from_secs(60);
/// Slow enough to stay under the gateway's lockout of ten bad logins a minute, beside the jobs' own attempts.
const AFTER_FAILURE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Reach {
    last: Option<(Instant, bool)>,
}

impl Reach {
    pub fn check(&mut self, site: &Site, overrides: Overrides) -> bool {
        if !site.gateway.running {
            self.last = None;
            return false;
        }
        match self.last {
            Some((at, reached)) if at.elapsed() < if reached { AFTER_SUCCESS } else { AFTER_FAILURE } => reached,
            last => {
                // A first login makes the worker's device key, which only the stores' owner may do.
                let login = Site::load_as_owner(&site.paths, overrides).and_then(|site| Link::default().hello(&site));
                if let (Err(error), None | Some((_, true))) = (&login, last) {
                    tracing::warn!("the gateway is not reachable: {}", printable(&error.to_string()));
                }
                self.last.insert((Instant::now(), login.is_ok())).1
            }
        }
    }
}
