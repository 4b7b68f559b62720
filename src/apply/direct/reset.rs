//! A reset by rotation: a new session id and an empty transcript. The old transcript stays as it is.

use super::{Direct, unmoved};
use crate::apply::{Outcome, Reset};
use crate::base::Result;
use crate::journal::{Deed, Effects, Record, Undo};
use crate::store::{Cursor, Writer, new_id};

/// For each reset of a batch, whatever led to it: does to the rows beside the entry what `sessions.reset` does.
pub(super) fn finish_resets(writer: &Writer, effects: &mut Effects) -> Result<()> {
    for record in effects.records.iter().filter(|record| record.deed == Deed::Reset) {
        let Some(ended) = &record.session_id else { continue };
        writer.carry_route_context(&record.key, ended)?;
        effects.kept.extend(writer.clear_progress_card(&record.key, ended, record.at)?);
    }
    Ok(())
}

impl Direct<'_> {
    pub fn reset(&self, rows: &[Reset]) -> Result<Vec<Outcome>> {
        let workspace = self.env.site.layout.workspace(&self.paths().agent);
        self.batch(|writer, effects| {
            let parents = writer.parents_of_running()?;
            self.first_rows(rows, |row| {
                let (session, key) = (row.session, &row.session.key);
                if let Some(tie) = session.reset_needs_gateway() {
                    return Ok(Some(Outcome::Wait(format!(
                        "only the gateway can reset it, because {}; start the gateway",
                        tie.describe()
                    ))));
                }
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
                effects.cleared_notices.push(key.clone());
                effects.real_activity.push((key.clone(), now, session.real_activity()));
                effects.records.push(Record { undo: Some(Undo { entry, archives: Vec::new() }), ..record });
                Ok(Some(Outcome::Done))
            })
        })
    }
}
