//! Gives a store's free pages and its WAL back to the disk. No row changes.

use std::time::Instant;

use super::measure;
use crate::apply::permit::Permit;
use crate::apply::shrink::{self, Shrink, StepEnd, WORTH_SHRINKING};
use crate::apply::{Count, Direct, Env, Need, Obstacle, Report};
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::model::time::HOUR;
use crate::model::units::show_size;
use crate::store::Reader;

pub fn give_back(env: Env, store: &StorePaths, report: &mut Report) -> Result<()> {
    let agent = &store.agent;
    let Some(reader) = env.catalog(store).database()? else { return Ok(()) };
    let space = reader.space().at(&store.database)?;
    drop(reader);
    if !space.shrinkable && space.free_bytes > WORTH_SHRINKING.max(space.live_bytes / 10) {
        let size = show_size(space.free_bytes);
        let command = format!("openclaw doctor --session-sqlite compact --session-sqlite-agent {agent}");
        let why = format!("its store has auto_vacuum off; stop the gateway and run `{command}`");
        env.cannot(report, format!("agent {agent}: {size} cannot go back to the disk: {why}"));
    }
    let free_bytes = if space.shrinkable { space.free_bytes } else { 0 };
    if free_bytes + space.wal_bytes == 0 && !Reader::has_staged(store) {
        return Ok(());
    }
    let Err(refusal) = env.permit(store, Need::StoppedGateway) else {
        return shrink_directly(env, store, free_bytes, report);
    };
    // The rest waits for the gateway to stop, which need not change the store.
    report.due(Some(env.now() + HOUR));
    let spare_bytes = shrink::spare_bytes(&space);
    if spare_bytes == 0 {
        return Ok(());
    }
    let is_gateway_near =
        matches!(refusal.obstacle, Obstacle::GatewayRuns | Obstacle::CommandRuns | Obstacle::Restarting(_));
    match if is_gateway_near { env.permit(store, Need::FreePages) } else { Err(refusal) } {
        Err(why) => {
            env.cannot(report, format!("agent {agent}: {} cannot go back to the disk: {why}", show_size(spare_bytes)));
        }
        Ok(_) if env.dry_run.is_some() => report.count(Count::BytesFreed, spare_bytes as usize),
        Ok(permit) => shrink_in_paced_steps(env, store, &permit, report).at(&store.database)?,
    }
    Ok(())
}

fn shrink_directly(env: Env, store: &StorePaths, free_bytes: u64, report: &mut Report) -> Result<()> {
    let vacuum = free_bytes > 0;
    let mut left = 0;
    if env.dry_run.is_none() {
        let direct = Direct::open(env, store)?;
        loop {
            let started = Instant::now();
            let finished = direct.compact(vacuum)?;
            report.changed |= vacuum;
            if finished {
                break;
            } else if env.must_stop() {
                report.out_of_time();
                left = measure(env, store)?.free_bytes;
                break;
            }
            env.control.rest_after(started.elapsed());
        }
    }
    if vacuum {
        report.count(Count::BytesFreed, free_bytes.saturating_sub(left) as usize);
    }
    Ok(())
}

fn shrink_in_paced_steps(env: Env, store: &StorePaths, permit: &Permit, report: &mut Report) -> Result<()> {
    let Some(reader) = env.read(store)? else { return Ok(()) };
    let mut shrink = Shrink::begin(permit, reader)?;
    loop {
        if env.must_stop() {
            report.out_of_time();
            break;
        }
        match shrink.step()? {
            StepEnd::Shrank => report.changed = true,
            StepEnd::Busy => {}
            StepEnd::Finished => {
                report.changed = true;
                break;
            }
            StepEnd::GaveUp(why) => {
                report.wait(format!("agent {}: not all spare space could go back to the disk: {why}", store.agent));
                break;
            }
        }
        env.control.sleep(shrink::PAUSE);
    }
    if shrink.bytes_freed() > 0 {
        report.count(Count::BytesFreed, shrink.bytes_freed() as usize);
    }
    Ok(())
}
