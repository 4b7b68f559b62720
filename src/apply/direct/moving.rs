//! A move while no gateway runs: one transaction in one database, and between two, a copy and then a removal.

use super::retire::Removed;
use super::{Direct, unchanged};
use crate::apply::moving::{Moving, copy_files, copy_rows, released_entry};
use crate::apply::recovery;
use crate::base::{Error, Result, crash};
use crate::gateway::has_run_under_another_key;
use crate::journal::{Effects, Witness};
use crate::model::{Entry, SessionId};
use crate::store::removal::Belongings;
use crate::store::{Reader, Writer};

/// What an entry notes of its agent's folder and prompt. The next turn makes them anew.
const OF_THE_AGENT: [&str; 4] = ["sessionFile", "skillsSnapshot", "systemPromptReport", "usageFamilyKey"];

impl Direct<'_> {
    /// Call it on the store of the new key. True if the session goes on there.
    pub(in crate::apply) fn take_in(&self, moving: &Moving) -> Result<bool> {
        let (env, is_same_agent) = (self.env, moving.source.agent == moving.target.agent);
        let is_same_database = moving.source.database == moving.target.database;
        let files = copy_files(moving)?;
        let goes_on = self.batch(|writer, effects| {
            let source = env.read(moving.source)?.ok_or_else(|| moving.changed_just_now())?;
            let mut entry =
                self.entry_to_move(moving, &source)?.filter(|_| matches!(writer.entry(moving.to), Ok(None)));
            let belongings = if entry.is_some() { Belongings::OfSession } else { Belongings::OfHistory };
            let windows = if is_same_database {
                window_ids(&source, moving)?
            } else {
                copy_rows(moving, &source, writer, belongings, env.now())?
            };
            moving.rekey(writer, &windows, Some(belongings), env)?;
            if let Some(entry) = &mut entry {
                self.rename_if_taken(moving, writer, entry)?;
                writer.put_entry(moving.to, entry)?;
            }
            writer.mend_placeholder(moving.to)?;
            if let Some(first) = windows.first()
                && let Some(window) = moving.arrived(writer, first)?
            {
                effects.witnesses.push(Witness::Moved { session_id: window.session_id, key: window.key });
            }
            if is_same_agent {
                moving.add_departure(env, effects);
            }
            moving.add_arrival(env, entry.as_ref(), effects)?;
            Ok(entry.is_some())
        })?;
        crash::point("after-move-in");
        if !is_same_database {
            Direct::open(env, moving.source)?.batch(|writer, effects| let_go(moving, writer, effects, files, self))?;
        } else if !is_same_agent {
            let mut effects = Effects { spent_archives: files, ..Effects::default() };
            moving.add_departure(env, &mut effects);
            recovery::remove_spent_archives(moving.source, &effects)?;
            env.journal.record(&moving.source.agent, &effects)?;
        }
        Ok(goes_on)
    }

    fn rename_if_taken(&self, moving: &Moving, writer: &Writer, entry: &mut Entry) -> Result<()> {
        let old = entry.session_id().unwrap_or_default();
        if has_run_under_another_key(&self.env.directory.paths, &old, moving.to)? {
            let new = moving.new_id_of(&old);
            writer.rename_transcript(&old, &new)?;
            if let Some(mut family) = entry.get::<Vec<SessionId>>("usageFamilySessionIds") {
                family.iter_mut().filter(|id| **id == old).for_each(|id| id.clone_from(&new));
                entry.set("usageFamilySessionIds", family);
            }
            entry.set("sessionId", new);
        }
        Ok(())
    }

    fn entry_to_move(&self, moving: &Moving, source: &Reader) -> Result<Option<Entry>> {
        let mut entry = match moving.session {
            Some(session) => Some(unchanged(source, session)?.ok_or_else(|| moving.changed_just_now())?),
            None if source.entry(moving.from)?.is_some() => return Err(moving.changed_just_now()),
            None => released_entry(self.env, moving)?,
        };
        if let Some(entry) = entry.as_mut().filter(|_| moving.source.agent != moving.target.agent) {
            OF_THE_AGENT.iter().for_each(|field| drop(entry.remove(field)));
        }
        Ok(entry)
    }
}

fn window_ids(store: &Reader, moving: &Moving) -> Result<Vec<SessionId>> {
    Ok(store.windows(moving.from)?.into_iter().map(|window| window.session_id).collect())
}

/// Removes from the old store what the new one has.
fn let_go(moving: &Moving, writer: &Writer, effects: &mut Effects, files: Vec<String>, target: &Direct) -> Result<()> {
    let (copy, mut removed) = (target.store.read()?, Removed::default());
    for session_id in window_ids(writer, moving)? {
        let copy_id = moving.arrived(&copy, &session_id)?.map(|window| window.session_id).unwrap_or_default();
        if copy.events_held(&copy_id)? < writer.events_held(&session_id)? {
            let (from, to) = (moving.from, moving.to);
            return Err(Error::failed(format!("{from} got a message just now, so it stays beside its copy, {to}")));
        }
        removed.add_window(writer, &session_id)?;
    }
    for archive in writer.archives()?.iter().filter(|archive| archive.key.as_ref() == Some(moving.from)) {
        writer.remove_archive_row(&archive.session_id, &archive.name)?;
    }
    writer.remove_node(moving.from)?;
    writer.remove_leftovers(std::slice::from_ref(moving.from), &[])?;
    removed.finish(writer, effects)?;
    effects.spent_archives = files;
    effects.witnesses.push(Witness::Left {
        key: moving.from.clone(),
        session_id: moving.session.map(|session| session.facts.session_id.clone()).unwrap_or_default(),
    });
    moving.add_departure(target.env, effects);
    Ok(())
}
