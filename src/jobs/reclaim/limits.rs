//! Applies `resetArchiveRetention` and `maxDiskBytes`. What may go is decided in `policy::budget`.

use serde::Serialize;

use super::{Holdings, cannot, direct_obstacle};
use crate::apply::{Direct, Env, Namers, Outcome};
use crate::base::text::count;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::jobs::retention::Request;
use crate::jobs::{Pass, Report};
use crate::policy::budget::{self, Plan, Round, Standing, Text, Victim};
use crate::policy::retention::Mode;
use crate::policy::units::show_size;

/// In the gateway's words, for `cleanup --json`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskBudget {
    pub total_bytes_before: u64,
    pub total_bytes_after: u64,
    pub removed_files: usize,
    pub removed_entries: usize,
    pub freed_bytes: u64,
    pub max_bytes: u64,
    pub high_water_bytes: u64,
    pub over_budget: bool,
}

/// What went, or would go.
#[derive(Default)]
struct Tally {
    destroyed: usize,
    archives: usize,
    sessions: usize,
    bytes: u64,
}

impl Tally {
    fn add(&mut self, victim: &Victim) {
        self.destroyed += 1;
        self.archives += usize::from(matches!(victim.item.text, Text::Archive { .. }));
        self.sessions += usize::from(matches!(victim.item.text, Text::Session { .. }));
        self.bytes += victim.item.bytes;
    }
}

pub fn enforce_limits(
    pass: Pass,
    store: &StorePaths,
    request: &Request,
    report: &mut Report,
) -> Result<Option<DiskBudget>> {
    let limits = &pass.env.site.settings.maintenance;
    let has_limits = limits.archive_retention.is_some() || limits.disk_budget.is_some();
    if has_limits && store.is_shared {
        // One agent's sessions do not show all that is protected there.
        report
            .note("all agents share this database, so maxDiskBytes and resetArchiveRetention are left to the gateway");
        return Ok(None);
    }
    let budget = if has_limits { plan_and_destroy(pass, store, request, report) } else { Ok(None) };
    // Also after an earlier run that was cut short, and even if the limits have been lifted since.
    if pass.env.journal.is_erasure_due(&store.agent)? {
        let erased = erase(pass, store, report);
        if let Err(error) = erased.context(|| format!("agent {}: destroyed text is still in its file", store.agent)) {
            report.error(&error);
        }
    }
    budget
}

fn plan_and_destroy(
    pass: Pass,
    store: &StorePaths,
    request: &Request,
    report: &mut Report,
) -> Result<Option<DiskBudget>> {
    let (env, agent, settings) = (pass.env, &store.agent, &pass.env.site.settings);
    let listing = env.catalog(store).sessions()?;
    let holdings = Holdings::read(env, store, &listing)?;
    let plan = budget::plan(&holdings.inventory(store, &listing), settings, &request.options, env.now());
    report.due(plan.next_due);

    let mut tally = Tally::default();
    let enforced = request.enforce || settings.maintenance.mode == Mode::Enforce;
    let has_work = enforced && !plan.victims.is_empty();
    let obstacle = if has_work { obstacle(env, store)? } else { None };
    if pass.dry_run || !enforced {
        for victim in &plan.victims {
            report.plan(agent, victim.key(), "destroy", &victim.reason());
            tally.add(victim);
        }
    } else if has_work && obstacle.is_none() {
        tally = destroy(pass, store, &plan, &Namers::of(&listing.sessions), report)?;
    }
    if enforced && tally.destroyed > 0 {
        report.count("destroyed", tally.destroyed);
    }
    if let Some(why) = obstacle {
        let transcripts = count(plan.victims.len(), "transcript");
        cannot(pass, report, format!("agent {agent}: {transcripts} past the limits cannot be destroyed now: {why}"));
    }

    let Some(budget) = settings.maintenance.disk_budget else { return Ok(None) };
    if matches!(plan.standing, Standing::OutOfReach { .. }) {
        let (size, max) = (show_size(plan.used_bytes), show_size(budget.max_bytes));
        report.note(format!(
            "agent {agent}: {size} is over maxDiskBytes ({max}), which cannot be met, so nothing is destroyed for it; \
             `sessionwarden status` says what fills the store"
        ));
    }
    Ok(Some(DiskBudget {
        total_bytes_before: plan.used_bytes,
        total_bytes_after: plan.used_bytes.saturating_sub(tally.bytes),
        removed_files: tally.archives,
        removed_entries: tally.sessions,
        freed_bytes: tally.bytes,
        max_bytes: budget.max_bytes,
        high_water_bytes: budget.high_water_bytes,
        over_budget: plan.used_bytes > budget.max_bytes,
    }))
}

/// Rows that are on their way out make the store measure larger than it is.
fn obstacle(env: Env, store: &StorePaths) -> Result<Option<String>> {
    let is_purging = !env.journal.purges(&store.agent)?.is_empty();
    let purging = is_purging.then(|| "a large transcript is still being removed; run this again".to_owned());
    Ok(direct_obstacle(env, store)?.or(purging))
}

/// Works through the plan in rounds, and measures the store after each.
fn destroy(pass: Pass, store: &StorePaths, plan: &Plan, namers: &Namers, report: &mut Report) -> Result<Tally> {
    let (env, mut victims) = (pass.env, plan.victims.clone());
    let direct = Direct::open(env, store)?;
    let (mut tally, mut file_bytes, mut as_planned) = (Tally::default(), plan.file_bytes, true);
    loop {
        let space = env.read(store)?.map(|reader| reader.space()).transpose()?.unwrap_or_default();
        let used_bytes = space.bytes_once_shrunk() + file_bytes;
        let round = budget::next_round(&victims, used_bytes);
        // After a surprise the rest of the plan no longer holds. The next run makes a new one.
        if round == Round::Stop || !as_planned || !env.journal.purges(&store.agent)?.is_empty() {
            return Ok(Tally { bytes: plan.used_bytes.saturating_sub(used_bytes), ..tally });
        }
        if let Round::Destroy(number) = round {
            let taken: Vec<_> = victims.drain(..number).collect();
            let outcomes = pass.in_batches(&taken, report, Victim::key, |rest| direct.destroy(rest, namers))?;
            as_planned = outcomes == vec![Outcome::Done; number];
            for (victim, _) in taken.iter().zip(outcomes).filter(|(_, outcome)| *outcome == Outcome::Done) {
                tally.add(victim);
                file_bytes -= victim.item.file_bytes;
            }
        } else {
            as_planned = compress(&direct, &mut victims[0], report)?;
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
    report.count("compressed", 1);
    report.changed = true;
    Ok(true)
}

fn erase(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    let (env, length) = (pass.env, || store.database.metadata().map_or(0, |file| file.len()));
    if let Some(why) = direct_obstacle(env, store)? {
        cannot(pass, report, format!("agent {}: destroyed text is still in its file: {why}", store.agent));
    } else if !pass.dry_run {
        let before = length();
        Direct::open(env, store)?.erase()?;
        report.changed = true;
        if length() < before {
            report.count("bytes-freed", (before - length()) as usize);
        }
    }
    Ok(())
}
