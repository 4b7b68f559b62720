//! `setup`: all that is left to do after the program has been installed. A step that finds nothing wrong changes nothing.

mod alerts;
mod proof;
mod settings;
mod step;
mod worker;

use std::path::Path;

use strum::VariantArray;

use super::Runner;
use crate::apply::installer::PluginSettings;
use crate::base::{Error, Result};
use crate::policy::budgets::Budget;
pub(super) use step::Terms;
pub use step::{Dialogue, State, Step, StepResult, Steps};

/// In their order. The plugin learns of the chat commands as it loads, so one load serves both. The proof comes before
/// a new daemon, which would begin a trial of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Part {
    Chat,
    Plugin,
    Proof,
    Worker,
    Reset,
    Alerts,
    /// Only where a budget pauses. It comes last, as the gateway may restart for it.
    Budgets,
}

pub struct Request<'a> {
    /// The gateway's program, if not the `openclaw` on `PATH`.
    pub openclaw: Option<&'a Path>,
    /// `CHANNEL:ID`.
    pub owner: Option<&'a str>,
    pub skip: &'a [Part],
    pub dry_run: bool,
    pub dialogue: &'a dyn Dialogue,
}

/// One step's failure stops no other.
pub fn setup(runner: &Runner, request: &Request) -> Result<Steps> {
    let runner = &runner.for_changing_settings();
    let Request { openclaw, dry_run, dialogue, .. } = *request;
    let directory = runner.own_directory()?;
    if !directory.config.exists {
        return Err(Error::usage(format!(
            "there is no {}; set up OpenClaw first, or name its directory with --state-dir",
            directory.paths.config.display()
        )));
    }
    let owner = request.owner.map(|typed| alerts::parse_owner(typed, &directory)).transpose();
    let owner = owner.map_err(|problem| Error::usage(format!("--owner: {problem}")))?;
    let had_a_copy = !PluginSettings::read(&directory)?.copies.is_empty();
    let terms = Terms { runner, openclaw, dry_run, ask: Some(dialogue), dialogue };

    let (mut steps, mut plugin) = (Vec::new(), State::Skipped);
    for &part in Part::VARIANTS {
        let result = match part {
            Part::Budgets if !directory.settings.budgets.iter().any(Budget::pauses) => continue,
            _ if request.skip.contains(&part) => Ok(State::Skipped.because("--skip says so.")),
            Part::Chat => settings::chat_commands(terms),
            Part::Plugin => terms.through_installer(|installer| installer.install()),
            Part::Proof => proof::prove_build(terms),
            Part::Worker => worker::keep_running(terms, plugin, had_a_copy),
            Part::Reset => settings::daily_reset(terms),
            Part::Alerts => alerts::turn_on(terms, owner.clone()),
            Part::Budgets => settings::conversation_access(terms),
        };
        let step = Step::of(part.into(), result);
        if part == Part::Plugin {
            plugin = step.result.state;
        }
        dialogue.tell(&step);
        steps.push(step);
    }
    Ok(Steps { dry_run, steps })
}
