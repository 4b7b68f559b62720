//! `spool`: the messages that were set aside.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Runner;
use crate::base::{Error, Result};
use crate::journal::{ChangeKind, Effects};
use crate::model::{AgentId, SessionKey};
use crate::spool::{Queue, SetAside};

#[derive(Debug, Serialize)]
pub struct Listing {
    /// How many files are in the queue.
    pub waiting: usize,
    pub failed: Vec<SetAside>,
    /// Where those are.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Debug)]
pub enum Choice {
    All,
    /// Names from the listing, or paths that end in one.
    Named(Vec<String>),
}

#[derive(Debug, Serialize)]
pub struct Retried {
    pub retried: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Dropped {
    pub dropped: Vec<String>,
}

pub fn list(runner: &Runner) -> Result<Listing> {
    let queue = Queue::at(&runner.options.paths);
    let failed = queue.list_set_aside()?;
    let (waiting, _) = queue.depth()?;
    Ok(Listing { waiting, failed, folder: queue.failed })
}

/// Puts files back in the queue.
pub fn retry(runner: &Runner, choice: &Choice) -> Result<Retried> {
    Ok(Retried { retried: handle(runner, choice, ChangeKind::Retry, "retried", Queue::retry)? })
}

/// Deletes files for good.
pub fn discard(runner: &Runner, choice: &Choice) -> Result<Dropped> {
    Ok(Dropped { dropped: handle(runner, choice, ChangeKind::Destroy, "dropped", Queue::discard)? })
}

fn chosen(queue: &Queue, choice: &Choice) -> Result<Vec<SetAside>> {
    let mut files = queue.list_set_aside()?;
    let Choice::Named(names) = choice else { return Ok(files) };
    let is_named = |file: &SetAside, name: &String| Path::new(name).file_name() == Some(file.name.as_ref());
    if let Some(unknown) = names.iter().find(|name| !files.iter().any(|file| is_named(file, name))) {
        return Err(Error::usage(format!(
            "{unknown} is not among the messages set aside; see `sessionwarden spool list`"
        )));
    }
    files.retain(|file| names.iter().any(|name| is_named(file, name)));
    Ok(files)
}

/// After a fault, the history has the files that came before it.
fn handle(
    runner: &Runner,
    choice: &Choice,
    change_kind: ChangeKind,
    verb: &str,
    act: fn(&Queue, &SetAside) -> Result<()>,
) -> Result<Vec<String>> {
    runner.change("spool", &[], |pass| {
        let queue = Queue::at(&pass.env.directory.paths);
        let files = chosen(&queue, choice)?;
        queue.create()?;
        let mut effects = Effects::default();
        let acted = files.iter().try_for_each(|file| {
            act(&queue, file)?;
            let reason = format!("{}: {verb} by the operator", file.name);
            effects.records.push(pass.env.record(&SessionKey::default(), change_kind, "manual", reason, None));
            Ok(())
        });
        pass.env.journal.record(&AgentId::default(), &effects).and(acted)?;
        Ok(files.into_iter().map(|file| file.name).collect())
    })
}
