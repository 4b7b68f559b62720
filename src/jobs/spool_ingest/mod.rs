//! `spool-ingest`: takes the spool's files, oldest first, and delivers each message once.
//!
//! `reading` feeds the files to a `batch`. Each full batch goes through `delivery`, which asks `admission` about each
//! message, and has `refusals` set aside those that may not go on.

mod admission;
mod batch;
mod delivery;
mod reading;
mod refusals;
mod spooled;
mod waiting;

use std::ffi::OsString;

use batch::Batch;
use delivery::Progress;
use waiting::Waiting;

use super::{Count, Pass, Report, retention};
use crate::apply::spool::{self, NextRun, SpoolApplier};
use crate::apply::{Applied, RoutedMessage, erase};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::ChangeKind;
use crate::model::{AgentId, Span};
use crate::spool::Queue;

/// The agents' tasks, as the spool sees them.
pub trait Agents {
    /// The spool is about to be listed.
    fn begin_round(&self);

    /// Has each agent take its messages, side by side. `UnderWay` marks one that a gateway is still to answer.
    fn deliver(&self, messages: Vec<(AgentId, Vec<RoutedMessage>)>) -> Vec<Result<Vec<Applied>>>;

    /// Starts the retention job, with no waiting for it. Only for a scheduled pass.
    fn start_retention(&self);
}

/// What the parts of the job work with.
#[derive(Clone, Copy)]
struct IngestContext<'a> {
    pass: Pass<'a>,
    agents: &'a dyn Agents,
    queue: &'a Queue,
    spool: &'a dyn SpoolApplier,
}

/// The spool is read in rounds: beside a running gateway a message takes a whole model turn, and a file of bad lines
/// must not keep new files waiting.
pub fn run(pass: Pass, agents: &dyn Agents, report: &mut Report) -> Result<()> {
    let queue = Queue::at(&pass.env.directory.paths);
    let spool = spool::applier(pass.env, &queue);
    let context = IngestContext { pass, agents, queue: &queue, spool: &*spool };
    let mut is_first = true;
    loop {
        let mut part = Report::default();
        let has_more = round(context, &mut part);
        if !std::mem::take(&mut is_first) {
            // A file that stays is read again, with the messages that earlier rounds delivered.
            part.counts.shift_remove(&Count::Duplicate);
            report.counts.shift_remove(&Count::Waiting);
            report.waiting.clear();
        }
        report.absorb(part);
        if !has_more? {
            return Ok(());
        } else if pass.env.must_stop() {
            report.out_of_time();
            return Ok(());
        }
    }
}

/// One reading of the spool. True if a gateway is still to answer some message, or a file gave way to others.
fn round(context: IngestContext, report: &mut Report) -> Result<bool> {
    context.agents.begin_round();
    erase::spooled::remove_for_open_erasures(context.pass.env)?;
    context.spool.begin_round(report)?;
    let has_more = ingest_queue(context, report)?;
    let next_run = if context.pass.is_scheduled { NextRun::Scheduled } else { NextRun::Never };
    context.spool.end_round(next_run, report)?;
    Ok(has_more)
}

fn ingest_queue(context: IngestContext, report: &mut Report) -> Result<bool> {
    let pass = context.pass;
    let (names, has_unlisted) = context.queue.oldest_first()?;
    if names.is_empty() {
        return Ok(false);
    }
    if let Some(reason) = spool::reason_to_wait(pass.env)? {
        report.wait(format!("{} in the spool: {reason}", count(names.len(), "file")));
        if context.spool.lists_waiting_messages() {
            list_waiting(context, &names, report)?;
        }
        return Ok(false);
    }
    let mut batch = Batch::new(context, Waiting::default(), report);
    let leftovers = reading::read_files(context, &names, &mut batch)?;
    let Progress { under_way, written } = batch.into_progress();
    report.unfinished |= has_unlisted && report.changed;
    report.due(leftovers.settling.map(|wait| (pass.env.now() + Span::from(wait)).just_after()));
    for (agent, key) in written {
        if let Err(error) = retention::keep_cap(pass, &agent, key, || context.agents.start_retention(), report) {
            report.error(&error);
        }
    }
    Ok(under_way || leftovers.gave_way)
}

/// Nothing happens to any message now, but each row says whether it will be let in.
fn list_waiting(context: IngestContext, names: &[OsString], report: &mut Report) -> Result<()> {
    let mut later = Report::default();
    reading::read_files(context, names, &mut Batch::new(context, Waiting::everything(), &mut later))?;
    for row in later.planned {
        let reason =
            if row.is(ChangeKind::SetAside) { format!("it will be set aside: {}", row.reason) } else { row.reason };
        report.plan(&row.agent_id, &row.key, "wait", &reason);
    }
    Ok(())
}
