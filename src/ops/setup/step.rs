//! What `setup` and `uninstall` share: a list of steps, each of which looks first and changes only with consent.

use std::cell::Cell;
use std::path::Path;

use serde::Serialize;

use crate::apply::installer::{Conclusion, InstallMode, Installer, Operator};
use crate::base::{Error, ErrorKind, Result};
use crate::journal::Outcome;
use crate::ops::Runner;
use crate::policy::live::Plugin;

/// Whoever runs the command.
pub trait Dialogue {
    /// Asked before a change.
    fn agrees(&self, changes: &[String]) -> Result<bool>;

    /// One of the candidates, or whatever they type. `None` if they name nobody, or cannot be asked. `again` says what
    /// was wrong with their last answer.
    fn name_owner(&self, candidates: &[String], again: Option<&str>) -> Result<Option<String>>;

    /// A step has ended.
    fn tell(&self, step: &Step);

    fn warn(&self, text: &str);
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum State {
    /// It was as it should be.
    Ok,
    Changed,
    /// A dry run would change it.
    Planned,
    /// The operator said no, or it does not apply.
    Skipped,
    /// It takes another run, or a step by the operator.
    Waiting,
    Failed,
}

#[derive(Serialize)]
pub struct Step {
    pub name: &'static str,
    #[serde(flatten)]
    pub result: StepResult,
}

#[derive(Serialize)]
pub struct StepResult {
    pub state: State,
    /// Made, or planned.
    pub changes: Vec<String>,
    pub detail: String,
}

impl State {
    pub(in crate::ops) fn because(self, detail: impl Into<String>) -> StepResult {
        StepResult { state: self, changes: Vec::new(), detail: detail.into() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Steps {
    pub dry_run: bool,
    pub steps: Vec<Step>,
}

impl Steps {
    pub fn has(&self, state: State) -> bool {
        self.steps.iter().any(|step| step.result.state == state)
    }

    pub fn outcome(&self) -> Outcome {
        if self.has(State::Failed) {
            if self.has(State::Changed) { Outcome::Partial } else { Outcome::Failed }
        } else if self.has(State::Waiting) {
            Outcome::Waiting
        } else {
            Outcome::Done
        }
    }
}

/// What each step works with.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Terms<'a> {
    pub runner: &'a Runner,
    pub openclaw: Option<&'a Path>,
    pub dry_run: bool,
    /// Whom to ask before each change. `None` if they have agreed to all.
    pub ask: Option<&'a dyn Dialogue>,
    pub dialogue: &'a dyn Dialogue,
}

const DECLINED: &str = "Left as it is.";

impl Terms<'_> {
    fn agrees(&self, changes: &[String]) -> Result<bool> {
        self.ask.filter(|_| !self.dry_run).map_or(Ok(true), |operator| operator.agrees(changes))
    }

    /// Has `apply` make the changes, if the operator agrees and this is no dry run.
    pub fn change(&self, changes: Vec<String>, apply: impl FnOnce() -> Result<StepResult>) -> Result<StepResult> {
        if !self.agrees(&changes)? {
            return Ok(State::Skipped.because(DECLINED));
        }
        let result = if self.dry_run { State::Planned.because("") } else { apply()? };
        Ok(StepResult { changes, ..result })
    }

    /// As `change`, for work that lists its own changes.
    pub fn through_installer(&self, work: impl FnOnce(&Installer) -> Result<Conclusion>) -> Result<StepResult> {
        let consent = Consent { terms: self, is_refused: Cell::new(false) };
        let concluded = self.installer(&consent, work);
        if consent.is_refused.get() {
            return Ok(State::Skipped.because(DECLINED));
        }
        let Conclusion { changes, outcome, loaded, message } = concluded?;
        // Whether a loaded plugin may be used is for the proof to say.
        let is_unproven = matches!(loaded, Some(Plugin::Unproven(_)));
        let detail = if is_unproven { "The gateway has loaded the plugin.".into() } else { message };
        let result = match outcome {
            _ if self.dry_run && !changes.is_empty() => State::Planned.because(""),
            Outcome::Waiting => State::Waiting.because(detail),
            _ if changes.is_empty() => State::Ok.because(detail),
            _ => State::Changed.because(detail),
        };
        Ok(StepResult { changes, ..result })
    }

    /// For work whose changes have been agreed to.
    pub fn with_installer<T>(&self, work: impl FnOnce(&Installer) -> Result<T>) -> Result<T> {
        self.installer(&Consent { terms: &Terms { ask: None, ..*self }, is_refused: Cell::new(false) }, work)
    }

    fn installer<T>(&self, operator: &dyn Operator, work: impl FnOnce(&Installer) -> Result<T>) -> Result<T> {
        work(&Installer {
            directory: &*self.runner.own_directory()?,
            overrides: self.runner.options.overrides,
            program: self.openclaw,
            mode: if self.dry_run { InstallMode::Preview } else { InstallMode::Apply },
            operator,
        })
    }
}

impl Step {
    /// An error becomes the step's result.
    pub(in crate::ops) fn of(name: &'static str, result: Result<StepResult>) -> Self {
        let failed = |error: Error| {
            let state = if error.kind == ErrorKind::TryLater { State::Waiting } else { State::Failed };
            state.because(error.to_string())
        };
        Self { name, result: result.unwrap_or_else(failed) }
    }
}

struct Consent<'a> {
    terms: &'a Terms<'a>,
    is_refused: Cell<bool>,
}

impl Operator for Consent<'_> {
    fn announce(&self, changes: &[String]) -> Result<()> {
        self.is_refused.set(!self.terms.agrees(changes)?);
        if self.is_refused.get() { Err(Error::failed(DECLINED)) } else { Ok(()) }
    }

    fn warn(&self, text: &str) {
        self.terms.dialogue.warn(text);
    }
}
