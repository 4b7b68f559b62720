//! How far an interrupted move has got. The old key's store alone tells, whatever a gateway has done there since.

use crate::apply::Env;
use crate::base::{Context, Result};
use crate::journal::MovePlan;
use crate::model::SessionId;
use crate::policy::Facts;
use crate::store::Reader;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// The old key has the session or its conversations. The move is taken back.
    NotLeft,
    /// A running gateway has archived the session, and a call to drop its entry may be on its way.
    Archived,
    /// It has dropped the entry. The transcripts are still the old key's.
    Released,
    Left,
}

pub fn progress(env: Env, plan: &MovePlan) -> Result<Progress> {
    let source = env.directory.layout.store(&plan.from.0);
    env.read(&source)?.map_or(Ok(Progress::Left), |store| in_store(&store, plan).at(&source.database))
}

fn in_store(store: &Reader, plan: &MovePlan) -> Result<Progress> {
    let (key, cargo) = (&plan.from.1, &plan.cargo);
    let windows = store.windows(key)?;
    let has_window = |id: &SessionId| windows.iter().any(|window| window.session_id == *id);
    if let Some(planned) = cargo.entry.as_ref().map(Facts::of) {
        match store.entry(key)?.as_ref().map(Facts::of).filter(|now| now.session_id == planned.session_id) {
            Some(now) if plan.is_live && now.is_archived() && now.updated_at == planned.updated_at => {
                return Ok(Progress::Archived);
            }
            Some(_) => return Ok(Progress::NotLeft),
            None if plan.is_live && has_window(&planned.session_id) => return Ok(Progress::Released),
            None => {}
        }
    }
    if cargo.transcripts().any(has_window) {
        return Ok(Progress::NotLeft);
    }
    // A gateway that has deleted the session since has made archives of its transcripts.
    let archives = store.archive_rows_of(&[key])?;
    let has_archive = |id: &SessionId| archives.iter().any(|it| it.session_id == *id);
    Ok(if cargo.transcripts().any(has_archive) { Progress::NotLeft } else { Progress::Left })
}
