//! `spool-ingest`: takes the spool's files, oldest first, and delivers each message once.

mod batch;
mod screen;

use std::ffi::OsString;
use std::rc::Rc;
use std::time::Duration;

use batch::Ingest;

use super::retention::{Request, sweep};
use super::{Pass, Report, facts};
use crate::apply::Live;
use crate::base::text::count;
use crate::base::{Context, Result};
use crate::config::Offline;
use crate::config::jobs::JobName;
use crate::owner::Access;
use crate::policy::Worded;
use crate::spool::{Opened, Queue, SpoolFile};

/// Beside a running gateway a message takes a whole model turn, so the spool is read in rounds until none is under way.
pub fn run(pass: Pass, report: &mut Report) -> Result<()> {
    let (env, control) = (pass.env, pass.env.control);
    let mut is_first = true;
    loop {
        let mut part = Report::default();
        if env.site.gateway.running
            && !pass.dry_run
            && let Err(error) = Live::hand_over_notices(env)
        {
            part.error(&error);
        }
        let delivering = round(pass, &mut part);
        if !std::mem::take(&mut is_first) {
            // A file that stays is read again, with the messages that earlier rounds delivered.
            part.counts.shift_remove("duplicate");
            report.counts.shift_remove("waiting");
            report.waiting.clear();
        }
        report.absorb(part);
        if !delivering? {
            return Ok(());
        } else if env.must_stop() {
            report.out_of_time();
            return Ok(());
        } else if JobName::ALL.iter().any(|job| *job != JobName::SpoolIngest && control.is_woken(*job)) {
            control.wake(JobName::SpoolIngest);
            return Ok(());
        }
        control.take(JobName::SpoolIngest);
    }
}

/// One reading of the spool. True if a running gateway is still to answer some message.
fn round(pass: Pass, report: &mut Report) -> Result<bool> {
    let queue = Queue::at(&pass.env.site.paths);
    if !pass.dry_run {
        queue.create()?;
    }
    let (names, more) = queue.oldest_first()?;
    if names.is_empty() {
        return Ok(false);
    }
    if let Some(reason) = reason_to_wait(pass)? {
        report.wait(format!("{} in the spool: {reason}", count(names.len(), "file")));
        if !pass.dry_run {
            return Ok(false);
        }
    }
    let mut ingest = Ingest::new(pass, &queue, report);
    let settling = read_files(pass, &queue, &names, &mut ingest)?;
    ingest.flush()?;
    let (written, under_way) = (ingest.written, ingest.under_way);
    report.unfinished |= more && report.changed;
    report.due(settling.map(|wait| pass.env.now() + wait.as_millis() as i64 + 1));
    for (agent, key) in written {
        if let Err(error) = retain_at_high_water(pass, &agent, key, report) {
            report.error(&error);
        }
    }
    Ok(under_way)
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

/// Returns how long until an unfinished-looking file can be judged, if there is one.
fn read_files(pass: Pass, queue: &Queue, names: &[OsString], ingest: &mut Ingest) -> Result<Option<Duration>> {
    let scratch = (!pass.dry_run).then_some(queue.tmp.as_path());
    let mut settling = None;
    // False once the job has to stop. A file that is not finished stays, and its receipts skip what was delivered.
    let go_on = |ingest: &mut Ingest| -> Result<bool> {
        if ingest.is_full() {
            ingest.flush()?;
            // Skipping what an earlier run delivered is no progress, and must not use up every run's budget.
            if pass.env.control.is_stopping() || (pass.env.must_stop() && ingest.report.changed) {
                ingest.report.out_of_time();
                return Ok(false);
            }
        }
        Ok(true)
    };
    for name in names {
        let path = queue.new.join(name);
        match SpoolFile::open(&path, scratch)? {
            Opened::Gone => {}
            Opened::BeingWritten => ingest.report.note(format!("{} is still being written", path.display())),
            Opened::Settling(wait) => settling = settling.max(Some(wait)),
            Opened::Refused(reason) => ingest.set_aside_file(&path, &reason)?,
            Opened::Ready(file, items) => {
                let file = Rc::new(file);
                for item in items {
                    if !go_on(ingest)? {
                        return Ok(settling);
                    }
                    let (number, item) = item.at(&path)?;
                    ingest.add(&file, number, item)?;
                }
                ingest.finish_file(file);
            }
        }
        if !go_on(ingest)? {
            break;
        }
    }
    Ok(settling)
}

/// Between scheduled passes the cap has slack, so that a busy spool evicts in batches.
fn retain_at_high_water(pass: Pass, agent: &str, written_key: String, report: &mut Report) -> Result<()> {
    let (env, store) = (pass.env, pass.env.site.layout.store(agent));
    let limits = &env.site.settings.maintenance;
    let active = facts::database(env, &store)?.map(|reader| reader.active_count()).transpose().at(&store.database)?;
    if active < Some(limits.high_water()) || !pass.may_retain || env.must_stop() {
        return Ok(());
    }
    let mut request = Request { options: facts::retention_options(env), ..Request::default() };
    request.options.after_write = true;
    request.options.active_keys.insert(written_key);
    let pass = Pass { env: crate::apply::Env { job: JobName::Retention.word(), ..env }, ..pass };
    let mut part = Report::default();
    let swept = sweep(pass, &store, &request, &mut part)?;
    if swept.applied && part.changed {
        swept.count_into(&mut part);
    }
    report.absorb(Report { planned: Vec::new(), next_due: None, ..part });
    Ok(())
}
