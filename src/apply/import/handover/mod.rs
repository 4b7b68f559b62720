//! An import through the gateway's own importer: of legacy files, or of a starter that the gateway refuses.
//!
//! The importer sees only a clean copy. What it stored is read back before any original moves or is replaced, so a
//! kill leaves at most a work folder, which the next run removes.

mod new_store;
mod rounds;
mod sources;

use std::path::Path;

use super::{Request, Summary};
use crate::apply::import_leftovers::{clear_leftovers, work_folder};
use crate::apply::installer::Openclaw;
use crate::apply::{Direct, Env, recovery};
use crate::base::{Context, Error, Result, crash};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Effects};
use crate::legacy::{CleanCopy, Manifest};

pub struct Handover<'a> {
    pub env: Env<'a>,
    pub store: &'a StorePaths,
    pub openclaw: &'a Openclaw,
}

impl Handover<'_> {
    /// The store is missing, or is the gateway's own.
    pub fn legacy_files(&self, manifest: &mut Manifest, request: Request, summary: &mut Summary) -> Result<()> {
        let (env, store) = (self.env, self.store);
        let _held = env.lock_store(store)?;
        let (mut counts, mut effects) = (summary.counts, Effects::default());
        let reason = format!("it was in the legacy files, which OpenClaw {} imported", self.openclaw.release());
        let placements = super::place(env, store, manifest, &mut summary.repairs)?;
        self.hand_over(|copy| {
            let added = self.copy_legacy_files(copy, manifest, &placements, request, &mut summary.repairs)?;
            for (placement, events) in placements.iter().zip(added) {
                if counts.add(&manifest.items[placement.item], placement, events) {
                    let id = Some(&placement.session_id);
                    effects.records.push(env.record(&placement.key, ChangeKind::Import, "session", &reason, id));
                }
            }
            Ok(())
        })?;
        summary.counts = counts;
        summary.importer = Some(self.openclaw.release().to_string());
        env.journal.record(&store.agent, &effects)
    }

    /// Replaces the starter by a store of the gateway's making, with the same sessions.
    pub fn starter(&self) -> Result<()> {
        let (env, store) = (self.env, self.store);
        if !Direct::create(env, store)?.finish_purges()? {
            return Err(Error::try_later("a large deletion is still being finished; try again"));
        }
        // No other worker writes to the starter between its copy and its replacement.
        let _held = env.lock_store(store)?;
        recovery::settle_store(env, store)?;
        self.hand_over(|copy| match env.read(store)? {
            Some(starter) if starter.is_starter() => sources::copy_starter(copy, &starter).at(&store.database),
            _ => Err(changed_meanwhile()),
        })
    }

    fn hand_over(&self, fill: impl FnOnce(&mut CleanCopy) -> Result<()>) -> Result<()> {
        clear_leftovers(self.env, self.store)?;
        // A new name each time, since the importer of a killed run may still be at work in the last one.
        let work = work_folder(self.store).join(crate::store::new_id());
        let run = || {
            let mut copy = CleanCopy::in_folder(&work);
            fill(&mut copy)?;
            let (rounds, expected) = copy.finish()?;
            crash::point("handover-after-copy");
            if self.is_gateways_store()? {
                self.import_in_place(&rounds, &expected)
            } else {
                self.import_into_new_store(&work, &rounds, &expected)
            }
        };
        let handed_over = run();
        handed_over.and(clear_leftovers(self.env, self.store))
    }

    fn is_gateways_store(&self) -> Result<bool> {
        Ok(self.env.read(self.store)?.is_some_and(|reader| !reader.is_starter()))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}

fn changed_meanwhile() -> Error {
    Error::try_later("the gateway has taken the store over meanwhile; run the import again")
}
