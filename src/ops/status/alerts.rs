//! Whether alerts reach the owner, and if not, why.

use serde::Serialize;

use super::figures::Advice;
use crate::apply::Env;
use crate::base::Result;
use crate::model::units::show_relative;
use crate::ops::alerts::{owners, why_plugin_cannot_send};
use crate::policy::alerts::failed_at;

#[derive(Serialize)]
pub struct AlertStatus {
    /// `on`, `off`, `no-owner` or `blocked`.
    pub state: &'static str,
    /// The first who is tried, as CHANNEL:ID.
    pub owner: Option<String>,
    pub detail: String,
    /// Set if it is `blocked`.
    #[serde(skip)]
    fix: Option<&'static str>,
}

impl AlertStatus {
    pub(super) fn of(env: Env, daemon_running: bool) -> Result<Self> {
        let (directory, owners) = (env.directory, owners(env.directory));
        let owner = owners.reachable.first().map(ToString::to_string);
        let status = |state, detail, fix| Self { state, owner: owner.clone(), detail, fix };
        if !directory.worker.alerts {
            return Ok(status("off", "off, as alerts.enabled is false".to_owned(), None));
        }
        let Some(first) = &owner else {
            return Ok(status("no-owner", format!("off, as {}", owners.how_to_name()), None));
        };
        if directory.gateway.running {
            let obstacle = env.link.connect(directory).and_then(|client| why_plugin_cannot_send(directory, &client));
            match obstacle {
                Ok(None) => {}
                Ok(Some(why)) => return Ok(status("blocked", why.to_owned(), Some("run `sessionwarden setup`"))),
                Err(error) => return Ok(status("blocked", error.to_string(), Some("mend the login to the gateway"))),
            }
        }
        if let Some(at) = failed_at(&env.journal.alert_marks()?) {
            let detail =
                format!("one could not be sent to {first} ({}), and is tried again", show_relative(at, env.now()));
            let fix = "the worker's log has the channel's answer; check that the owner has opened a chat with the bot";
            return Ok(status("blocked", detail, Some(fix)));
        }
        let when = match (directory.gateway.running, daemon_running) {
            (false, _) => ", once the gateway runs",
            (true, false) => ", at each `sessionwarden --run-once`, as no daemon runs",
            (true, true) => "",
        };
        Ok(status("on", format!("on, to {first}{when}"), None))
    }

    pub(super) fn advice(&self) -> Vec<Advice> {
        Vec::from_iter(self.fix.map(|fix| Advice::new(format!("alerts do not reach the owner: {}", self.detail), fix)))
    }
}
