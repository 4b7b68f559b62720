//! `import`: the legacy import now, with every repair listed.

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::{App, output};
use crate::base::text::count;
use crate::base::{Error, Result};
use crate::config::jobs::JobName;
use crate::config::layout::Imported;
use crate::gateway::{Locks, Site};
use crate::jobs::legacy_import::{self, Request, Summary, Verdict};
use crate::jobs::{Pass, Report};
use crate::journal::Outcome;
use crate::legacy::Flaw;

/// Import sessions.json and its transcripts into the SQLite store
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionwarden import --dry-run    list every repair and refusal
  sessionwarden import --upgrade    leave OpenClaw 2026.7 or older")]
pub struct Args {
    /// Read everything, list every repair and refusal, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Convert the directory of a stopped file-backed gateway, which will then find no sessions
    #[arg(long)]
    upgrade: bool,
    /// Where sessions.json is missing or cannot be read, rebuild sessions from the transcripts
    #[arg(long)]
    recover: bool,
    /// Check the store against the originals that earlier imports kept
    #[arg(long, conflicts_with_all = ["dry_run", "upgrade", "recover"])]
    verify: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    if args.verify {
        return app.runner.read("import", |pass| verify(pass, app.json));
    }
    if args.upgrade && app.runner.options.agent.is_some() {
        return Err(Error::usage("--upgrade converts the whole directory; leave out --agent"));
    }
    // Asked before the lock is taken, so that a refusal creates nothing.
    let (has_work, refusal) = app.runner.read("import", |pass| {
        let has_index = legacy_import::indexes_not_kept(pass)?.iter().any(|(_, index)| index.exists());
        let has_work = has_index || args.recover || (args.upgrade && pass.env.site.gateway.file_backed);
        Ok((has_work, refusal(pass.env.site, args).filter(|_| has_work)))
    })?;
    if let Some(refusal) = refusal.clone().filter(|_| !args.dry_run) {
        return Err(refusal);
    }
    app.finish_transactions_on_signal()?;
    app.runner.run("import", args.dry_run || !has_work, &[JobName::LegacyImport], |pass| {
        let summaries = import(pass, args)?;
        let mut report = Report::default();
        for summary in &summaries {
            let counts = summary.counts;
            report.any_success |= summary.errors.is_empty() || counts.sessions + counts.recovered + counts.history > 0;
            summary.errors.iter().for_each(|error| report.error(error));
            if !summary.errors.is_empty() && summary.index.exists() && !pass.dry_run {
                let index = summary.index.display();
                report.note(format!(
                    "{index} is still there, and OpenClaw 2026.8 or later will not start until it is imported"
                ));
            }
        }
        refusal.iter().for_each(|refusal| report.note(format!("a real run would be refused: {refusal}")));
        let site = pass.env.site;
        for (_, index) in legacy_import::indexes(pass)? {
            if site.layout.imported(&index) == Imported::Kept {
                let index = index.display();
                report
                    .note(format!("the gateway has imported {index}, and keeps it for a plugin's migration; it stays"));
            }
        }
        let has_upgraded =
            !pass.dry_run && report.outcome() == Outcome::Done && args.upgrade && site.gateway.file_backed;
        if has_upgraded {
            legacy_import::mark_upgraded(site)?;
        }
        let is_upgrade = args.upgrade || (!summaries.is_empty() && site.has_main_workspace());
        let needs_doctor =
            legacy_import::ask_for_doctor(Pass { dry_run: args.dry_run, ..pass }, is_upgrade, &mut report)?;
        if has_upgraded && !needs_doctor {
            report.note("now start OpenClaw 2026.9; the old gateway would find no sessions");
        }
        if app.json {
            let (outcome, notes) = (report.outcome(), &report.notes);
            let stores: Vec<_> = summaries.iter().map(Listed::new).collect();
            output::json(&Envelope {
                dry_run: args.dry_run,
                outcome,
                needs_doctor,
                stores,
                notes: notes.iter().collect(),
            })?;
        } else {
            print(&summaries, args.dry_run);
        }
        output::remarks("import", &report);
        Ok(report.outcome())
    })
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    dry_run: bool,
    outcome: Outcome,
    needs_doctor: bool,
    stores: Vec<Listed<'a>>,
    notes: Vec<&'a String>,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Listed<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    skipped: usize,
    missing_transcripts: usize,
}

impl<'a> Listed<'a> {
    fn new(summary: &'a Summary) -> Self {
        let (skipped, missing) = (summary.count_of(Flaw::EntrySkipped), summary.count_of(Flaw::TranscriptMissing));
        Self { summary, skipped, missing_transcripts: missing }
    }
}

