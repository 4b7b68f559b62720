//! The step that has the running build tried, unless the project's tests or an earlier trial stand for it.

use std::time::Duration;

use super::{State, StepResult, Terms};
use crate::apply::lock::Lock;
use crate::base::Result;
use crate::gateway::plugin::Standing;
use crate::gateway::{Link, StateDir};
use crate::ops::prove::prove;
use crate::policy::live::{Ability, Plugin};

const DAEMON_TRIES_IT: &str = "The daemon tries a new build by itself, once the gateway runs with the plugin.";

pub fn prove_build(terms: Terms) -> Result<StepResult> {
    let directory = terms.runner.own_directory()?;
    if !directory.gateway.running {
        return Ok(without_plugin(&directory));
    }
    let ask = || Link::for_reading().standing(&directory);
    let mut standing = ask()?;
    let is_being_tried = || Lock::is_held(&directory.paths, "trial");
    if standing.untried.is_some() && !terms.dry_run && is_being_tried() {
        terms.dialogue.warn("The daemon is trying this build, which takes a minute or two.");
        while is_being_tried() {
            std::thread::sleep(Duration::from_millis(500));
        }
        standing = ask()?;
    }
    if standing.untried.is_none() {
        return Ok(verdict(&standing, &directory, State::Ok));
    }
    let change = "Try this build of OpenClaw in a scratch gateway, to learn which changes are safe beside it. That takes \
        a minute or two, and about 1.2 GiB of memory.";
    terms.change(vec![change.into()], || {
        prove(terms.runner, terms.openclaw)?;
        Ok(verdict(&*ask()?, &directory, State::Changed))
    })
}

fn verdict(standing: &Standing, directory: &StateDir, if_passed: State) -> StepResult {
    let missed = Ability::list(standing.abilities.missed());
    match &standing.plugin {
        Plugin::Missing | Plugin::Outdated(_) => without_plugin(directory),
        Plugin::Unproven(why) => State::Failed.because(format!("The worker will not use the plugin: {why}.")),
        Plugin::Ready if !missed.is_empty() => State::Failed
            .because(format!("This build failed its trial of {missed}, which is left to the gateway. The rest works.")),
        Plugin::Ready if standing.is_by_trial => if_passed.because("This build has passed its trial."),
        Plugin::Ready => if_passed.because("The project's tests run this release, so it needs no trial."),
    }
}

fn without_plugin(directory: &StateDir) -> StepResult {
    match directory.gateway.release.filter(|release| release.is_tested()) {
        Some(release) => State::Ok.because(format!("The project's tests run OpenClaw {release}.")),
        None => State::Skipped.because(DAEMON_TRIES_IT),
    }
}
