//! What the plugin can be trusted to do in one build of the gateway, and by which calls.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "camelCase")]
pub enum Ability {
    Reset,
    Archive,
    Hold,
    UndoReset,
    Undelete,
    SendersTurns,
}

impl Ability {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Reset => "resets on time",
            Self::Archive => "archiving",
            Self::Hold => "holds",
            Self::UndoReset => "undoing a reset",
            Self::Undelete => "undoing a deletion",
            Self::SendersTurns => "spooled turns under the sender's id",
        }
    }

    pub fn list(abilities: impl IntoIterator<Item = Self>) -> String {
        abilities.into_iter().map(Self::describe).collect::<Vec<_>>().join(", ")
    }

    /// By the internals, these need rows that the worker writes beside the gateway. No trial tries that.
    pub fn is_undo(self) -> bool {
        matches!(self, Self::UndoReset | Self::Undelete)
    }

    /// What a trial tries, best first. The gateway's own reset also ends a harness's session and clears its queues.
    pub fn methods_to_try(self) -> &'static [Method] {
        match self {
            Self::Reset | Self::Archive | Self::Hold => &[Method::Internals, Method::Sdk],
            Self::UndoReset | Self::Undelete => &[Method::Sdk],
            Self::SendersTurns => &[Method::Internals],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Method {
    /// With the parts of the gateway that the plugin's self-test checks.
    Internals,
    /// With the plugin SDK alone.
    Sdk,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Finding {
    Passed(Method),
    /// Why not.
    Failed(String),
}

/// An ability that is not named is not there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Abilities(pub BTreeMap<Ability, Finding>);

impl Abilities {
    /// Those of a release that the project's tests run, once the self-test has passed. A trial can only take some away.
    pub fn of_tested_release(trial: Option<&Self>) -> Self {
        let finding = |ability: Ability| match trial.and_then(|trial| trial.0.get(&ability)) {
            Some(finding) if !ability.is_undo() => finding.clone(),
            _ => Finding::Passed(Method::Internals),
        };
        Self(Ability::VARIANTS.iter().map(|&ability| (ability, finding(ability))).collect())
    }

    pub fn method(&self, ability: Ability) -> Option<Method> {
        match self.0.get(&ability)? {
            Finding::Passed(method) => Some(*method),
            Finding::Failed(_) => None,
        }
    }

    pub fn usable(&self) -> impl Iterator<Item = Ability> {
        Ability::VARIANTS.iter().copied().filter(|ability| self.method(*ability).is_some())
    }

    pub fn lacking(&self) -> impl Iterator<Item = Ability> {
        Ability::VARIANTS.iter().copied().filter(|ability| self.method(*ability).is_none())
    }

    /// Those that failed a trial, and that an operator would miss. Spooled messages are answered without turns under
    /// their sender's id, which no later release offers.
    pub fn missed(&self) -> impl Iterator<Item = Ability> {
        self.lacking().filter(|ability| *ability != Ability::SendersTurns && self.failure(*ability).is_some())
    }

    pub fn failure(&self, ability: Ability) -> Option<&str> {
        match self.0.get(&ability)? {
            Finding::Passed(_) => None,
            Finding::Failed(why) => Some(why),
        }
    }

    pub fn needs_internals(&self) -> bool {
        self.0.values().any(|finding| *finding == Finding::Passed(Method::Internals))
    }

    pub fn lose_internals(&mut self, why: &str) {
        for finding in self.0.values_mut().filter(|finding| **finding == Finding::Passed(Method::Internals)) {
            *finding = Finding::Failed(why.to_owned());
        }
    }
}
