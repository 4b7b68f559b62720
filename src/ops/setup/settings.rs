//! The steps that only turn a setting on. None overrules a choice that the operator has written down.

use serde_json::json;

use super::{State, StepResult, Terms};
use crate::apply::installer::ConfigEdit;
use crate::base::Result;
use crate::config::{Document, set_worker_setting};
use crate::ops::budgets::has_conversation_access;
use crate::policy::budgets::ACCESS_SETTING;

pub fn chat_commands(terms: Terms) -> Result<StepResult> {
    const ON: &str = "The chat commands /warden and /resume are on.";
    let paths = &terms.runner.options.paths;
    let file = paths.worker_config();
    let settings = Document::load(&file)?;
    // The plugin reads this file alone, and none that it includes.
    let is_seen_by_plugin = settings.without_includes("chat.commands").is_boolean();
    let is_on = settings.root().get("chat.commands")?.flag()?;
    match is_on {
        Some(true) if is_seen_by_plugin => Ok(State::Ok.because(ON)),
        Some(false) => Ok(State::Skipped.because(format!("chat.commands is false in {}.", file.display()))),
        Some(true) | None => {
            let change = format!(
                "Turn on two chat commands: /warden, with which the owner looks after sessions, and /resume, with which \
                 people go back to an earlier conversation of theirs. This sets chat.commands in {}, and takes effect \
                 when the gateway next loads the plugin.",
                file.display()
            );
            terms.change(vec![change], || {
                set_worker_setting(paths, &["chat"], "commands", true)?;
                Ok(State::Changed.because(ON))
            })
        }
    }
}

pub fn daily_reset(terms: Terms) -> Result<StepResult> {
    let directory = terms.runner.own_directory()?;
    let settings = &directory.settings;
    if !settings.reset.is_empty() || !settings.reset_rules.is_empty() || directory.gateway.file_backed {
        return Ok(State::Ok.because("Resets are configured already; `sessionwarden explain` says when each is due."));
    }
    let mut edit = ConfigEdit::default();
    edit.set(&["session", "reset"], json!({"mode": "daily", "atHour": 4}), "set session.reset".into());
    let effect = "Give every chat a fresh conversation at 04:00 each day. Conversations that began before the last \
        04:00 are reset as soon as they are quiet. Each is kept, and `sessionwarden restore` brings it back.";
    terms.change([effect.to_owned()].into_iter().chain(edit.notice(&directory)).collect(), || {
        terms.with_installer(|installer| installer.edit_config(&edit))?;
        Ok(State::Changed.because("Every chat starts afresh at 04:00."))
    })
}

pub fn conversation_access(terms: Terms) -> Result<StepResult> {
    let (directory, setting) = (terms.runner.own_directory()?, ACCESS_SETTING.join("."));
    match has_conversation_access(&directory)? {
        Some(true) => return Ok(State::Ok.because("The plugin may refuse the turns that a budget has paused.")),
        Some(false) => return Ok(State::Skipped.because(format!("{setting} is false, so no budget can pause."))),
        None => {}
    }
    let mut edit = ConfigEdit::default();
    edit.set(&ACCESS_SETTING, true.into(), format!("set {setting} to true"));
    let effect =
        "Let the plugin see each turn before the model does, so that it can refuse those that a budget has paused.";
    terms.change([effect.to_owned()].into_iter().chain(edit.notice(&directory)).collect(), || {
        terms.with_installer(|installer| installer.edit_config(&edit))?;
        Ok(State::Changed.because(
            "Budgets can pause once the gateway has taken that in. `sessionwarden audit` says if it needs a restart.",
        ))
    })
}
