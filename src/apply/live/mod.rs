//! Changes made through a running gateway's RPC. The store is only read.

mod applier;
mod courier;
mod deliver;
mod last_check;
mod link;
mod pending;
mod plugin;
mod upkeep;
mod view;

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use serde_json::{Value, json};

pub use deliver::was_taken;
pub use link::Link;
pub(super) use pending::settle_calls;

use super::Env;
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::gateway::Release;
use crate::gateway::rpc::{Answer, Hello, Rights};
use crate::policy::{Millis, RuleSet};
use view::View;

pub struct Live<'a> {
    env: Env<'a>,
    view: View<'a>,
    hello: Hello,
    /// Which calls and parameters the gateway knows. `--rules` has no say in this.
    dialect: RuleSet,
    /// `channels.status`.
    channels: OnceCell<Value>,
    /// Owed to the gateway's turns before the next change.
    pause: Cell<Duration>,
}

/// What the gateway stamps its events with, even when the worker's own clock is set to another time.
fn system_now() -> Millis {
    crate::base::Clock::System.now()
}

impl<'a> Live<'a> {
    pub fn open(env: Env<'a>, store: &StorePaths) -> Result<Self> {
        let hello = env.link.hello(env.site)?;
        let dialect = Release::parse(&hello.version).map_or(RuleSet::V9, Release::rules);
        if (dialect == RuleSet::V7) != env.site.gateway.file_backed {
            return Err(Error::try_later("the gateway has changed its release; the next pass goes by the new one"));
        }
        let view = View::new(env, store);
        Ok(Self { env, view, hello, dialect, channels: OnceCell::new(), pause: Cell::default() })
    }

    fn agent(&self) -> &str {
        &self.view.store.agent
    }

    fn call(&self, rights: Rights, method: &str, params: Value) -> Result<Answer> {
        self.env.link.call(self.env.site, rights, method, params)
    }

    /// A call that only reads, and that a working gateway has no reason to refuse.
    fn ask(&self, method: &str, params: Value) -> Result<Value> {
        let answer = self.call(Rights::Admin, method, params)?;
        answer.map_err(|refusal| Error::try_later(format!("the gateway refused {method}: {refusal}")))
    }

    /// The gateway's own row for a session, which alone knows of every run. It lists no single cron runs.
    fn listed(&self, key: &str, session_id: &str) -> Result<Option<Value>> {
        let query =
            json!({"agentId": self.agent(), "search": session_id, "includeGlobal": true, "includeUnknown": true});
        let mut listing = self.ask("sessions.list", query)?;
        let rows = listing.get_mut("sessions").and_then(Value::as_array_mut);
        Ok(rows.into_iter().flatten().find(|row| row["key"] == key).map(Value::take))
    }

    fn has_active_run(&self, key: &str) -> Result<bool> {
        let Some(session_id) = self.view.entry(key)?.and_then(|entry| entry.text("sessionId")) else {
            return Ok(false);
        };
        Ok(self.listed(key, &session_id)?.is_some_and(|row| row["hasActiveRun"] == true))
    }
}
