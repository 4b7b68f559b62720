//! `cleanup`: retention now, with the flags and JSON fields of the gateway's own command.

use super::flags::Limit;
use super::{App, many, output, plan};
use crate::base::Result;
use crate::base::text::count;
use crate::jobs::Count;
use crate::journal::Outcome;
use crate::ops::cleanup::{Cleanup, Request, StoreCleanup, cleanup};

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
    /// List this many rows of the plan, or all
    #[arg(long, value_name = "N|all", default_value = "20", value_parser = Limit::parse)]
    limit: Limit,
}

pub fn run(mut app: App, args: &Args) -> Result<Outcome> {
    app.travel_to(args.at.as_deref())?;
    if !args.dry_run {
        app.finish_transactions_on_signal()?;
    }
    let request = Request {
        dry_run: args.dry_run,
        enforce: args.enforce,
        fix_dm_scope: args.fix_dm_scope,
        fix_missing: args.fix_missing,
        active_keys: args.active_keys.clone(),
        all_agents: args.all_agents,
        list_actions: app.json,
    };
    let progress = many::Deletions::watch(&app);
    let cleanup = cleanup(&app.runner, &request)?;
    drop(progress);
    if !app.json {
        print(&cleanup, args.limit);
    } else if args.all_agents {
        output::json(&cleanup)?;
    } else {
        output::json(&cleanup.stores.first())?;
    }
    output::remarks("cleanup", &cleanup.report);
    Ok(cleanup.report.outcome())
}

fn print(cleanup: &Cleanup, limit: Limit) {
    let report = &cleanup.report;
    if cleanup.dry_run {
        output::dry_run();
    }
    let row = |store: &StoreCleanup| {
        [
            store.agent_id.to_string(),
            store.before_count.to_string(),
            store.totals.active.to_string(),
            store.totals.archived.to_string(),
            store.totals.deleted.to_string(),
        ]
    };
    output::table(["AGENT", "BEFORE", "ACTIVE", "ARCHIVED", "DELETED"], cleanup.stores.iter().map(row));
    if let Some(erased) = report.counts.get(&Count::ErasedConversations).filter(|_| !cleanup.dry_run) {
        output::line(format!("A text rule erased {} for good.", count(*erased, "conversation")));
    }
    plan::print(&report.planned.iter().collect::<Vec<_>>(), limit);
    if !cleanup.dry_run && report.changed {
        output::line(
            "`sessionwarden history` has each change and its reason. `sessionwarden --run-once --job reclaim` shrinks the files now.",
        );
    }
}
