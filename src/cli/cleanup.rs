//! `cleanup`: retention now, with the flags and JSON fields of the gateway's own command.

use serde_json::{Map, Value, json};

use super::{App, chosen_stores, locate, output, store_file};
use crate::base::Result;
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::jobs::retention::{Request, Swept, sweep};
use crate::jobs::{Pass, Report, facts, legacy_import, reclaim, usage};
use crate::journal::Outcome;
use crate::legacy;
use crate::policy::Worded;
use crate::policy::retention::{Action, Mode};

/// Apply retention now
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden cleanup --dry-run --all-agents")]
pub struct Args {
    /// Print the plan and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Apply it even if session.maintenance.mode is "warn"
    #[arg(long)]
    enforce: bool,
    /// Delete per-person DM sessions that nothing can reach now that dmScope is "main"
    #[arg(long)]
    fix_dm_scope: bool,
    /// Delete sessions whose transcripts have no messages
    #[arg(long)]
    fix_missing: bool,
    /// Leave this session alone
    #[arg(long = "active-key", value_name = "KEY")]
    active_keys: Vec<String>,
    /// Every agent, not only the default one
    #[arg(long)]
    all_agents: bool,
    /// Plan as of this time, such as 2026-12-31T04:00 or +2d
    #[arg(long, value_name = "TIME", requires = "dry_run")]
    at: Option<String>,
}

pub fn run(mut app: App, args: &Args) -> Result<Outcome> {
    app.travel_to(args.at.as_deref())?;
    if !args.dry_run {
        app.finish_transactions_on_signal()?;
    }
    app.runner.run("cleanup", args.dry_run, &[JobName::LegacyImport, JobName::Retention, JobName::Reclaim], |pass| {
        let mut request = Request {
            options: facts::retention_options(pass.env),
            fix_missing: args.fix_missing,
            enforce: args.enforce,
            only_probes: false,
        };
        request.options.fix_dm_scope = args.fix_dm_scope;
        request.options.is_command = true;
        for typed in &args.active_keys {
            request.options.active_keys.insert(locate(pass, typed)?.1);
        }
        let mode = if args.enforce { Mode::Enforce } else { pass.env.site.settings.maintenance.mode };
        let stores = chosen_stores(pass, args.all_agents)?;
        let (mut report, mut summaries) = (Report::default(), Vec::new());
        for store in &stores {
            match clean(pass, store, &request, mode, app.json, &mut report) {
                Ok(summary) => summaries.push(summary),
                Err(error) if stores.len() == 1 => return Err(error),
                Err(error) => report.error(&error),
            }
        }
        reclaim::erase_journal(pass, &mut report);
        report.any_success = !summaries.is_empty();
        if app.json && args.all_agents {
            output::json(&json!({"allAgents": true, "mode": mode, "dryRun": args.dry_run, "stores": summaries}))?;
        } else if app.json {
            output::json(&summaries.first())?;
        } else {
            print(&report, &summaries, args.dry_run);
        }
        output::remarks("cleanup", &report);
        Ok(report.outcome())
    })
}

fn clean(
    pass: Pass,
    store: &StorePaths,
    request: &Request,
    mode: Mode,
    list_actions: bool,
    report: &mut Report,
) -> Result<Value> {
    let (site, enforced) = (pass.env.site, mode == Mode::Enforce);
    // Beside a gateway that runs or keeps files, no import is due.
    if !pass.dry_run && !site.gateway.running && !site.gateway.file_backed && legacy::has_index(store) {
        legacy_import::import_unattended(pass, store, report)?;
    }
    let store = &site.layout.store(&store.agent);
    let mut swept = sweep(pass, store, request, report)?;
    let budget = reclaim::enforce_limits(pass, store, request, report)?;
    // A real run under `warn` reports what it did, which is nothing. A dry run shows the enforced outcome.
    if !enforced && !pass.dry_run {
        swept.actions.fill(Action::Keep);
    }
    let (_, unreferenced) = usage::loose_files(pass.env, store, &swept.sessions)?;
    let count = |actions: &[Action]| swept.actions.iter().filter(|action| actions.contains(action)).count();
    let [active, archived, deleted] = swept.totals();
    let destroyed = budget.as_ref().filter(|_| enforced || pass.dry_run).map_or(0, |budget| budget.removed_entries);
    let after = (active + archived).saturating_sub(destroyed);
    let mut summary = json!({
        "agentId": store.agent,
        "storePath": store_file(site, store).to_string_lossy(),
        "mode": mode,
        "dryRun": pass.dry_run,
        "beforeCount": swept.sessions.len(),
        "afterCount": after,
        "missing": count(&[Action::PruneMissing]),
        "dmScopeRetired": count(&[Action::RetireDmScope]),
        "modelRunPruned": count(&[Action::PruneModelRun]),
        "archived": count(&[Action::ArchiveDashboard, Action::ArchiveAge]),
        "capArchived": count(&[Action::ArchiveCap]),
        "pruned": count(&[Action::PruneStale]),
        "capped": count(&[Action::CapOverflow, Action::ArchiveCap]),
        "unreferencedArtifacts": {
            "scannedFiles": unreferenced.scanned,
            "removedFiles": 0,
            "freedBytes": 0,
            "olderThanMs": site.settings.maintenance.prune_after,
            "keptFiles": unreferenced.files.len(),
        },
        "wouldMutate": count(&[Action::Keep]) < swept.sessions.len() || budget.as_ref().is_some_and(|budget| budget.freed_bytes > 0),
        "diskBudget": budget,
        "totals": {"active": active, "archived": archived, "deleted": deleted},
    });
    if !pass.dry_run {
        summary["applied"] = true.into();
        summary["appliedCount"] = after.into();
    }
    if list_actions {
        summary["actions"] = actions(swept).into();
    }
    Ok(summary)
}

fn actions(swept: Swept) -> Map<String, Value> {
    swept.sessions.into_iter().zip(swept.actions).map(|(session, action)| (session.key, action.word().into())).collect()
}

fn print(report: &Report, summaries: &[Value], dry_run: bool) {
    if !report.planned.is_empty() {
        output::table(
            ["WOULD", "SESSION", "BECAUSE"],
            report.planned.iter().map(|change| [&change.action, &change.key, &change.reason].map(String::clone)),
        );
        output::line("");
        output::plan_totals(&report.planned);
    }
    let row = |summary: &Value| {
        let totals = &summary["totals"];
        let agent = summary["agentId"].as_str().unwrap_or_default().to_owned();
        [
            agent,
            summary["beforeCount"].to_string(),
            totals["active"].to_string(),
            totals["archived"].to_string(),
            totals["deleted"].to_string(),
        ]
    };
    output::table(["AGENT", "BEFORE", "ACTIVE", "ARCHIVED", "DELETED"], summaries.iter().map(row));
    if dry_run {
        output::line("Dry run: nothing was changed.");
    } else if report.changed {
        output::line(
            "`sessionwarden history` has each change and its reason. `sessionwarden --run-once --job reclaim` shrinks the files now.",
        );
    }
}
