//! `reclaim`: gives space back. It destroys text only under `resetArchiveRetention` or `maxDiskBytes`.

mod holdings;
mod limits;

pub use holdings::Holdings;
pub use limits::{DiskBudget, enforce_limits};

use super::{Count, Pass, Report};
use crate::apply::{Env, forget_lost_undo, reclaim};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::journal::Journal;
use crate::model::units::show_size;

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    forget_lost_undo(pass.env, store)?;
    enforce_limits(pass, store, &Default::default(), report)?;
    report_unreferenced_files(pass.env, store, report)?;
    reclaim::give_back(pass.env, store, report)
}

/// The journal's part, after the stores'.
pub fn finish(pass: Pass, report: &mut Report) -> Result<()> {
    // Not with each store's part, which is passed over while its store has not changed.
    if !pass.env.journal.open_operations()?.is_empty() {
        pass.env.operations()?.finish_all(pass.agent, report)?;
        for store in pass.env.directory.stores(pass.agent)? {
            reclaim::rewrite_if_due(pass.env, &store, report).unwrap_or_else(|error| report.error(&error));
        }
    }
    let trimmed = reclaim::trim_history(pass.env)?;
    if trimmed > 0 {
        report.count(Count::HistoryTrimmed, trimmed);
    }
    rewrite_journal(pass, report);
    Ok(())
}

/// Call this once, after [`enforce_limits`] has been through the stores.
pub fn rewrite_journal(pass: Pass, report: &mut Report) {
    if let Err(error) = pass.env.remember(Journal::rewrite_if_due) {
        report.error(&error);
    }
}

fn report_unreferenced_files(env: Env, store: &StorePaths, report: &mut Report) -> Result<()> {
    let loose = env.catalog(store).loose_files()?;
    if let Some(example) = loose.unreferenced.first() {
        let (files, size) =
            (count(loose.unreferenced.len(), "unreferenced transcript file"), show_size(loose.unreferenced_bytes()));
        report.note(format!("kept {files} ({size}), such as {}", example.path.display()));
    }
    Ok(())
}
