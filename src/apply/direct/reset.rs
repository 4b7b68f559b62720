//! A reset by rotation: a new session id and an empty transcript. The old transcript stays as it is.

use super::{Direct, unmoved};
use crate::apply::{Outcome, Reset};
use crate::base::Result;
use crate::journal::{Deed, Record, Undo, Witness};
use crate::store::{Cursor, new_id};

impl Direct<'_> {
    pub fn reset(&self, rows: &[Reset]) -> Result<Vec<Outcome>> {
        let workspace = self.env.site.layout.workspace(&self.paths().agent);
        self.batch(|writer, effects| {
            let parents = writer.parents_of_running()?;
            self.first_rows(rows, |row| {
                let (session, key) = (row.session, &row.session.key);
                let child_started = parents.contains(key) && !session.running_child;
                let Some(entry) = unmoved(writer, session)?.filter(|_| !child_started) else {
                    return Ok(Some(Outcome::Moved));
                };
                let record = self.env.record(key, Deed::Reset, row.cause, &row.reason, Some(&session.facts.session_id));
                let (id, now) = (new_id(), record.at);
                writer.put_entry(key, &entry.rotated(key, &id, &new_id(), now))?;
                let mut cursor = Cursor::at_start(&id);
                writer.append_header(&mut cursor, &workspace, now)?;
                writer.close_transcript(&cursor, now)?;
                effects.witnesses.push(Witness::Event { session_id: id.clone(), event_id: id });
                effects.cleared_notices.push(key.clone());
                effects.real_activity.push((key.clone(), now, session.real_activity()));
                effects.records.push(Record { undo: Some(Undo { entry, archives: Vec::new() }), ..record });
                Ok(Some(Outcome::Done))
            })
        })
    }
}
