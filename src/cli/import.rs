//! `import`: the legacy import now, with every repair listed.

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};

use super::flags::Limit;
use super::{App, output};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::jobs::legacy_import::ImportCheck;
use crate::journal::Outcome;
use crate::ops::import::{self, Import, Progress, Request, StoreImport, Verification};

/// Import sessions.json and its transcripts into the SQLite store
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionwarden import --dry-run    list every repair and refusal
  sessionwarden import --upgrade    leave OpenClaw 2026.7 or older")]
pub struct Args {
    /// Read everything, list every repair and refusal, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// List this many repairs in a dry run, or all
    #[arg(long, value_name = "N|all", default_value = "100", requires = "dry_run", value_parser = Limit::parse)]
    limit: Limit,
    /// Convert the directory of a stopped file-backed gateway, which will then find no sessions
    #[arg(long)]
    upgrade: bool,
    /// Where sessions.json is missing or cannot be read, rebuild sessions from the transcripts
    #[arg(long)]
    recover: bool,
    /// The gateway's program, for a release that needs its own importer [default: openclaw on PATH]
    #[arg(long, value_name = "PATH")]
    openclaw: Option<PathBuf>,
    /// Check the store against the originals that earlier imports kept
    #[arg(long, conflicts_with_all = ["dry_run", "upgrade", "recover", "openclaw"])]
    verify: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    if args.verify {
        return verify(app);
    }
    app.finish_transactions_on_signal()?;
    // It draws only on a terminal.
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left").map_err(Error::failed)?;
    let bar = ProgressBar::no_length().with_style(style);
    let progress = &|progress: Progress| {
        bar.set_length(progress.total);
        bar.set_position(progress.done);
        if bar.message() != progress.agent.as_str() {
            bar.set_message(progress.agent.to_string());
        }
    };
    let result = import::import(
        &app.runner,
        &Request {
            dry_run: args.dry_run,
            upgrade: args.upgrade,
            recover: args.recover,
            openclaw: args.openclaw.as_deref(),
            progress,
        },
    );
    bar.finish_and_clear();
    let result = result?;
    if app.json {
        output::json(&result)?;
    } else {
        print(&result, if args.dry_run { args.limit } else { Limit::ALL });
    }
    output::remarks("import", &result.report);
    Ok(result.outcome)
}

fn print(result: &Import, limit: Limit) {
    if result.stores.is_empty() && result.handed_over.is_empty() {
        if result.outcome == Outcome::Done || result.needs_doctor {
            output::line("Nothing to import: no sessions.json is waiting.");
        }
        return;
    }
    if result.dry_run {
        output::dry_run();
    }
    let verb = if result.dry_run { "would go" } else { "went" };
    for agent in &result.handed_over {
        output::line(format!("The starter store of agent {agent} {verb} through the gateway's own importer."));
    }
    if result.stores.is_empty() {
        return;
    }
    let summaries = || result.stores.iter().map(|store| &store.summary);
    let row = |StoreImport { summary, skipped, .. }: &StoreImport| {
        [
            summary.agent_id.to_string(),
            summary.counts.sessions.to_string(),
            summary.counts.recovered.to_string(),
            summary.counts.history.to_string(),
            summary.counts.unchanged.to_string(),
            skipped.to_string(),
            summary.counts.events.to_string(),
            summary.repairs.len().to_string(),
        ]
    };
    let titles = ["AGENT", "SESSIONS", "RECOVERED", "EARLIER", "UNCHANGED", "SKIPPED", "EVENTS", "REPAIRS"];
    output::table(titles, result.stores.iter().map(row));
    if let Some(release) = summaries().find_map(|summary| summary.importer.as_ref()) {
        output::line(format!("A repaired copy {verb} through the importer of OpenClaw {release}."));
    }
    for originals in summaries().filter_map(|summary| summary.originals.as_ref()) {
        output::line(format!("The originals are in {}", originals.display()));
    }
    let repairs: Vec<_> = summaries().flat_map(|summary| summary.repairs.iter()).collect();
    if !repairs.is_empty() {
        output::line("");
    }
    repairs[..limit.of(repairs.len())].iter().for_each(output::line);
    output::cut_short(limit, repairs.len(), "repair");
}

fn verify(app: &App) -> Result<Outcome> {
    let result = import::verify(&app.runner)?;
    if app.json {
        output::json(&result)?;
    } else if !result.imports.is_empty() {
        print_verification(&result);
    }
    result.pending.iter().for_each(|index| output::warn(format!("import: {index} has not been imported")));
    if result.imports.is_empty() {
        output::warn(
            "import: there are no originals to check against; no import has finished here, or they were removed",
        );
    } else if result.mismatches() > 0 {
        let sessions = count(result.mismatches(), "session");
        output::warn(format!(
            "import: {sessions} did not match; copy the originals back beside the `imported` folder and import again"
        ));
    }
    Ok(result.outcome)
}

fn print_verification(result: &Verification) {
    for found in result.imports.iter().flat_map(|check| &check.mismatches) {
        output::line(format!("{}:{}: {}: {}", found.file.display(), found.line, found.key, found.message));
    }
    let row = |check: &ImportCheck| {
        [
            check.agent_id.to_string(),
            check.verified.to_string(),
            check.deleted_since.to_string(),
            check.mismatches.len().to_string(),
            check.originals.display().to_string(),
        ]
    };
    output::table(["AGENT", "VERIFIED", "DELETED SINCE", "MISMATCHES", "ORIGINALS"], result.imports.iter().map(row));
}
