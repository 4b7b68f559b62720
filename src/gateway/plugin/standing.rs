//! What the plugin in a running gateway can be relied on for.
//!
//! The self-test cannot show that a message which meets a change is then answered. That takes a trial on the very
//! build: the project's own for the releases that its tests run, and `prove` for any other.

use super::{Build, Proof, other_version};
use crate::base::Result;
use crate::base::text::printable;
use crate::gateway::rpc::calls::Call;
use crate::gateway::rpc::plugin_calls::{DescribeBuild, SelfTest};
use crate::gateway::{Client, StateDir};
use crate::model::AgentId;
use crate::policy::Release;
use crate::policy::live::{Abilities, Ability, Plugin};

#[derive(Debug)]
pub struct Standing {
    pub plugin: Plugin,
    pub abilities: Abilities,
    /// Set if a trial of this build is still to be made.
    pub untried: Option<Build>,
    /// The abilities rest on a trial by `prove`.
    pub is_by_trial: bool,
}

/// The answer of the plugin's self-test.
pub enum SelfTested {
    Passed,
    /// Why the internals cannot be used.
    Failed(String),
    /// Likewise, but it may be only for now.
    NotRun(String),
    OtherVersion(String),
}

impl SelfTested {
    pub fn objection(&self) -> Option<&str> {
        match self {
            Self::Passed => None,
            Self::Failed(why) | Self::NotRun(why) => Some(why),
            Self::OtherVersion(_) => Some("the gateway has loaded another version of the plugin"),
        }
    }
}

pub fn self_test(directory: &StateDir, client: &Client) -> Result<SelfTested> {
    let routing = &directory.settings.routing;
    let agent_id = routing.default_agent.as_ref().or(routing.agents.first()).cloned().unwrap_or_else(AgentId::main);
    Ok(match client.call(directory, &SelfTest { agent_id: &agent_id })? {
        Err(refusal) => SelfTested::NotRun(format!("its self-test did not run: {refusal}")),
        Ok(test) if let Some(other) = other_version(&test.version, &test.digest) => SelfTested::OtherVersion(other),
        Ok(test) if test.ok => SelfTested::Passed,
        Ok(test) => SelfTested::Failed(format!("its self-test failed: {}", test.failed.join("; "))),
    })
}

impl Standing {
    fn without_abilities(plugin: Plugin) -> Self {
        Self { plugin, abilities: Abilities::default(), untried: None, is_by_trial: false }
    }

    fn with(abilities: Abilities, is_by_trial: bool) -> Self {
        let plugin = match abilities.failure(Ability::Reset) {
            Some(why) if abilities.usable().next().is_none() => Plugin::Unproven(why.to_owned()),
            _ => Plugin::Ready,
        };
        Self { plugin, abilities, untried: None, is_by_trial }
    }

    pub(in crate::gateway) fn beside_files() -> Self {
        Self::without_abilities(Plugin::Unproven("it cannot protect a message in OpenClaw 2026.7 or earlier".into()))
    }

    /// The self-test starts a real reset and counts on stopping it. So on a build that is not known, it is run in a
    /// trial first, and never before that beside people's sessions.
    pub(in crate::gateway) fn examine(directory: &StateDir, client: &Client) -> Result<Self> {
        let hello = client.hello();
        let offers = |name: &str| hello.methods.iter().any(|method| method == name);
        if hello.dialect.is_file_backed() {
            return Ok(Self::beside_files());
        } else if directory.gateway.uses_postgres {
            let why = "it changes a session only as the worker has read it, and the worker cannot read PostgreSQL";
            return Ok(Self::without_abilities(Plugin::Unproven(why.into())));
        } else if !offers(SelfTest::METHOD) {
            return Ok(Self::without_abilities(Plugin::Missing));
        }
        // A name with a suffix is another build.
        let is_tested =
            Release::parse(&hello.version).is_some_and(|it| it.is_tested() && it.to_string() == hello.version);
        let tested = is_tested.then(|| self_test(directory, client)).transpose()?;
        match &tested {
            Some(SelfTested::OtherVersion(loaded)) => {
                return Ok(Self::without_abilities(Plugin::Outdated(loaded.clone())));
            }
            Some(SelfTested::Passed) if !Proof::folder(&directory.paths).exists() => {
                return Ok(Self::with(Abilities::of_tested_release(None), false));
            }
            None if !offers(DescribeBuild::METHOD) => {
                return Ok(Self::without_abilities(Plugin::Outdated("1.2.0 or earlier".into())));
            }
            _ => {}
        }
        let untried = match tested.as_ref().and_then(SelfTested::objection) {
            Some(why) => why.to_owned(),
            None => format!("it has not been tried on this build of OpenClaw {}", printable(&hello.version)),
        };
        let build = match client.call(directory, &DescribeBuild {})? {
            Ok(described) => match other_version(&described.version, &described.digest) {
                Some(other) => return Ok(Self::without_abilities(Plugin::Outdated(other))),
                None => described.of_release(&hello.version),
            },
            Err(refusal) => {
                let why = format!("{untried}, and it cannot tell which build it runs in: {refusal}");
                return Ok(Self::without_abilities(Plugin::Unproven(why)));
            }
        };
        let trial = Proof::read(&directory.paths, &build).map(|proof| proof.abilities);
        Ok(match (tested, trial) {
            (Some(SelfTested::Passed), trial) => Self::with(Abilities::of_tested_release(trial.as_ref()), false),
            (Some(SelfTested::NotRun(_)), None) => Self::without_abilities(Plugin::Unproven(untried)),
            (_, None) => Self { untried: Some(build), ..Self::without_abilities(Plugin::Unproven(untried)) },
            (_, Some(mut abilities)) => {
                if abilities.needs_internals()
                    && let Some(why) = self_test(directory, client)?.objection()
                {
                    abilities.lose_internals(why);
                }
                Self::with(abilities, true)
            }
        })
    }

    /// Why it lacks `ability`, and what to do, as a phrase. `None` if it has it.
    pub fn why_not(&self, ability: Ability) -> Option<String> {
        if self.abilities.method(ability).is_some() {
            return None;
        }
        let state = self.plugin.state();
        Some(match (&self.plugin, self.abilities.failure(ability)) {
            (Plugin::Missing | Plugin::Outdated(_), _) => {
                format!("the plugin is {state}; run `sessionwarden plugin install`")
            }
            _ if self.untried.is_some() => "the plugin is unproven on this build; run `sessionwarden prove`".into(),
            (_, Some(why)) => format!("the plugin failed its trial of {} on this build: {why}", ability.describe()),
            (_, None) => format!("the plugin is {state}; see `sessionwarden status`"),
        })
    }
}
