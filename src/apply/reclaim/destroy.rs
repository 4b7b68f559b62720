//! Destroying the text that the limits have picked, and taking it out of the bytes of the file.

use std::time::{Duration, Instant};

use super::measure;
use crate::apply::permit::Permit;
use crate::apply::{Applied, Count, Direct, Env, Need, Report};
use crate::base::text::count;
use crate::base::{Context, Error, Result};
use crate::config::StorePaths;
use crate::policy::disk_limits::{self, Round, Text, Victim};
use crate::policy::plan;
use crate::policy::retention::Mode;
use crate::policy::step::TranscriptUsers;

/// Writing a store anew holds the write lock for 10 to 20 ms a MiB, and the gateway's own writes fail after 5 s.
const LARGEST_BESIDE_GATEWAY: u64 = 100 << 20;
/// After this it is called off, which leaves time for the rollback.
const LONGEST_BESIDE_GATEWAY: Duration = Duration::from_millis(2500);

/// What went, or would go.
#[derive(Default)]
pub struct Destroyed {
    pub transcripts: usize,
    pub archives: usize,
    pub sessions: usize,
    pub bytes: u64,
}

impl Destroyed {
    /// By the plan's estimates.
    pub fn all_of(victims: &[Victim]) -> Self {
        let mut destroyed = Self::default();
        victims.iter().for_each(|victim| destroyed.add(victim));
        destroyed
    }

    fn add(&mut self, victim: &Victim) {
        self.transcripts += 1;
        self.archives += usize::from(matches!(victim.item.text, Text::Archive { .. }));
        self.sessions += usize::from(matches!(victim.item.text, Text::Session { .. }));
        self.bytes += victim.item.bytes;
    }
}

pub fn destroy(
    env: Env,
    store: &StorePaths,
    limits: &disk_limits::Plan,
    users: &TranscriptUsers,
    report: &mut Report,
) -> Result<Destroyed> {
    let obstacle = obstacle(env, store)?;
    if let Some(why) = &obstacle {
        let (agent, transcripts) = (&store.agent, count(limits.victims.len(), "transcript"));
        env.cannot(report, format!("agent {agent}: {transcripts} past the limits cannot be destroyed now: {why}"));
    }
    if env.dry_run.is_some() {
        env.carry_out(store, &mut plan::destroy(&limits.victims, users, Mode::Enforce).steps, report)?;
        Ok(Destroyed::all_of(&limits.victims))
    } else if obstacle.is_some() {
        Ok(Destroyed::default())
    } else {
        destroy_in_rounds(env, store, limits, users, report)
    }
}

fn obstacle(env: Env, store: &StorePaths) -> Result<Option<String>> {
    let obstacle = env.permit(store, Need::StoppedGateway).err().map(|refusal| refusal.to_string());
    // Rows that are on their way out make the store measure larger than it is.
    if obstacle.is_none() && !env.journal.purges(&store.agent)?.is_empty() {
        return Ok(Some("a large transcript is still being removed; run this again".to_owned()));
    }
    Ok(obstacle)
}

/// Works through the plan in rounds, and measures the store after each.
fn destroy_in_rounds(
    env: Env,
    store: &StorePaths,
    limits: &disk_limits::Plan,
    users: &TranscriptUsers,
    report: &mut Report,
) -> Result<Destroyed> {
    let mut victims = limits.victims.clone();
    let mut destroyed = Destroyed::default();
    let mut file_bytes = limits.file_bytes;
    let mut as_planned = true;
    loop {
        let used_bytes = measure(env, store)?.bytes_once_shrunk() + file_bytes;
        let round = disk_limits::next_round(&victims, used_bytes);
        // After a surprise the rest of the plan no longer holds. The next run makes a new one.
        if round == Round::Stop || !as_planned || !env.journal.purges(&store.agent)?.is_empty() {
            return Ok(Destroyed { bytes: limits.used_bytes.saturating_sub(used_bytes), ..destroyed });
        }
        if let Round::Destroy(number) = round {
            let taken: Vec<_> = victims.drain(..number).collect();
            let results = env.carry_out(store, &mut plan::destroy(&taken, users, Mode::Enforce).steps, report)?;
            as_planned = results == vec![Applied::Done; number];
            for (victim, _) in taken.iter().zip(results).filter(|(_, applied)| *applied == Applied::Done) {
                destroyed.add(victim);
                file_bytes -= victim.item.file_bytes;
            }
        } else {
            as_planned = compress(&Direct::open(env, store)?, &mut victims[0], report)?;
            file_bytes += victims[0].item.file_bytes;
        }
    }
}

/// Turns the victim into its archive. False if it has changed since the plan was made.
fn compress(direct: &Direct, victim: &mut Victim, report: &mut Report) -> Result<bool> {
    let Text::Earlier { session_id } = victim.item.text.clone() else { return Ok(false) };
    let Some(name) = direct.compress(victim, &session_id)? else { return Ok(false) };
    let path = direct.paths().artifacts.join(&name);
    victim.item.file_bytes = path.metadata().at(&path)?.len();
    // The row holds the same bytes.
    victim.item.bytes = 2 * victim.item.file_bytes;
    victim.item.text = Text::Archive { name, session_id };
    report.count(Count::Compressed, 1);
    report.changed = true;
    Ok(true)
}

/// Also after an earlier run that was cut short, and even if the limits have been lifted since.
pub fn rewrite_if_due(env: Env, store: &StorePaths, report: &mut Report) -> Result<()> {
    if !env.journal.is_rewrite_due(&store.agent)? {
        return Ok(());
    }
    if env.read(store)?.is_none() {
        return env.remember(|journal| journal.note_rewritten(&store.agent));
    }
    let still_there = format!("agent {}: destroyed text is still in its file", store.agent);
    let length = || store.database.metadata().map_or(0, |file| file.len());
    let beside_gateway = permit_beside_gateway(env, store)?;
    if beside_gateway.is_none()
        && let Err(why) = env.permit(store, Need::StoppedGateway)
    {
        env.cannot(report, format!("{still_there}: {why}"));
    } else if env.dry_run.is_none() {
        let before = length();
        let rewritten = match beside_gateway {
            Some(permit) => rewrite_beside_gateway(env, store, permit),
            None => Direct::open(env, store)?.rewrite(),
        };
        rewritten.context(|| still_there)?;
        report.changed = true;
        if length() < before {
            report.count(Count::BytesFreed, (before - length()) as usize);
        }
    }
    Ok(())
}

/// `None` if no gateway runs, or the store cannot be written anew beside it.
fn permit_beside_gateway<'a>(env: Env<'a>, store: &StorePaths) -> Result<Option<Permit<'a>>> {
    let is_ready = env.directory.gateway.running
        && env.journal.purges(&store.agent)?.is_empty()
        && measure(env, store)?.live_bytes <= LARGEST_BESIDE_GATEWAY;
    Ok(if is_ready { env.permit(store, Need::FreePages).ok() } else { None })
}

fn rewrite_beside_gateway(env: Env, store: &StorePaths, permit: Permit) -> Result<()> {
    let database = permit.open()?;
    let began = Instant::now();
    database.rewrite(&|| {
        if began.elapsed() > LONGEST_BESIDE_GATEWAY || env.control.is_stopping() {
            return Err(Error::try_later(
                "writing it anew would hold the gateway up; run this again, or stop the gateway",
            ));
        }
        Ok(())
    })?;
    env.journal.note_rewritten(&store.agent)
}
