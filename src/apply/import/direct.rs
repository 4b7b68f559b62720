//! The import itself. The files move only after the store has been read back.

use std::time::Instant;

use super::handover::Handover;
use crate::apply::direct::Importing;
use crate::apply::import::{self, Importer, Request, Route, Summary};
use crate::apply::{Direct, Env, Report, import_leftovers};
use crate::base::{Error, Result, crash, files};
use crate::config::StorePaths;
use crate::legacy::{Findings, Manifest, listing};

pub struct DirectImport<'a> {
    pub env: Env<'a>,
}

impl DirectImport<'_> {
    fn mark_upgraded(&self) -> Result<()> {
        let paths = &self.env.directory.paths;
        files::write_atomically(&paths.upgrade_marker(), &paths.worker, b"")
    }
}

impl Importer for DirectImport<'_> {
    fn store(
        &self,
        store: &StorePaths,
        manifest: &mut Manifest,
        request: Request,
        summary: &mut Summary,
    ) -> Result<()> {
        let env = self.env;
        self.hand_over_starter(store, request)?;
        if let Route::Through(openclaw) = &import::route(env, store, request.openclaw)? {
            return Handover { env, store, openclaw }.legacy_files(manifest, request, summary);
        }
        let direct = Direct::create(env, store)?;
        // A transcript that is half removed would pass for one that is half imported.
        if !direct.finish_purges()? {
            return Err(Error::try_later("a large deletion is still being finished; try again"));
        }
        let placements = import::place(env, store, manifest, &mut summary.repairs)?;
        let total = import::total_bytes(manifest, &placements);
        let mut findings = Findings::default();
        let mut importing = Importing::new(manifest, &placements, &mut findings);
        let mut committed = 0;
        let mut run = || loop {
            import::go_on(env)?;
            let started = Instant::now();
            direct.import(&mut importing)?;
            committed = importing.results().count();
            (request.progress)(importing.bytes_read(), total);
            if importing.is_finished() {
                return direct.check_import(&importing);
            }
            env.control.rest_after(started.elapsed());
        };
        let written = run();
        for (item, placement, events) in importing.results().take(committed) {
            summary.counts.add(item, placement, events);
        }
        summary.errors.append(&mut importing.failures);
        summary.repairs.append(findings);
        written
    }

    fn hand_over_starter(&self, store: &StorePaths, request: Request) -> Result<bool> {
        let env = self.env;
        import_leftovers::clear_if_killed(env, store)?;
        if import::is_starter(env, store)
            && let Route::Through(openclaw) = &import::route(env, store, request.openclaw)?
        {
            return Handover { env, store, openclaw }.starter().map(|()| true);
        }
        Ok(false)
    }

    fn put_away(&self, manifest: Manifest, request: Request, summary: &mut Summary) -> Result<()> {
        crash::point("import-after-verify");
        self.env.directory.gateway.locks.require_free()?;
        manifest.folder.require_unchanged()?;
        if request.upgrade {
            // It counts only once no index is left. Written later, a crash could leave a directory that no gateway owns.
            self.mark_upgraded()?;
        }
        listing::keep(&self.env.directory.layout.store(&summary.agent_id))?;
        manifest.folder.put_away(&summary.repairs)?;
        summary.originals = Some(manifest.folder.originals);
        Ok(())
    }

    fn finish_upgrade(&self) -> Result<bool> {
        if !self.env.directory.gateway.file_backed {
            return Ok(false);
        }
        self.mark_upgraded()?;
        Ok(true)
    }

    fn refuse(&self, refusal: Error, _: &mut Report) -> Result<()> {
        Err(refusal)
    }
}
