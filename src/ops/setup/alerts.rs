//! The step that finds out who the owner is, and sends them a test alert.

use indexmap::IndexSet;
use sha2::{Digest, Sha256};

use super::{State, StepResult, Terms};
use crate::base::{Result, files};
use crate::config::{owners, set_worker_setting};
use crate::gateway::{StateDir, paired_senders};
use crate::model::ids::DEFAULT_ACCOUNT;
use crate::ops::alerts::send_test;
use crate::policy::admission::without_channel;
use crate::policy::owner::Owner;

/// In the worker's folder: a hash of whoever has had a test alert, so that another run sends none.
const TESTED: &str = "alert-tested";
const MAX_CANDIDATES: usize = 9;

pub fn parse_owner(typed: &str, directory: &StateDir) -> Result<Owner, String> {
    Owner::parse(typed, &directory.settings.access_rules)
}

/// `named` is `--owner`.
pub fn turn_on(terms: Terms, named: Option<Owner>) -> Result<StepResult> {
    let directory = terms.runner.own_directory()?;
    let (paths, file) = (&directory.paths, directory.paths.worker_config());
    if !directory.worker.alerts && named.is_none() {
        return Ok(State::Skipped.because(format!("alerts.enabled is false in {}.", file.display())));
    }
    let known = owners(&directory.config, &directory.worker, &directory.settings).reachable.first().cloned();
    let owner = match named.or(known.clone()) {
        None if !terms.dry_run => ask_for_owner(terms, &directory)?,
        owner => owner,
    };
    let Some(owner) = owner.map(|owner| owner.to_string()) else { return Ok(nobody(&directory)) };
    let is_new = known.is_none_or(|known| known.to_string() != owner);
    let (tested_file, mark) = (paths.worker.join(TESTED), hex::encode(Sha256::digest(&owner)));
    let needs_test = directory.worker.alerts && files::read_text(&tested_file, 1024)?.as_ref() != Some(&mark);

    let mut changes = Vec::new();
    if is_new {
        let what = format!("Name {owner} as the owner in {}, in place of anyone else.", file.display());
        changes.push(format!("{what} The owner gets the alerts, and may reset or restore any session from the chat."));
    }
    if needs_test && directory.gateway.running {
        changes.push(format!("Send a test alert to {owner}."));
    }
    let ending = |state: State| {
        state.because(if !directory.worker.alerts {
            format!("The owner is {owner}, but alerts.enabled is false in {}.", file.display())
        } else if needs_test && !directory.gateway.running {
            format!("Alerts go to {owner}. For a test alert, run this again once the gateway is running.")
        } else if needs_test {
            format!("Alerts go to {owner}, who has been sent a test alert.")
        } else {
            format!("Alerts go to {owner}.")
        })
    };
    if changes.is_empty() {
        return Ok(ending(State::Ok));
    }
    terms.change(changes, || {
        if is_new {
            set_worker_setting(paths, &[], "owner", vec![owner.clone()])?;
        }
        if needs_test && directory.gateway.running {
            let failure = match send_test(terms.runner) {
                Ok(reached) if reached.to_string() == owner => None,
                Ok(next) => {
                    Some(format!("it went to {next} instead. Check that {owner} has opened a chat with the bot"))
                }
                Err(error) => Some(error.to_string()),
            };
            if let Some(why) = failure {
                return Ok(State::Failed.because(format!("The owner is {owner}, but the test alert failed: {why}")));
            }
            files::create_private_dir(&paths.worker)?;
            files::write_atomically(&tested_file, &paths.worker, mark.as_bytes())?;
        }
        Ok(ending(State::Changed))
    })
}

fn ask_for_owner(terms: Terms, directory: &StateDir) -> Result<Option<Owner>> {
    let (candidates, mut problem) = (candidates(directory), None);
    while let Some(typed) = terms.dialogue.name_owner(&candidates, problem.as_deref())? {
        match parse_owner(&typed, directory) {
            Ok(owner) => return Ok(Some(owner)),
            Err(why) => problem = Some(why),
        }
    }
    Ok(None)
}

fn nobody(directory: &StateDir) -> StepResult {
    let candidates = candidates(directory).join(", ");
    let hint =
        if candidates.is_empty() { String::new() } else { format!(" These may write to the bot: {candidates}.") };
    State::Skipped.because(format!(
        "No owner is named, so nobody gets alerts. Name one with `sessionwarden setup --owner CHANNEL:ID`.{hint}"
    ))
}

/// Those who are let in by name. They are only ever offered: being let in does not make anyone the owner.
fn candidates(directory: &StateDir) -> Vec<String> {
    let channels = directory.config.root().get("channels").and_then(|block| block.entries()).unwrap_or_default();
    let mut found = IndexSet::new();
    for (channel, block) in channels {
        let listed = block.get("allowFrom").and_then(|list| list.ids()).unwrap_or_default();
        let paired = paired_senders(directory, channel, DEFAULT_ACCOUNT).unwrap_or_default().entries;
        let ids = listed.iter().chain(&paired).filter(|id| *id != "*");
        let typed = ids.map(|id| format!("{channel}:{}", without_channel(channel, id)));
        found.extend(typed.filter_map(|typed| parse_owner(&typed, directory).ok()).map(|owner| owner.to_string()));
    }
    found.into_iter().take(MAX_CANDIDATES).collect()
}
