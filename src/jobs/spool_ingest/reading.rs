//! Feeds the files of the queue to a batch, and decides between batches whether to go on.

use std::ffi::OsString;
use std::rc::Rc;
use std::time::Duration;

use super::IngestContext;
use super::batch::Batch;
use crate::base::{Context, Result};
use crate::spool::{Items, Opened, SpoolFile};

/// After this many refusals in a row, a file lets those behind it go first. It is a fraction of a second's work.
const GIVE_WAY_AFTER: usize = 50_000;
/// The same once the time budget is spent, so that a run does not end with good messages unread.
const GIVE_WAY_WHEN_LATE_AFTER: usize = 1000;

#[derive(Default)]
pub struct Leftovers {
    /// How long until an unfinished-looking file can be judged, if there is one.
    pub settling: Option<Duration>,
    /// Some file was left half read, for the sake of those behind it.
    pub gave_way: bool,
}

#[derive(PartialEq)]
enum Next {
    GoOn,
    GiveWay,
    Stop,
}

/// Ends with a flush.
pub fn read_files(context: IngestContext, names: &[OsString], batch: &mut Batch) -> Result<Leftovers> {
    let is_stopping = || context.pass.env.control.is_stopping();
    let mut leftovers = Leftovers::default();
    for name in names {
        let path = context.queue.new.join(name);
        let mut next = flush_if_full(context, batch, None)?;
        let note = || format!("{} is still being written", path.display());
        if next == Next::GoOn {
            match SpoolFile::open(&path, context.spool.scratch(), &is_stopping) {
                Ok(Opened::Gone) => {}
                Ok(Opened::BeingWritten) => batch.report().note(note()),
                Ok(Opened::Settling(wait)) => leftovers.settling = leftovers.settling.max(Some(wait)),
                Ok(Opened::Refused(reason)) => batch.set_aside_file(&path, &reason)?,
                Ok(Opened::Ready(file, items)) => {
                    if file.has_writer {
                        batch.report().note(note());
                    }
                    next = read_file(context, Rc::new(file), items, batch)?;
                }
                Err(_) if is_stopping() => next = Next::Stop,
                Err(error) => return Err(error),
            }
        }
        leftovers.gave_way |= next == Next::GiveWay;
        if next == Next::Stop {
            batch.report().out_of_time();
            break;
        }
    }
    batch.flush()?;
    Ok(leftovers)
}

fn read_file(context: IngestContext, file: Rc<SpoolFile>, mut items: Items, batch: &mut Batch) -> Result<Next> {
    let mut position = items.position();
    while let Some(item) = items.next() {
        if item.is_err() && context.pass.env.control.is_stopping() {
            return Ok(Next::Stop);
        }
        let (number, item) = item.at(&file.path)?;
        // The batch ends before this message, so that a file which fills it exactly is not left with nothing in it.
        let next = flush_if_full(context, batch, Some(&file))?;
        if next != Next::GoOn {
            batch.leave_file(&file, position)?;
            return Ok(next);
        }
        batch.add(&file, number, item);
        position = items.position();
    }
    if !file.has_writer {
        batch.finish_file(file);
    }
    Ok(Next::GoOn)
}

fn flush_if_full(context: IngestContext, batch: &mut Batch, half_read: Option<&SpoolFile>) -> Result<Next> {
    if !batch.is_full() {
        return Ok(Next::GoOn);
    }
    batch.flush()?;
    // Skipping what an earlier run delivered is no progress, and must not use up every run's budget.
    let is_late = context.pass.env.must_stop() && batch.report().changed;
    let patience = if is_late { GIVE_WAY_WHEN_LATE_AFTER } else { GIVE_WAY_AFTER };
    Ok(if context.pass.env.control.is_stopping() {
        Next::Stop
    } else if context.spool.keeps_bookmarks() && half_read.is_some_and(|file| batch.refused_in_a_row(file) >= patience)
    {
        Next::GiveWay
    } else if is_late {
        Next::Stop
    } else {
        Next::GoOn
    })
}
