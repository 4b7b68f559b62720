//! Runs the gateway's importer on the rounds of a clean copy.
//!
//! The importer finds a database by the place of the index, and takes every transcript beside that. So the copy
//! cannot lie among the originals. It goes into a scratch state directory, or beside a database that exists.

use std::fs;
use std::path::{Path, PathBuf};

use super::new_store::{keep_rows_for_undo, put_in_place};
use super::{Handover, changed_meanwhile, folder_of};
use crate::apply::import;
use crate::apply::import_leftovers::{LENT_FILES, forget_runs, index_beside, work_folder};
use crate::base::files::{self, if_exists};
use crate::base::{Context, Error, Result, crash};
use crate::config::{Paths, StorePaths};
use crate::legacy::Expected;

const NOTHING_MOVED: &str = "no original was moved or replaced; mend the cause and run the import again, or leave the \
    import to `openclaw doctor --fix`";

fn transcripts_beside(path: &Path) -> Result<Vec<PathBuf>> {
    let files = files::list(folder_of(path))?.map(|entry| entry.path());
    Ok(files.filter(|file| file.extension().is_some_and(|extension| extension == "jsonl")).collect())
}

impl Handover<'_> {
    /// Moves the round's files to where `index` is, and has the importer take them.
    fn import_round(&self, round: &Path, index: &Path, paths: &Paths) -> Result<()> {
        if self.env.control.is_stopping() {
            return Err(Error::try_later("the import was stopped; the next run does it again"));
        }
        files::create_private_dir(folder_of(index))?;
        for file in transcripts_beside(round)? {
            fs::rename(&file, index.with_file_name(file.file_name().unwrap_or_default())).at(&file)?;
        }
        fs::rename(round, index).at(round)?;
        let imported = self.openclaw.import_sessions(paths, &self.store.agent, index);
        crash::point("handover-after-round");
        imported.map_err(|error| error.with_advice(NOTHING_MOVED))
    }

    pub(super) fn import_in_place(&self, rounds: &[PathBuf], expected: &Expected) -> Result<()> {
        let (env, store) = (self.env, self.store);
        for round in rounds {
            if let Some(other) = transcripts_beside(&store.database)?.first() {
                return Err(Error::failed(
                    "OpenClaw's importer would take this file as it is, since it lies beside the database, so nothing \
                     was changed; leave the import to `openclaw doctor --fix`",
                ))
                .at(other);
            }
            let work = work_folder(store);
            let lent = transcripts_beside(round)?;
            let names: Vec<_> = lent.iter().filter_map(|file| file.file_name()?.to_str()).collect();
            files::write_atomically(&work.join(LENT_FILES), &work, names.join("\n").as_bytes())?;
            // It compacts the database, for which no other connection may be open.
            env.stores.close_all();
            self.import_round(round, &index_beside(store), &env.directory.paths)?;
        }
        expected.check(env.read(store)?).map_err(|error| error.with_advice(NOTHING_MOVED))
    }

    /// The new store takes the place of a missing one or a starter in one step, once it has been read back.
    pub(super) fn import_into_new_store(&self, work: &Path, rounds: &[PathBuf], expected: &Expected) -> Result<()> {
        let (env, agent) = (self.env, &self.store.agent);
        let scratch = Paths::in_state(work.join("state"), env.directory.paths.home.clone());
        let new = StorePaths::standard(&scratch.state.join("agents").join(agent.as_str()), agent);
        for round in rounds {
            self.import_round(round, &new.index, &scratch)?;
            forget_runs(&scratch.state, &new.index)?;
            if_exists(fs::remove_dir_all(&new.artifacts)).at(&new.artifacts)?;
        }
        expected.check(env.read(&new)?).map_err(|error| error.with_advice(NOTHING_MOVED))?;
        let may_write = env.read(&new)?.is_some_and(|new| new.shape.unfamiliar.is_none());
        if may_write && import::is_starter(env, self.store) {
            keep_rows_for_undo(&self.store.database, &new.database).at(&new.database)?;
        }
        crash::point("handover-after-check");
        env.directory.gateway.locks.require_free()?;
        if self.is_gateways_store()? {
            return Err(changed_meanwhile());
        }
        env.stores.close_all();
        put_in_place(&new.database, &self.store.database).at(&self.store.database)?;
        crash::point("handover-after-install");
        Ok(())
    }
}
