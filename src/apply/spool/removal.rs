//! Removes the files that have left the queue, once no producer can still be writing to them.

use std::time::{Duration, Instant};

use crate::apply::{Env, Report};
use crate::base::{Context, Result, crash, files};
use crate::journal::Journal;
use crate::spool::{Queue, Taken};

/// How long a producer may be held up inside `open`, having found its file but not yet counting as a writer.
/// That takes microseconds, unless the scheduler steps in. The daemon leaves younger files to its next run.
const DAEMON_GRACE: Duration = Duration::from_millis(250);
/// A command has no next run, so it waits.
const COMMAND_GRACE: Duration = Duration::from_millis(50);
/// How many share one commit to the journal.
const FILES_AT_ONCE: usize = 5000;

/// Whether this process will read the spool again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextRun {
    Scheduled,
    Never,
}

/// Call this before listing the queue, so that a late write comes before what its producer wrote next.
pub fn requeue_changed(queue: &Queue) -> Result<()> {
    queue.list_taken()?.into_iter().try_for_each(|path| queue.check_taken(path).map(drop))
}

/// `taken_at` is when this run last took a file out of the queue.
pub fn remove_taken(
    env: Env,
    queue: &Queue,
    taken_at: Option<Instant>,
    next_run: NextRun,
    report: &mut Report,
) -> Result<()> {
    let grace = if next_run == NextRun::Scheduled { DAEMON_GRACE } else { COMMAND_GRACE };
    if next_run == NextRun::Never
        && let Some(taken_at) = taken_at
    {
        std::thread::sleep(grace.saturating_sub(taken_at.elapsed()));
    }
    for paths in queue.list_taken()?.chunks(FILES_AT_ONCE) {
        let mut quiet = Vec::new();
        for path in paths {
            match queue.check_taken(path.clone())? {
                Some(file) if file.age >= grace => quiet.push(file),
                Some(_) => {}
                None => report.unfinished = true,
            }
        }
        remove(env.journal, queue, &quiet)?;
        if env.control.is_stopping() {
            break;
        }
    }
    Ok(())
}

/// Removes what a daemon has left to its next run, or a killed process for good. The caller holds the spool's lock.
pub fn remove_delivered_files(env: Env) -> Result<()> {
    let queue = Queue::at(&env.directory.paths);
    let taken_at = (!queue.list_taken()?.is_empty()).then(Instant::now);
    remove_taken(env, &queue, taken_at, NextRun::Never, &mut Report::default())
}

/// The receipts that name places in a file go once it cannot return to the queue, and before its inode is free
/// to become another file with the same id.
fn remove(journal: &Journal, queue: &Queue, taken: &[Taken]) -> Result<()> {
    let with_receipts = journal.files_with_receipts(taken.iter().map(|file| file.id))?;
    if !with_receipts.is_empty() {
        queue.sync_taken()?;
        journal.forget_files(&with_receipts)?;
        crash::point("after-forgetting-places");
    }
    taken.iter().try_for_each(|file| files::if_exists(std::fs::remove_file(&file.path)).map(drop).at(&file.path))
}
