//! Gives a store's free pages and its WAL back to the disk. No row changes.

use std::time::{Duration, Instant};

use super::{cannot, direct_obstacle};
use crate::apply::shrink::{self, Shrink, Step, WORTH_SHRINKING};
use crate::apply::{Direct, Env};
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::jobs::{Pass, Report, facts};
use crate::owner::Access;
use crate::policy::time::HOUR;
use crate::policy::units::show_size;
use crate::store::Reader;

/// How long the daemon shrinks before it lets go of the pass lock. A command waits 10 s for that lock.
const LONGEST_TURN: Duration = Duration::from_secs(5);

/// The daemon runs one job at a time, so there a shrink ends early for other work, and is then run again.
#[derive(Default)]
pub struct Turn {
    /// Counting from here, and not from the start of the job, makes sure that each turn gets something done.
    first_progress: Option<Instant>,
    pub given_up: bool,
}

impl Turn {
    fn note_progress(&mut self, report: &mut Report) {
        self.first_progress.get_or_insert_with(Instant::now);
        report.changed = true;
    }

    fn must_end(&mut self, env: Env, report: &mut Report) -> bool {
        if env.must_stop() {
            report.out_of_time();
            return true;
        }
        let is_long = self.first_progress.is_some_and(|since| since.elapsed() > LONGEST_TURN);
        if env.control.has_work_besides(JobName::Reclaim, env.now()) || (is_long && env.control.is_daemon()) {
            self.given_up = true;
            env.control.wake(JobName::Reclaim);
            report.due(Some(env.now()));
        }
        self.given_up
    }
}

pub fn give_back(pass: Pass, store: &StorePaths, turn: &mut Turn, report: &mut Report) -> Result<()> {
    let (env, agent) = (pass.env, &store.agent);
    let Some(reader) = facts::database(env, store)? else { return Ok(()) };
    let (space, schema) = (reader.space().at(&store.database)?, reader.schema);
    drop(reader);
    if !space.shrinkable && space.free_bytes > WORTH_SHRINKING.max(space.live_bytes / 10) {
        let size = show_size(space.free_bytes);
        let command = format!("openclaw doctor --session-sqlite compact --session-sqlite-agent {agent}");
        let why = format!("its store has auto_vacuum off; stop the gateway and run `{command}`");
        cannot(pass, report, format!("agent {agent}: {size} cannot go back to the disk: {why}"));
    }
    let free_bytes = if space.shrinkable { space.free_bytes } else { 0 };
    if free_bytes + space.wal_bytes == 0 && !Reader::has_staged(store) {
        return Ok(());
    }
    let Some(obstacle) = direct_obstacle(env, store)? else {
        return shrink_directly(pass, store, free_bytes, turn, report);
    };
    // The rest waits for the gateway to stop, which need not change the store.
    report.due(Some(env.now() + HOUR));
    let spare_bytes = shrink::spare_bytes(&space);
    if spare_bytes == 0 {
        return Ok(());
    }
    let obstacle = match env.access(store)? {
        Access::Direct => Some(obstacle),
        Access::Live | Access::Wait(_) => shrink::obstacle(&env.site.gateway, store, schema),
    };
    if let Some(why) = obstacle {
        cannot(pass, report, format!("agent {agent}: {} cannot go back to the disk: {why}", show_size(spare_bytes)));
    } else if pass.dry_run {
        report.count("bytes-freed", spare_bytes as usize);
    } else {
        shrink_in_paced_steps(pass, store, turn, report).at(&store.database)?;
    }
    Ok(())
}

fn shrink_directly(
    pass: Pass,
    store: &StorePaths,
    free_bytes: u64,
    turn: &mut Turn,
    report: &mut Report,
) -> Result<()> {
    let (env, vacuum) = (pass.env, free_bytes > 0);
    let mut left = 0;
    if !pass.dry_run {
        let direct = Direct::open(env, store)?;
        loop {
            let started = Instant::now();
            let finished = direct.compact(vacuum)?;
            if vacuum {
                turn.note_progress(report);
            }
            if finished {
                break;
            } else if turn.must_end(env, report) {
                left = env.read(store)?.map(|reader| reader.space()).transpose()?.unwrap_or_default().free_bytes;
                break;
            }
            env.control.rest_after(started.elapsed());
            (pass.between_batches)();
        }
    }
    if vacuum {
        report.count("bytes-freed", free_bytes.saturating_sub(left) as usize);
    }
    Ok(())
}

fn shrink_in_paced_steps(pass: Pass, store: &StorePaths, turn: &mut Turn, report: &mut Report) -> Result<()> {
    let env = pass.env;
    let Some(reader) = env.read(store)? else { return Ok(()) };
    let mut shrink = Shrink::begin(reader)?;
    while !turn.must_end(env, report) {
        match shrink.step()? {
            Step::Moved => turn.note_progress(report),
            Step::Busy => {}
            Step::Finished => {
                turn.note_progress(report);
                break;
            }
            Step::GaveUp(why) => {
                report.wait(format!("agent {}: not all spare space could go back to the disk: {why}", store.agent));
                break;
            }
        }
        // Messages are delivered during the pause, and do not shorten it.
        let resume_at = Instant::now() + shrink::PAUSE;
        while let Some(rest) = resume_at.checked_duration_since(Instant::now()).filter(|_| !env.must_stop()) {
            env.control.wait_for(&[JobName::SpoolIngest], rest);
            (pass.between_batches)();
        }
    }
    if shrink.bytes_freed() > 0 {
        report.count("bytes-freed", shrink.bytes_freed() as usize);
    }
    Ok(())
}
