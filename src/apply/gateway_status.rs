//! The gateway and its plugin as `status` reports them.

use serde::Serialize;

use super::{Env, Link, Need, NoPermit, Obstacle};
use crate::base::Result;
use crate::config::StorePaths;
use crate::gateway::plugin;
use crate::policy::live::{Abilities, Ability, Plugin};

const INSTALL: &str = "run `sessionwarden plugin install`; in a container, `sessionwarden plugin write DIR`";
const PROVE: &str = "run `sessionwarden prove` where the gateway is installed; there the daemon does that by itself";
const TRY_AGAIN: &str = "upgrade sessionwarden or the gateway; `sessionwarden prove` tries again, and says what fails";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GatewayStatus {
    pub has_run: bool,
    pub release: Option<String>,
    pub file_backed: bool,
    pub running: bool,
    pub access: WayOfChanges,
    pub detail: String,
    /// The part of `detail` that says why changes cannot be made, to all stores or to one.
    #[serde(skip)]
    pub obstacle: Option<String>,
    /// The part of `detail` that says why it counts as running, if that is not certain.
    #[serde(skip)]
    pub doubt: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WayOfChanges {
    Direct,
    Live,
    Wait,
}

impl GatewayStatus {
    pub(crate) fn of(env: Env, store: &StorePaths) -> Result<Self> {
        let gateway = &env.directory.gateway;
        let (access, mut detail) = match env.obstacle_to_changes(store) {
            // The store's own row tells of that.
            Some(NoPermit { obstacle: Obstacle::Unreadable(_), .. }) => {
                (WayOfChanges::Wait, "its store cannot be read".to_owned())
            }
            Some(refusal) => (WayOfChanges::Wait, format!("changes wait: {refusal}")),
            None if gateway.running => match Link::describe(env.directory) {
                Ok(way) => (WayOfChanges::Live, format!("changes go through its RPC at {way}")),
                Err(error) => (WayOfChanges::Wait, format!("changes wait: {error}")),
            },
            None => (WayOfChanges::Direct, "changes are written straight to the store".to_owned()),
        };
        let mut obstacle = (access == WayOfChanges::Wait).then(|| detail.clone());
        if obstacle.is_none()
            && !gateway.file_backed
            && let Some(refusal) = never_written(env)?
        {
            detail += &format!("; but {refusal}");
            obstacle = Some(refusal.to_string());
        }
        let doubt = gateway.doubt.as_ref().map(|doubt| format!("it counts as running because {doubt}"));
        if let Some(doubt) = &doubt {
            detail += &format!("; {doubt}");
        }
        let release = gateway.release.map(|release| release.to_string());
        Ok(Self {
            has_run: gateway.has_run,
            release,
            file_backed: gateway.file_backed,
            running: gateway.running,
            access,
            detail,
            obstacle,
            doubt,
        })
    }
}

/// The first store that the worker does not write, whether the gateway runs or not.
fn never_written(env: Env) -> Result<Option<NoPermit>> {
    let mut refusals = env.directory.each_store(None)?.filter_map(|store| env.permit(&store, Need::Change).err());
    Ok(refusals.find(NoPermit::is_lasting))
}

#[derive(Serialize)]
pub struct PluginStatus {
    /// One of [`Plugin::STATES`], or `unknown`.
    pub state: &'static str,
    pub detail: String,
    /// What it can and cannot do beside the running gateway, as far as that has been decided.
    pub abilities: Abilities,
    /// Set if the operator has something to do.
    #[serde(skip)]
    pub fix: Option<&'static str>,
}

impl PluginStatus {
    pub(crate) fn of(env: Env) -> Self {
        let (directory, version) = (env.directory, plugin::version());
        let unknown = |detail: String| Self { state: "unknown", detail, abilities: Abilities::default(), fix: None };
        if !directory.gateway.running {
            if plugin::is_stale_on_disk(&directory.paths) {
                let detail = format!("its installed files are not those of version {version}");
                return Self { state: "outdated", fix: Some(INSTALL), ..unknown(detail) };
            }
            return unknown("only a running gateway can tell".into());
        }
        let standing = match env.link.standing(directory) {
            Ok(standing) => standing,
            Err(error) => return unknown(error.to_string()),
        };
        let abilities = standing.abilities.clone();
        let (detail, fix) = match &standing.plugin {
            Plugin::Ready => {
                let passed = if standing.is_by_trial { "a trial on this build" } else { "its self-test" };
                let lacking = Some(Ability::list(abilities.lacking())).filter(|list| !list.is_empty());
                let without = lacking.map_or_else(String::new, |list| format!(", but not for {list}"));
                (format!("version {version} passed {passed}{without}"), abilities.missed().next().map(|_| TRY_AGAIN))
            }
            Plugin::Missing => ("the gateway has not loaded it".to_owned(), Some(INSTALL)),
            Plugin::Outdated(loaded) => {
                (format!("the gateway has version {loaded:?}, and this worker needs {version}"), Some(INSTALL))
            }
            Plugin::Unproven(why) if directory.gateway.file_backed => {
                (why.clone(), Some("move to OpenClaw 2026.8 or later with `sessionwarden import --upgrade`"))
            }
            Plugin::Unproven(why) if directory.gateway.uses_postgres => (why.clone(), None),
            Plugin::Unproven(why) if standing.is_by_trial => (format!("it failed its trial: {why}"), Some(TRY_AGAIN)),
            Plugin::Unproven(why) => (why.clone(), Some(PROVE)),
        };
        Self { state: standing.plugin.state(), detail, abilities, fix }
    }

    /// What the operator is to do something about, as a sentence without its full stop.
    pub fn problem(&self) -> String {
        match Ability::list(self.abilities.missed()) {
            missed if missed.is_empty() => {
                format!("the plugin is {}, so resets and archiving are left to the gateway", self.state)
            }
            missed => format!("beside this build of the gateway, the plugin failed its trial of {missed}"),
        }
    }
}
