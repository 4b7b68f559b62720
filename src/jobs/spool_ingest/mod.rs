//! `spool-ingest`: takes the spool's files, oldest first, and delivers each message once.

mod batch;
mod reading;
mod refusals;
mod removal;
mod screen;

use std::time::Instant;

use batch::Ingest;

use super::retention::keep_cap;
use super::{Pass, Report};
use crate::apply::{Applied, Live, Parcel};
use crate::base::Result;
use crate::base::text::count;
use crate::config::Offline;
use crate::gateway::Access;
use crate::spool::Queue;

/// The agents' tasks, as the spool sees them.
pub trait Agents {
    /// The spool is about to be listed.
    fn begin_round(&self);

    /// Has each agent take its messages, side by side. `UnderWay` marks one that a gateway is still to answer.
    fn deliver(&self, messages: Vec<(String, Vec<Parcel>)>) -> Vec<Result<Vec<Applied>>>;

    /// Starts the retention job, with no waiting for it. Only for a scheduled pass.
    fn start_retention(&self);
}

#[derive(Default)]
struct Round {
    /// A running gateway is still to answer some message, or a file gave way to others.
    has_more: bool,
    /// When a file last left the queue.
    taken_at: Option<Instant>,
}

/// The spool is read in rounds: beside a running gateway a message takes a whole model turn, and a file of bad lines
/// must not keep new files waiting.
pub fn run(pass: Pass, agents: &dyn Agents, report: &mut Report) -> Result<()> {
    let env = pass.env;
    let mut is_first = true;
    loop {
        let mut part = Report::default();
        if env.site.gateway.running
            && !pass.dry_run
            && let Err(error) = Live::hand_over_notices(env)
        {
            part.error(&error);
        }
        agents.begin_round();
        let has_more = round(pass, agents, &mut part);
        if !std::mem::take(&mut is_first) {
            // A file that stays is read again, with the messages that earlier rounds delivered.
            part.counts.shift_remove("duplicate");
            report.counts.shift_remove("waiting");
            report.waiting.clear();
        }
        report.absorb(part);
        if !has_more? {
            return Ok(());
        } else if env.must_stop() {
            report.out_of_time();
            return Ok(());
        }
    }
}

/// One reading of the spool. True if another should follow.
fn round(pass: Pass, agents: &dyn Agents, report: &mut Report) -> Result<bool> {
    let queue = Queue::at(&pass.env.site.paths);
    if pass.dry_run {
        return Ok(ingest_queue(pass, agents, &queue, report)?.has_more);
    }
    queue.create()?;
    removal::requeue_changed(&queue)?;
    let round = ingest_queue(pass, agents, &queue, report)?;
    removal::remove_taken(pass, &queue, round.taken_at, report)?;
    Ok(round.has_more)
}

fn ingest_queue(pass: Pass, agents: &dyn Agents, queue: &Queue, report: &mut Report) -> Result<Round> {
    let (names, more) = queue.oldest_first()?;
    if names.is_empty() {
        return Ok(Round::default());
    }
    if let Some(reason) = reason_to_wait(pass)? {
        report.wait(format!("{} in the spool: {reason}", count(names.len(), "file")));
        if !pass.dry_run {
            return Ok(Round::default());
        }
    }
    let mut ingest = Ingest::new(pass, agents, queue, report);
    let leftovers = reading::read_files(pass, queue, &names, &mut ingest)?;
    ingest.flush()?;
    let round = Round { has_more: ingest.under_way || leftovers.gave_way, taken_at: ingest.taken_at };
    let written = ingest.written;
    report.unfinished |= more && report.changed;
    report.due(leftovers.settling.map(|wait| pass.env.now() + wait.as_millis() as i64 + 1));
    for (agent, key) in written {
        if let Err(error) = keep_cap(pass, &agent, key, || agents.start_retention(), report) {
            report.error(&error);
        }
    }
    Ok(round)
}

/// What keeps every message in the spool, so that there is no point in reading it.
fn reason_to_wait(pass: Pass) -> Result<Option<String>> {
    let (env, site) = (pass.env, pass.env.site);
    if site.gateway.running {
        return Ok(None);
    }
    let seen_at = env.journal.gateway_seen_at()?;
    let store =
        site.layout.store(site.settings.routing.default_agent.as_deref().unwrap_or(crate::policy::ids::MAIN_AGENT));
    Ok(match (site.worker.offline, site.access(&store, seen_at, env.now())) {
        (Some(Offline::Wait), _) => Some("they wait for the gateway (spool.offline is \"wait\")".into()),
        (None, _) if seen_at.is_some() => Some(
            "they wait for the gateway, so that they get answered; to store them now, set spool.offline to \"store\""
                .into(),
        ),
        (_, Access::Wait(reason)) => Some(reason),
        _ => None,
    })
}
