//! What a move does to the rows of one database.

use super::Moving;
use crate::apply::restore::change_session_id;
use crate::base::Result;
use crate::gateway::has_run_under_another_key;
use crate::journal::Erasure;
use crate::model::{Entry, SessionId, SessionKey};
use crate::store::removal::Belongings;
use crate::store::{Reader, Writer};

/// What an entry notes of its agent's folder and prompt. The next turn makes them anew.
const OF_THE_AGENT: [&str; 4] = ["sessionFile", "skillsSnapshot", "systemPromptReport", "usageFamilyKey"];

impl Moving<'_> {
    /// Whether the old key, in its own store, has those of the plan and no others, with the same one current.
    pub fn has_planned_transcripts(&self, store: &Reader) -> Result<bool> {
        let (key, cargo) = (self.from, self.cargo);
        Ok(store.current_transcript(key)? == self.session_id()
            && store.windows(key)?.iter().map(|window| &window.session_id).eq(&cargo.windows)
            && store.archive_rows_of(&[key])?.iter().all(|it| cargo.archives.contains(&it.name)))
    }

    /// Call it on the new key's store.
    pub(super) fn belongings(&self, writer: &Writer) -> Result<Belongings> {
        let goes_on = self.cargo.entry.is_some() && writer.entry(self.to)?.is_none();
        Ok(if goes_on { Belongings::OfSession } else { Belongings::OfHistory })
    }

    /// Gives the new key the transcripts and archives, and all else unless a message has begun a session under the old one.
    pub fn hand_over(&self, writer: &Writer, belongings: Belongings) -> Result<()> {
        let (from, to, cargo) = (self.from, self.to, self.cargo);
        writer.put_placeholder(to, &cargo.windows.last().cloned().unwrap_or_default(), self.env.now())?;
        for window in writer.windows(from)?.iter().filter(|window| cargo.windows.contains(&window.session_id)) {
            writer.hand_over_window(&window.session_id, to)?;
        }
        cargo.archives.iter().try_for_each(|name| writer.hand_over_archive(name, from, to))?;
        let current = writer.current_transcript(from)?;
        if current.is_none() || current == self.session_id() {
            writer.rekey_rows(from, to, belongings)?;
            writer.vacate_node(from)?;
        }
        Ok(())
    }

    /// Steps 2 and 3 at once, within one database that no gateway has open.
    pub fn hand_over_with_entry(&self, writer: &Writer) -> Result<()> {
        self.hand_over(writer, self.belongings(writer)?)?;
        self.put_entry(writer)
    }

    pub(super) fn put_entry(&self, writer: &Writer) -> Result<()> {
        if let Some(entry) = self.entry_to_put(writer)? {
            writer.put_entry(self.to, &entry)?;
        }
        writer.mend_placeholder(self.to)
    }

    /// `None` if the new key has a session, or a gateway has deleted the transcript there. A transcript that the gateway
    /// knows by another key gets the plan's spare id.
    pub(super) fn entry_to_put(&self, writer: &Writer) -> Result<Option<Entry>> {
        let (Some(entry), Some(id)) = (&self.cargo.entry, self.session_id()) else { return Ok(None) };
        let (mut entry, spare_id) = (self.for_new_agent(entry), &self.cargo.spare_id);
        let is_there = |id: &SessionId| writer.window(id).map(|window| window.is_some_and(|it| it.key == *self.to));
        let is_renamed = is_there(spare_id)?;
        let is_gone = self.cargo.windows.contains(&id) && !is_there(&id)? && !is_renamed;
        if is_gone || writer.entry(self.to)?.is_some() {
            return Ok(None);
        }
        if is_renamed || has_run_under_another_key(&self.env.directory.paths, &id, self.to)? {
            writer.rename_transcript(&id, spare_id)?;
            change_session_id(&mut entry, spare_id);
            writer.mend_placeholder(self.to)?;
        }
        Ok(Some(entry))
    }

    pub(super) fn for_new_agent(&self, entry: &Entry) -> Entry {
        let mut entry = entry.clone();
        if self.source.agent != self.target.agent {
            OF_THE_AGENT.iter().for_each(|field| drop(entry.remove(field)));
        }
        entry
    }

    /// Under the old key.
    pub fn session_id(&self) -> Option<SessionId> {
        self.cargo.entry.as_ref().and_then(Entry::session_id)
    }

    pub(super) fn entry_under_new_key(&self) -> Result<Option<Entry>> {
        self.env.read(&self.target)?.map_or(Ok(None), |store| store.entry(self.to))
    }

    /// Removes the moved transcripts from a key in the database that is not to keep them, with the reply addresses that
    /// only they used. A session that has begun under the key keeps its own rows.
    pub fn remove_rows(&self, writer: &Writer, key: &SessionKey) -> Result<()> {
        let mut session_ids: Vec<SessionId> = self.cargo.transcripts().cloned().collect();
        let current = writer.current_transcript(key)?;
        let keys = Vec::from_iter((current.is_none() || current == self.session_id()).then(|| key.clone()));
        for window in writer.windows(key)?.iter().filter(|window| session_ids.contains(&window.session_id)) {
            writer.remove_window(&window.session_id)?;
        }
        keys.iter().try_for_each(|key| writer.vacate_node(key))?;
        writer.remove_leftovers(&keys, &self.cargo.windows)?;
        let archives = writer.archives_of_transcripts(&session_ids)?;
        let (own, others): (Vec<_>, Vec<_>) =
            archives.into_iter().partition(|archive| archive.key.as_ref().is_none_or(|it| it == key));
        for archive in &own {
            writer.remove_archive_row(&archive.session_id, &archive.name)?;
        }
        // What follows goes by id alone, and another key may have an archive of a transcript that the two once shared.
        session_ids.retain(|id| others.iter().all(|archive| archive.session_id != *id));
        writer.remove_untied_rows(&Erasure { keys, session_ids, peers: self.cargo.peers.clone(), ..Erasure::default() })
    }
}
