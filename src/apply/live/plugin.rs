//! The calls of the plugin, which changes a session only if it is idle and as the worker last saw it.

use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Live;
use crate::apply::Applied;
use crate::base::{Error, Result};
use crate::gateway::rpc::{Connection, Rights};
use crate::gateway::{Release, Site, plugin};
use crate::policy::Entry;
use crate::policy::ids::MAIN_AGENT;
use crate::policy::live::Plugin;

const SELF_TEST: &str = "sessionwarden.selfTest";

/// The self-test cannot prove that a message which waits out a change is then answered. The trials in `docs/live.md`
/// show that, so a series is added here, by year and month, only once it has passed them.
const SERIES_THAT_PASSED_THE_TRIALS: [(u32, u32); 2] = [(2026, 8), (2026, 9)];

/// A change occupies the gateway's one thread. With no pause, 1,000 resets made turns elsewhere 2.4 times as slow.
/// So while turns run, the next change waits this many times as long as the last one took.
const PAUSE_FACTOR: u32 = 2;

/// A missing field fails the test.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SelfTest {
    version: String,
    ok: bool,
    failed: Vec<String>,
}

pub(super) fn examine(site: &Site, connection: &mut Connection) -> Result<Plugin> {
    let release = &connection.hello.version;
    let series = Release::parse(release).map(|Release(year, month, _)| (year, month));
    if !series.is_some_and(|series| SERIES_THAT_PASSED_THE_TRIALS.contains(&series)) {
        return Ok(Plugin::Unproven(format!("it has not been tried on OpenClaw {}", release.escape_debug())));
    }
    if !connection.hello.methods.iter().any(|method| method == SELF_TEST) {
        return Ok(Plugin::Missing);
    }
    let routing = &site.settings.routing;
    let agent = routing.default_agent.as_ref().or(routing.agents.first()).map_or(MAIN_AGENT, String::as_str);
    let test: SelfTest = match connection.call(SELF_TEST, json!({"agentId": agent}))? {
        Ok(answer) => serde_json::from_value(answer).unwrap_or_default(),
        Err(refusal) => return Ok(Plugin::Unproven(format!("its self-test did not run: {refusal}"))),
    };
    Ok(if test.version != plugin::version() {
        Plugin::Outdated(test.version)
    } else if test.ok {
        Plugin::Ready
    } else {
        Plugin::Unproven(format!("its self-test failed: {}", test.failed.join("; ")))
    })
}

impl Live<'_> {
    pub(super) fn has_plugin(&self) -> Result<bool> {
        Ok(self.env.link.plugin(self.env.site)? == Plugin::Ready)
    }

    pub(super) fn give_way_to_turns(&self) {
        self.env.control.sleep(self.pause.take());
    }

    /// `reason` is `new` or `reset`, and names the hook that fires.
    pub(super) fn reset_if_idle(&self, key: &str, entry: &Entry, reason: &str) -> Result<Applied> {
        self.if_idle("sessionwarden.resetIfIdle", key, entry, json!({"reason": reason}))
    }

    pub(super) fn archive_if_idle(&self, key: &str, entry: &Entry, reason: &str) -> Result<Applied> {
        self.if_idle("sessionwarden.archiveIfIdle", key, entry, json!({"archiveReason": reason}))
    }

    fn if_idle(&self, method: &str, key: &str, entry: &Entry, mut params: Value) -> Result<Applied> {
        params["agentId"] = json!(self.agent());
        params["key"] = json!(key);
        params["expect"] = json!({
            "sessionId": entry.text("sessionId"),
            "updatedAt": entry.time("updatedAt"),
            "lastInteractionAt": entry.time("lastInteractionAt"),
            "lifecycleRevision": entry.text("lifecycleRevision"),
        });
        let began = Instant::now();
        let answer = match self.call(Rights::Admin, method, params)? {
            Ok(answer) => answer,
            Err(refusal) => return Ok(Applied::Failed(Error::failed(format!("{method} failed: {refusal}")))),
        };
        if answer["done"] == true {
            if answer["hasTurns"] != false {
                self.pause.set(began.elapsed() * PAUSE_FACTOR);
            }
            return Ok(Applied::Done);
        }
        match answer["reason"].as_str() {
            Some("busy") => {
                Ok(Applied::Busy("it has a message on its way, a run in progress or a live sub-agent".into()))
            }
            Some("changed" | "missing") => Ok(Applied::Changed),
            Some("protected") => Ok(Applied::Refused("the plugin leaves this kind of session to the gateway".into())),
            _ => Err(Error::try_later("the plugin no longer vouches for this gateway; see `sessionwarden status`")),
        }
    }
}
