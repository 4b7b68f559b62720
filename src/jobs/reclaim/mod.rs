//! `reclaim`: gives space back. It destroys text only under `resetArchiveRetention` or `maxDiskBytes`.

mod holdings;
mod limits;
mod shrink;

pub use holdings::Holdings;
pub use limits::{DiskBudget, enforce_limits};

use super::usage::loose_files;
use super::{Pass, Report};
use crate::apply::shrink::FILE_BACKED;
use crate::apply::{Env, forget_lost_undo};
use crate::base::Result;
use crate::base::text::count;
use crate::config::StorePaths;
use crate::gateway::Access;
use crate::policy::units::show_size;
use crate::store::Schema;

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    if !pass.dry_run {
        forget_lost_undo(pass.env, store)?;
    }
    enforce_limits(pass, store, &Default::default(), report)?;
    report_unreferenced_files(pass.env, store, report)?;
    shrink::give_back(pass, store, report)
}

/// The journal's part, after the stores'.
pub fn finish(pass: Pass, report: &mut Report) -> Result<()> {
    let env = pass.env;
    let trimmed = env.journal.trim_history(env.now() - env.site.worker.history_age, pass.dry_run)?;
    if trimmed > 0 {
        report.count("history-trimmed", trimmed);
    }
    erase_journal(pass, report);
    Ok(())
}

/// Call this once, after [`enforce_limits`] has been through the stores.
pub fn erase_journal(pass: Pass, report: &mut Report) {
    if !pass.dry_run
        && let Err(error) = pass.env.journal.erase_if_due()
    {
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

/// Why the store cannot be written directly now, and what to do about it.
fn direct_obstacle(env: Env, store: &StorePaths) -> Result<Option<String>> {
    let schema = env.read(store)?.map_or(Schema::Bare, |reader| reader.schema);
    Ok(match env.access(store)? {
        _ if env.site.gateway.file_backed => Some(FILE_BACKED.into()),
        Access::Live => Some("that needs the gateway stopped; stop it and run this again".into()),
        Access::Wait(reason) => Some(reason),
        Access::Direct if crate::legacy::has_index(store) => {
            Some(format!("{} has to be imported first; run `sessionwarden import`", store.index.display()))
        }
        Access::Direct if matches!(schema, Schema::Bare | Schema::Unknown(_)) => {
            Some(format!("a store with {} is not written; upgrade sessionwarden", schema.describe()))
        }
        Access::Direct => None,
    })
}

/// Work that cannot be done makes a real run exit with 75. A dry run only says so.
fn cannot(pass: Pass, report: &mut Report, what_and_why: String) {
    if pass.dry_run { report.note(what_and_why) } else { report.wait(what_and_why) }
}
