//! `spool`: the messages that wait, and those that were set aside.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Runner;
use crate::base::{Error, Result, files};
use crate::gateway::{Router, StateDir};
use crate::journal::{ChangeKind, Effects};
use crate::model::{AgentId, CauseWord, SessionKey, Timestamp};
use crate::spool::{self, Queue, SetAside, short_name};

/// The `job` of its records.
pub(super) const COMMAND: &str = "spool";
/// A queue can hold a great many files.
const WAITING_LISTED: usize = 20;

#[derive(Debug, Serialize)]
pub struct Listing {
    /// How many files are in the queue.
    pub waiting: usize,
    /// The first of them.
    pub queued: Vec<SpooledFile>,
    pub failed: Vec<FailedFile>,
    /// Where those are.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpooledFile {
    pub name: String,
    pub short_name: String,
    /// `None` if they cannot be counted.
    pub messages: Option<usize>,
    /// Where the first message goes, if that can be told.
    pub session_key: Option<SessionKey>,
    /// The first message's own time, or else the earliest that is known of it.
    pub written_at: Timestamp,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedFile {
    #[serde(flatten)]
    pub file: SpooledFile,
    pub reason: String,
    pub set_aside_at: Timestamp,
    /// Its session has the message, but no reply was made or sent.
    pub turn_failed: bool,
}

#[derive(Debug)]
pub enum Choice {
    All,
    /// Short names, file names, or paths that end in one.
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
    let (directory, now) = (runner.directory()?, runner.options.clock.now());
    let (queue, mut router) = (Queue::at(&directory.paths), Router::new(&directory));
    let mut failed = Vec::new();
    for item in queue.list_set_aside()? {
        let (file, turn_failed) = (describe(&item.path, &directory, &mut router, now)?, item.has_failed_turn());
        failed.push(FailedFile { file, reason: item.reason, set_aside_at: item.set_aside_at, turn_failed });
    }
    let mut queued = Vec::new();
    for name in queue.oldest_first()?.0.iter().take(WAITING_LISTED) {
        queued.push(describe(&queue.new.join(name), &directory, &mut router, now)?);
    }
    let (waiting, _) = queue.depth()?;
    Ok(Listing { waiting, queued, failed, folder: queue.failed })
}

fn describe(path: &Path, directory: &StateDir, router: &mut Router, now: Timestamp) -> Result<SpooledFile> {
    let (name, content) = (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), spool::peek(path));
    let mut written_at = path.symlink_metadata().map_or(now, |file| files::modified_at(&file));
    let mut session_key = None;
    if let Some(mut message) = content.first.and_then(|json| spool::parse_message(&json, &directory.settings.zone).ok())
    {
        // A time that is not believed says nothing of its age, and does not change where it goes.
        let own_time = message.timestamp.and(message.written_at(now).ok());
        written_at = own_time.or(message.failed_turn.as_ref().map(|turn| turn.sent_at)).unwrap_or(written_at);
        message.timestamp = None;
        session_key = router.look_up(&mut message, now)?.ok().map(|route| route.key);
    }
    Ok(SpooledFile { short_name: short_name(&name), name, messages: content.messages, session_key, written_at })
}

/// The reason of one message that was set aside, less the `FILE:LINE: ` with which it starts.
pub(crate) fn without_origin(reason: &str) -> &str {
    reason.split_once(": ").map_or(reason, |(_origin, reason)| reason)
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
    let is_named = |file: &SetAside, name: &String| {
        Path::new(name).file_name() == Some(file.name.as_ref()) || name.eq_ignore_ascii_case(&short_name(&file.name))
    };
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
    runner.change(COMMAND, &[], |pass| {
        let queue = Queue::at(&pass.env.directory.paths);
        let files = chosen(&queue, choice)?;
        queue.create()?;
        let mut effects = Effects::default();
        let acted = files.iter().try_for_each(|file| {
            act(&queue, file)?;
            let reason = format!("{}: {verb} by the operator", file.name);
            effects.records.push(pass.env.record(&SessionKey::default(), change_kind, CauseWord::MANUAL, reason, None));
            Ok(())
        });
        pass.env.journal.record(&AgentId::default(), &effects).and(acted)?;
        Ok(files.into_iter().map(|file| file.name).collect())
    })
}
