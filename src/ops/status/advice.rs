//! What in a status needs the operator, each with the command or setting that fixes it.

use super::figures::{Advice, Status};
use crate::apply::import::starter_is_refused;
use crate::base::text::count;
use crate::gateway::{StateDir, adoption_needs_doctor};
use crate::journal::Outcome;
use crate::model::units::show_duration;
use crate::model::{AgentId, Span};
use crate::policy::holds::Conflicts;
use crate::policy::retention::{Mode, Protection};

/// A message that has waited longer than this is stuck, not in passing.
const STUCK: Span = Span::minutes(5);
pub(super) const RUN: &str = "run `sessionwarden --run-once`, or start the daemon";

pub fn on_setup(status: &Status, directory: &StateDir) -> Vec<Advice> {
    let (settings, mut advice) = (&directory.settings, Vec::new());
    if !directory.paths.state.exists() {
        advice.push(Advice::new(
            format!("{} does not exist", status.state_dir),
            "name the gateway's directory with --state-dir, or try `sessionwarden demo`",
        ));
    }
    advice
        .extend(directory.steps_left().unwrap_or_default().into_iter().map(|step| Advice::new(step.problem, step.fix)));
    if let Some(fix) = status.plugin.fix
        && settings.live.need_plugin()
    {
        advice.push(Advice::new(status.plugin.problem(), fix));
    }
    advice
}

pub fn on_starters(directory: &StateDir, agents: &[AgentId]) -> Vec<Advice> {
    let fix = if agents.is_empty() {
        return Vec::new();
    } else if starter_is_refused(directory, None) {
        "stop the gateway, and run `sessionwarden import`"
    } else if adoption_needs_doctor(&directory.paths) {
        "run `openclaw doctor --fix`"
    } else {
        return Vec::new();
    };
    let problem =
        |agent| format!("agent {agent} has a starter store, with which this gateway will not start or answer");
    agents.iter().map(|agent| Advice::new(problem(agent), fix)).collect()
}

pub fn on_holds(status: &Status, directory: &StateDir, conflicts: &Conflicts, pins_due: usize) -> Vec<Advice> {
    let findings = conflicts.findings(&directory.settings).into_iter();
    let mut advice: Vec<_> = findings.map(|finding| Advice::new(finding.problem, finding.fix)).collect();
    if pins_due > 0 && !status.daemon_running {
        let sessions = count(pins_due, "session");
        advice.push(Advice::new(format!("{sessions} kept by a rule, but not yet pinned against the gateway"), RUN));
    }
    advice
}

pub fn on_health(status: &Status) -> Vec<Advice> {
    let advice = |summary| Advice::new(format!("sessions have gone bad: {summary}"), "run `sessionwarden health`");
    Vec::from_iter(status.totals.health.summary().map(advice))
}

pub fn on_jobs(status: &Status) -> Vec<Advice> {
    let mut advice = Vec::new();
    for job in &status.jobs {
        let Some(last) = &job.last_run else { continue };
        let trouble = match last.outcome {
            Outcome::Failed => "failed",
            // Beside a running gateway this is a login, a pairing or a turn that does not go through.
            Outcome::Waiting if status.gateway.running => "had to wait",
            _ => continue,
        };
        advice.push(Advice::new(
            format!("{} {trouble}: {}", job.name, last.summary),
            format!("mend the cause, then run `sessionwarden --run-once --job {}`", job.name),
        ));
    }
    advice
}

/// Nothing is wrong here, so it comes after the faults.
pub fn on_resets(directory: &StateDir) -> Vec<Advice> {
    let (mut advice, settings) = (Vec::new(), &directory.settings);
    if settings.reset.is_empty() && !settings.traits.resets_daily {
        advice.push(Advice::new(
            format!("no reset is configured, so under OpenClaw {} conversations go on for ever", settings.rules),
            r#"run `openclaw config set session.reset '{"mode":"daily","atHour":4}'`; mode "none" says that you want none"#,
        ));
    }
    advice
}

pub fn on_spool(status: &Status) -> Vec<Advice> {
    let mut advice = Vec::new();
    if status.spool.failed_turns > 0 {
        advice.push(Advice::new(
            format!("{} got no reply, as the turn failed", count(status.spool.failed_turns, "spooled message")),
            "`sessionwarden spool list` gives the cause; once it is mended, `sessionwarden spool retry --all`",
        ));
    }
    if status.spool.set_aside > status.spool.failed_turns {
        advice.push(Advice::new(
            format!("{} set aside in the spool", count(status.spool.set_aside, "file")),
            "`sessionwarden spool list` gives the reasons",
        ));
    }
    let waited = status.spool.oldest_at.map_or(Span::ZERO, |oldest| status.now - oldest);
    if waited > STUCK {
        let fix = if status.daemon_running { "`sessionwarden --run-once --job spool-ingest` says why" } else { RUN };
        advice.push(Advice::new(format!("a spooled message has waited {}", show_duration(waited)), fix));
    }
    advice
}

pub fn on_due_work(status: &Status, directory: &StateDir) -> Vec<Advice> {
    let mut advice = Vec::new();
    let due: usize = status.totals.kinds.values().map(|of_kind| of_kind.due).sum();
    if due > 0 && directory.settings.maintenance.mode == Mode::Warn {
        advice.push(Advice::new(
            format!("{} due, but session.maintenance.mode is \"warn\"", count(due, "session")),
            "set session.maintenance.mode to \"enforce\", or run `sessionwarden cleanup --enforce`",
        ));
    } else if due > 0 && !status.daemon_running {
        advice.push(Advice::new(
            format!("{} due for retention", count(due, "session")),
            format!("preview with `sessionwarden --run-once --dry-run`; then {RUN}"),
        ));
    }
    if let Some(&held) = status.totals.overdue_but_protected.get(&Protection::LeftToGateway)
        && !directory.settings.live.archives
    {
        advice.push(Advice::new(
            format!("{} due to be archived, which waits while the gateway runs", count(held, "session")),
            format!("remove retention.live from {}, and install the plugin", directory.paths.worker_config().display()),
        ));
    }
    advice
}
