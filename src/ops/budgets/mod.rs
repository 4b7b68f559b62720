//! Budgets: counts what has been spent, keeps the file of pauses, and lifts a pause.

mod count;
mod file;
mod lift;
mod watch;

pub use lift::{Lifted, LiftedPause, lift};
pub(crate) use watch::Watch;
pub(crate) use {count::Counted, file::exists as has_pause_file, file::remove as remove_pauses};

use super::{Runner, alerts};
use crate::apply::installer::PluginSettings;
use crate::apply::{Count, Env, Report};
use crate::base::Result;
use crate::base::text::count;
use crate::gateway::StateDir;
use crate::gateway::plugin::Pausing;
use crate::jobs::Pass;
use crate::policy::budgets::{ACCESS_SETTING, Account, Budget, NoPause, Pauses, Reached, Tally};

const NAME: &str = "budgets";

/// All that a command needs in order to say where the budgets stand.
pub(crate) struct Standing<'a> {
    pub counted: Counted<'a>,
    /// As the plugin finds them.
    pub pauses: Pauses,
    pub obstacles: Vec<NoPause>,
}

impl<'a> Standing<'a> {
    /// With no budget it reads no store.
    pub fn read(runner: &Runner, pass: Pass<'a>) -> Result<Self> {
        let counted = Counted::read(runner, pass)?;
        let obstacles = if counted.tallies.is_empty() { Vec::new() } else { obstacles(pass.env) };
        Ok(Self { counted, pauses: file::read(&pass.env.directory.paths)?, obstacles })
    }
}

/// `None` if `openclaw.json` does not say.
pub(crate) fn has_conversation_access(directory: &StateDir) -> Result<Option<bool>> {
    directory.config.root().get(&ACCESS_SETTING.join("."))?.flag()
}

/// A running gateway is asked. Otherwise its config tells.
fn obstacles(env: Env) -> Vec<NoPause> {
    let directory = env.directory;
    let no_access = (!matches!(has_conversation_access(directory), Ok(Some(true)))).then_some(NoPause::NoAccess);
    let will_load = || PluginSettings::read(directory).is_ok_and(|plugin| plugin.will_load_current(directory));
    match Pausing::of(env.link, directory) {
        Pausing::Active => Vec::new(),
        Pausing::Unsupported => vec![NoPause::Unsupported],
        Pausing::NotAllowed => vec![no_access.unwrap_or(NoPause::NotReloaded)],
        Pausing::Unknown if will_load() => Vec::from_iter(no_access),
        Pausing::NoPlugin | Pausing::Unknown => [NoPause::NoPlugin].into_iter().chain(no_access).collect(),
    }
}

/// Why the pauses that are due would not be heeded. The gateway is asked only if a budget pauses.
fn first_obstacle(env: Env) -> Option<NoPause> {
    env.directory.settings.budgets.iter().any(Budget::pauses).then(|| obstacles(env).first().copied()).flatten()
}

/// The pauses that the tallies call for, after `earlier`.
fn next_pauses(env: Env, tallies: &[Tally], earlier: &Pauses) -> Pauses {
    let mut pauses = earlier.next(tallies, &alerts::owners(env.directory), &env.directory.settings.zone);
    for tally in tallies {
        if let Some(correct) = pauses.corrector(tally) {
            count::each_session(env, correct);
        }
    }
    pauses
}

/// Brings the file up to date, unless this is a dry run.
fn enforce(env: Env, tallies: &[Tally], dry_run: bool) -> Result<(Pauses, Report)> {
    let mut report = Report::default();
    let pauses = file::update(env, dry_run, |earlier| {
        let pauses = next_pauses(env, tallies, &earlier);
        tallies.iter().for_each(|tally| report_pause(env, tally, (&earlier, &pauses), dry_run, &mut report));
        let outdated = earlier.count_outdated(tallies, env.now());
        if outdated > 0 {
            report.count(Count::Lifted, outdated);
            report.note(format!("a budget was changed or removed, which lifts {}", count(outdated, "pause")));
        }
        Ok(pauses)
    })?;
    Ok((pauses, report))
}

fn report_pause(env: Env, tally: &Tally, (earlier, pauses): (&Pauses, &Pauses), dry_run: bool, report: &mut Report) {
    let (Budget { name, limit, per, together, .. }, zone) = (tally.budget, &env.directory.settings.zone);
    let until = format!("{} {}", zone.show(tally.period.end), zone.name);
    let is_new = |account: &&Account| pauses.refuses(tally, account) && !earlier.refuses(tally, account);
    for account in tally.accounts.keys().filter(is_new) {
        report.count(Count::Paused, 1);
        let (who, used) = (if *together { "its sessions have" } else { "it has" }, tally.used_by(account));
        let reason = format!("{name}: {who} used {} {}; until {until}", limit.show_used(&used), per.current());
        if dry_run {
            report.plan(&account.agent_id, &account.key, "pause", &reason);
        }
    }
    if *together && pauses.has_pause(tally) && !earlier.has_pause(tally) {
        report.note(format!("{name} is used up, which pauses all its sessions until {until}, new ones too"));
    }
}

fn reached(tallies: &[Tally], pauses: &Pauses, obstacle: Option<NoPause>) -> Vec<Reached> {
    tallies.iter().flat_map(|tally| tally.reached(pauses, obstacle)).collect()
}

/// There is a budget, or a pause that one has left.
fn has_work(directory: &StateDir) -> bool {
    !directory.settings.budgets.is_empty() || file::exists(&directory.paths)
}

/// For `--run-once`: what it did, and what the owner is to be told. `None` if there is no work.
pub(crate) fn enforce_once(runner: &Runner, dry_run: bool) -> Result<Option<(Report, Vec<Reached>)>> {
    let directory = if dry_run { runner.directory()? } else { runner.own_directory()? };
    if !has_work(&directory) {
        return Ok(None);
    }
    let enforced = runner.read(NAME, |pass| {
        let Counted { tallies, unread } = Counted::read(runner, pass)?;
        let (pauses, mut report) = enforce(pass.env, &tallies, dry_run)?;
        unread.iter().for_each(|agent| report.note(Counted::describe_unread(agent)));
        let obstacle = first_obstacle(pass.env);
        if let Some(obstacle) = obstacle.filter(|_| tallies.iter().any(|tally| pauses.has_pause(tally))) {
            report.note(format!("no turn is refused, as {}; {}", obstacle.why(), obstacle.fix()));
        }
        Ok((report, reached(&tallies, &pauses, obstacle)))
    });
    // The jobs still run.
    Ok(Some(enforced.unwrap_or_else(|error| {
        let mut report = Report { any_success: true, ..Report::default() };
        report.error(&error);
        (report, Vec::new())
    })))
}
