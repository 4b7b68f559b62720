//! `reclaim`: gives space back. It destroys text only under `resetArchiveRetention` or `maxDiskBytes`.

mod holdings;
mod limits;

pub use holdings::Holdings;
pub use limits::{DiskBudget, enforce_limits};

use super::usage::loose_files;
use super::{Pass, Report};
use crate::apply::{Env, forget_lost_undo, reclaim};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::journal::Journal;
use crate::policy::units::show_size;

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    forget_lost_undo(pass.env, store)?;
    enforce_limits(pass, store, &Default::default(), report)?;
    report_unreferenced_files(pass.env, store, report)?;
    reclaim::give_back(pass.env, store, report)
}

/// The journal's part, after the stores'.
pub fn finish(pass: Pass, report: &mut Report) -> Result<()> {
    let trimmed = reclaim::trim_history(pass.env)?;
    if trimmed > 0 {
        report.count("history-trimmed", trimmed);
    }
    erase_journal(pass, report);
    Ok(())
}

/// Call this once, after [`enforce_limits`] has been through the stores.
pub fn erase_journal(pass: Pass, report: &mut Report) {
    if let Err(error) = pass.env.remember(Journal::erase_if_due) {
        report.error(&error);
    }
}

fn report_unreferenced_files(env: Env, store: &StorePaths, report: &mut Report) -> Result<()> {
    let sessions = if env.catalog(store).index_counts() { env.catalog(store).sessions()?.sessions } else { Vec::new() };
    let (_, unreferenced) = loose_files(env, store, &sessions)?;
    if let Some((example, _)) = unreferenced.files.first() {
        let (files, size) =
            (count(unreferenced.files.len(), "unreferenced transcript file"), show_size(unreferenced.bytes()));
        report.note(format!("kept {files} ({size}), such as {}", example.display()));
    }
    Ok(())
}