/// `gateway.grace` is no reason: the operator has stopped the gateway for this, and it cannot restart beside an index.
fn refusal(site: &Site, args: &Args) -> Option<Error> {
    let gateway = &site.gateway;
    if gateway.running {
        Some(Error::try_later("the gateway is running; stop it, then import"))
    } else if gateway.command_runs {
        Some(Error::try_later(Locks::HELD_BY_A_COMMAND))
    } else if gateway.file_backed && !args.upgrade {
        let release = gateway.release.map_or_else(String::new, |release| format!(" {release}"));
        Some(Error::usage(format!(
            "OpenClaw{release} keeps its sessions in these files and would lose sight of them, so nothing was changed. \
             If you are moving to 2026.9, run `sessionwarden import --upgrade`"
        )))
    } else {
        None
    }
}

fn import(pass: Pass, args: &Args) -> Result<Vec<Summary>> {
    // Under the lock, the gateway has been looked for again.
    if let Some(refusal) = refusal(pass.env.site, args).filter(|_| !pass.dry_run) {
        return Err(refusal);
    }
    // It draws only on a terminal.
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left").map_err(Error::failed)?;
    let bar = ProgressBar::no_length().with_style(style);
    let progress = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    let request = Request { recover: args.recover, upgrade: args.upgrade, progress: &progress };
    let mut summaries = Vec::new();
    for (agent, index) in legacy_import::indexes_not_kept(pass)? {
        let was_there = index.exists();
        if was_there || args.recover {
            bar.set_message(agent.clone());
            let summary = legacy_import::import(pass, &agent, &index, request);
            let found_something = summary.counts != Default::default() || !summary.errors.is_empty();
            summaries
                .extend(Some(summary).filter(|summary| was_there || found_something || summary.originals.is_some()));
        }
    }
    bar.finish_and_clear();
    Ok(summaries)
}

fn print(summaries: &[Summary], dry_run: bool) {
    if summaries.is_empty() {
        return output::line("Nothing to import: no sessions.json is waiting.");
    }
    for summary in summaries.iter().filter(|summary| !summary.repairs.is_empty()) {
        summary.repairs.iter().for_each(output::line);
        output::line("");
    }
    let row = |summary: &Summary| {
        let counts = summary.counts;
        let skipped = summary.count_of(Flaw::EntrySkipped);
        let [a, b, c, d, e, f, g] = [
            counts.sessions,
            counts.recovered,
            counts.history,
            counts.unchanged,
            skipped,
            counts.events,
            summary.repairs.len(),
        ]
        .map(|number| number.to_string());
        [summary.agent_id.clone(), a, b, c, d, e, f, g]
    };
    let titles = ["AGENT", "SESSIONS", "RECOVERED", "HISTORY", "UNCHANGED", "SKIPPED", "EVENTS", "REPAIRS"];
    output::table(titles, summaries.iter().map(row));
    for originals in summaries.iter().filter_map(|summary| summary.originals.as_ref()) {
        output::line(format!("The originals are in {}", originals.display()));
    }
    if dry_run {
        output::line("Dry run: nothing was changed.");
    }
}

fn verify(pass: Pass, json: bool) -> Result<Outcome> {
    let verdicts = legacy_import::verify(pass)?;
    let pending: Vec<_> = legacy_import::indexes_not_kept(pass)?
        .into_iter()
        .map(|(_, index)| index)
        .filter(|index| index.exists())
        .collect();
    let mismatches: usize = verdicts.iter().map(|verdict| verdict.mismatches.len()).sum();
    let is_sound = mismatches == 0 && pending.is_empty() && !verdicts.is_empty();
    let outcome = if is_sound { Outcome::Done } else { Outcome::Failed };
    if json {
        let pending: Vec<_> = pending.iter().map(|index| index.to_string_lossy()).collect();
        output::json(&json!({"outcome": outcome, "imports": verdicts, "pending": pending}))?;
    } else if !verdicts.is_empty() {
        for found in verdicts.iter().flat_map(|verdict| &verdict.mismatches) {
            output::line(format!("{}:{}: {}: {}", found.file.display(), found.line, found.key, found.message));
        }
        let row = |verdict: &Verdict| {
            let [a, b, c] =
                [verdict.verified, verdict.deleted_since, verdict.mismatches.len()].map(|number| number.to_string());
            [verdict.agent_id.clone(), a, b, c, verdict.originals.display().to_string()]
        };
        output::table(["AGENT", "VERIFIED", "DELETED SINCE", "MISMATCHES", "ORIGINALS"], verdicts.iter().map(row));
    }
    pending.iter().for_each(|index| output::warn(format!("import: {} has not been imported", index.display())));
    if verdicts.is_empty() {
        output::warn(
            "import: there are no originals to check against; no import has finished here, or they were removed",
        );
    } else if mismatches > 0 {
        let sessions = count(mismatches, "session");
        output::warn(format!(
            "import: {sessions} did not match; copy the originals back beside the `imported` folder and import again"
        ));
    }
    Ok(outcome)
}
