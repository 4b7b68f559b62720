//! What in a status needs the operator, each with the command or setting that fixes it.

use serde::Serialize;

use super::survey::{FullCap, Status};
use crate::base::text::count;
use crate::gateway::{Site, adoption_needs_doctor};
use crate::journal::Outcome;
use crate::policy::Millis;
use crate::policy::retention::{Mode, Protection};
use crate::policy::time::MINUTE;
use crate::policy::units::show_duration;
use crate::store::Schema;

/// A message that has waited longer than this is stuck, not in passing.
const STUCK: Millis = 5 * MINUTE;

#[derive(Serialize)]
pub struct Advice {
    pub problem: String,
    pub fix: String,
}

pub fn advise(status: &Status, site: &Site, now: Millis) -> Vec<Advice> {
    let mut advice = Vec::new();
    let mut add = |problem: String, fix: &str| advice.push(Advice { problem, fix: fix.to_owned() });
    let (limits, worker_config) = (&site.settings.maintenance, site.paths.worker_config());
    let run = "run `sessionwarden --run-once`, or start the daemon";

    if !site.paths.state.exists() {
        add(
            format!("{} does not exist", status.state_dir),
            "name the gateway's directory with --state-dir, or try `sessionwarden demo`",
        );
    }
    for store in &status.stores {
        if let Some(error) = &store.error {
            add(error.clone(), "mend the store, then run `sessionwarden status` again");
        } else if store.import_pending {
            add(
                format!(
                    "agent {} has a sessions.json, with which a 2026.8 or later gateway will not start",
                    store.agent_id
                ),
                "run `sessionwarden import`",
            );
        } else if store.format == Schema::Starter.describe() && adoption_needs_doctor(&site.paths) {
            add(
                format!("agent {} has a starter store, with which this gateway will not start", store.agent_id),
                "run `openclaw doctor --fix`",
            );
        }
    }
    for step in site.steps_left().unwrap_or_default() {
        add(step.problem, &step.fix);
    }
    for (job, last) in status.jobs.iter().filter_map(|job| Some((job.name, job.last_run.as_ref()?))) {
        let trouble = match last.outcome {
            Outcome::Failed => "failed",
            // Beside a running gateway this is a login, a pairing or a turn that does not go through.
            Outcome::Waiting if site.gateway.running => "had to wait",
            _ => continue,
        };
        add(
            format!("{job} {trouble}: {}", last.summary),
            &format!("mend the cause, then run `sessionwarden --run-once --job {job}`"),
        );
    }
    if status.spool.set_aside > 0 {
        add(
            format!("{} set aside in the spool", count(status.spool.set_aside, "file")),
            "`sessionwarden spool list` gives the reasons",
        );
    }
    if let Some(oldest) = status.spool.oldest_at.filter(|oldest| now - oldest > STUCK) {
        let fix = if status.daemon_running { "`sessionwarden --run-once --job spool-ingest` says why" } else { run };
        add(format!("a spooled message has waited {}", show_duration(now - oldest)), fix);
    }
    let due: usize = status.kinds.values().map(|totals| totals.due).sum();
    if due > 0 && limits.mode == Mode::Warn {
        let fix = "set session.maintenance.mode to \"enforce\", or run `sessionwarden cleanup --enforce`";
        add(format!("{} due, but session.maintenance.mode is \"warn\"", count(due, "session")), fix);
    } else if due > 0 && !status.daemon_running {
        add(
            format!("{} due for retention", count(due, "session")),
            &format!("preview with `sessionwarden --run-once --dry-run`; then {run}"),
        );
    }
    if let Some(&held) = status.overdue_but_protected.get(&Protection::LeftToGateway)
        && !site.settings.live.archives
    {
        add(
            format!("{} due to be archived, which waits while the gateway runs", count(held, "session")),
            &format!("remove retention.live from {}, and install the plugin", worker_config.display()),
        );
    }
    if let Some(fix) = status.plugin.fix
        && site.settings.live.need_plugin()
    {
        add(format!("the plugin is {}, so resets and archiving are left to the gateway", status.plugin.state), fix);
    }
    if site.settings.reset.is_empty() && !site.settings.rules.resets_daily_by_default() {
        add(
            format!("no reset is configured, so under OpenClaw {} conversations go on for ever", site.settings.rules),
            r#"run `openclaw config set session.reset '{"mode":"daily","atHour":4}'`; mode "none" says that you want none"#,
        );
    }
    advice.extend(status.stores.iter().filter_map(|store| Some(full_cap(&store.agent_id, store.full_cap?, site))));
    advice.extend(super::space::advise(status, site));
    advice
}

fn full_cap(agent: &str, cap: FullCap, site: &Site) -> Advice {
    let problem = format!(
        "agent {agent} has {}, which alone fill session.maintenance.maxEntries ({}). So the cap takes every other \
         session: the worker after a day without use, and the gateway or `cleanup` at once",
        count(cap.protected, "protected session"),
        site.settings.maintenance.max_entries,
    );
    let mut fix = format!("run `openclaw config set session.maintenance.maxEntries {}`", cap.protected * 2);
    if let Some(kind) = cap.commonest_kind {
        let rule = format!("{{kind: \"{kind}\", olderThan: \"30d\", action: \"archive\"}}");
        fix += &format!("; or archive the old ones, which their next message revives: {}", how_to_add(&rule, site));
    }
    Advice { problem, fix }
}

pub fn how_to_add(rule: &str, site: &Site) -> String {
    let file = site.paths.worker_config();
    if site.has_worker_config {
        format!("add {rule} to retention.rules in {}", file.display())
    } else {
        format!("put {{retention: {{rules: [{rule}]}}}} in {}", file.display())
    }
}
