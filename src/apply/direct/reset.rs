//! A reset by rotation: a new session id and an empty transcript. The old transcript stays as it is.

use serde_json::json;

use super::{Direct, unchanged};
use crate::apply::Applied;
use crate::apply::arrival::dropped_by_reset;
use crate::apply::carry::note_for;
use crate::base::Result;
use crate::journal::{ChangeKind, Effects, Record, Undo};
use crate::model::time::iso;
use crate::policy::step::{Change, Step};
use crate::store::{Cursor, EventHead, Writer, new_event_id, new_id, new_session_id};

/// For each reset of a batch, whatever led to it: does to the rows beside the entry what `sessions.reset` does.
pub(super) fn finish_resets(writer: &Writer, effects: &mut Effects) -> Result<()> {
    for record in effects.records.iter().filter(|record| record.change_kind == ChangeKind::Reset) {
        let Some(ended) = &record.session_id else { continue };
        writer.carry_route_context(&record.key, ended)?;
        effects.kept.extend(writer.clear_progress_card(&record.key, ended, record.at)?);
    }
    Ok(())
}

impl Direct<'_> {
    pub(super) fn reset(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let (agent, journal) = (&self.paths().agent, self.env.journal);
        let workspace = self.env.directory.layout.workspace(agent);
        self.batch(|writer, effects| {
            let parents = writer.parents_of_running()?;
            let with_notices = journal.keys_with_notices(agent)?;
            self.first_rows(steps, |step| {
                let Change::Reset = step.change else { return Ok(None) };
                let Some(session) = step.expect else { return Ok(Some(Applied::Changed)) };
                let key = &session.key;
                if parents.contains(key) && !session.running_child {
                    return Ok(Some(Applied::Changed));
                }
                let Some(entry) = unchanged(writer, session)? else { return Ok(Some(Applied::Changed)) };
                let mut record = self.env.record_of(step);
                let (id, now) = (new_session_id(), record.at);
                writer.put_entry(key, &entry.rotated(key, &id, &new_id(), now))?;
                let mut cursor = Cursor::at_start(&id);
                writer.append_header(&mut cursor, &workspace, now)?;
                if let Some(note) = note_for(self.env, writer, step, &entry, &mut record) {
                    let event = json!({"type": "message", "id": new_event_id(), "parentId": null, "timestamp": iso(now), "message": note})
                        .to_string();
                    writer.append(&mut cursor, &EventHead::parse(&event)?, &event, now)?;
                }
                writer.close_transcript(&cursor, now)?;
                if with_notices.contains(key) {
                    let reason = dropped_by_reset(journal.notices(agent, key)?.len());
                    effects.records.push(self.env.record(
                        key,
                        ChangeKind::Notice,
                        "dropped",
                        reason,
                        step.session_id(),
                    ));
                }
                effects.cleared_notices.push(key.clone());
                effects.real_activity.push((key.clone(), now, session.real_activity()));
                effects.records.push(Record { undo: Some(Undo { entry, archives: Vec::new() }), ..record });
                Ok(Some(Applied::Done))
            })
        })
    }
}
