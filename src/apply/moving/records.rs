//! What the journal is to know of a move, and what it kept under the old key.

use super::Moving;
use crate::apply::Env;
use crate::apply::restore::last_deletion;
use crate::apply::undo::history_of;
use crate::base::Result;
use crate::journal::{ChangeKind, Claim, Effects, KeptRows, Record, Undo};
use crate::model::{CauseWord, SessionId, SessionKey};
use crate::policy::moving::noted_after_move;
use crate::policy::session::NotedActivity;
use crate::store::removal::with_key;

/// The `cause` of the records under the new key. The last has the session's id, if that went on there.
const HERE: CauseWord = CauseWord::new("here");
const TAKEN_BACK: CauseWord = CauseWord::new("taken-back");

/// Whether the session went on, if the last that happened to `from` is an interrupted move to `to` that is finished now.
pub fn finished_after_interruption(env: Env, from: &Claim, to: &Claim) -> Result<Option<bool>> {
    let is = |record: &Record, cause: CauseWord| record.change_kind == ChangeKind::Move && record.cause == cause;
    match &history_of(env, &from.0, &from.1)?[..] {
        [last, before, ..] if last.moved_to.as_ref() == Some(to) && is(before, CauseWord::MOVE_FINISHED) => {
            let arrival = history_of(env, &to.0, &to.1)?.into_iter().find(|record| is(record, HERE));
            Ok(arrival.map(|arrival| arrival.session_id.is_some()))
        }
        _ => Ok(None),
    }
}

impl Moving<'_> {
    fn record(&self, key: &SessionKey, cause: CauseWord, reason: String, session_id: Option<&SessionId>) -> Record {
        self.env.record(key, ChangeKind::Move, cause, reason, session_id)
    }

    /// `found_by` is the job or command that found it interrupted. A move that was refused leaves no record.
    pub(super) fn record_taking_back(&self, found_by: Option<&str>) -> Result<()> {
        let reason = |job| format!("a move to {} was interrupted, and {job} took it back", self.to);
        let records = Vec::from_iter(found_by.map(|job| self.record(self.from, TAKEN_BACK, reason(job), None)));
        self.env.journal.record(&self.source.agent, &Effects { records, finished: vec![self.id], ..Effects::default() })
    }

    /// Ends the operation. True if the session goes on under the new key.
    pub(super) fn record_arrival(&self, finished_by: Option<&str>) -> Result<bool> {
        let (journal, cargo) = (self.env.journal, self.cargo);
        let mut session = self.env.catalog(&self.target).session(self.to)?;
        let resumed = session.as_ref().map(|it| it.facts.session_id.clone()).filter(|id| cargo.has_session(id));

        let mut arrival = Effects { finished: vec![self.id], ..Effects::default() };
        // Only the history tells whose a file is.
        for session_id in &cargo.outside {
            let reason = format!("an earlier transcript of {}", self.from);
            arrival.records.push(self.record(self.to, HERE, reason, Some(session_id)));
        }
        let has_undo = session.is_none() && cargo.entry.is_none() && self.add_undo(&mut arrival)?;
        let what = if resumed.is_some() { "it" } else { "earlier conversations" };
        let reason = format!("the operator moved {what} here from {}", self.from);
        arrival.records.push(self.record(self.to, HERE, reason, resumed.as_ref()));
        let notices = journal.notices(&self.source.agent, self.from)?;
        arrival.notices.extend(notices.into_iter().map(|notice| (self.to.clone(), notice)));
        if let Some(session) = session.as_mut().filter(|_| resumed.is_some()) {
            session.noted = cargo.noted.map(|(stamp, real)| NotedActivity { stamp, real });
        }
        let noted = session.and_then(|session| noted_after_move(&session, cargo.used_at));
        arrival.real_activity.extend(noted.map(|noted| (self.to.clone(), noted.stamp, noted.real)));

        journal.finish_move(self.plan, &self.departure(finished_by), &arrival, resumed.is_some() || has_undo)?;
        Ok(resumed.is_some())
    }

    fn departure(&self, finished_by: Option<&str>) -> Effects {
        let reason = |job| format!("its move was interrupted, and {job} finished it");
        let mut records =
            Vec::from_iter(finished_by.map(|job| self.record(self.from, CauseWord::MOVE_FINISHED, reason(job), None)));
        // The transcript may get a new id, and files elsewhere keep this one in their names.
        let reason = format!("the operator moved it to {}", self.to);
        let last = self.record(self.from, CauseWord::MOVED_AWAY, reason, self.session_id().as_ref());
        records.push(Record { moved_to: Some(self.plan.to.clone()), ..last });
        // What was kept to undo a reset or a delete names the old key.
        let destroyed = self.cargo.transcripts().cloned().collect();
        Effects { records, deleted: vec![self.from.clone()], destroyed, ..Effects::default() }
    }

    /// Gives the new key what it takes to undo the old key's deletion, unless it has a later deletion of its own.
    fn add_undo(&self, arrival: &mut Effects) -> Result<bool> {
        let old_history = history_of(self.env, &self.source.agent, self.from)?;
        let Some(Record { at, session_id: Some(id), undo: Some(undo), .. }) = last_deletion(&old_history) else {
            return Ok(false);
        };
        if last_deletion(&history_of(self.env, &self.target.agent, self.to)?).is_some_and(|own| own.at > *at) {
            return Ok(false);
        }
        let undo = Undo { entry: self.for_new_agent(&undo.entry), archives: undo.archives.clone() };
        let record =
            self.record(self.to, CauseWord::MOVED_DELETED, format!("it was deleted as {}", self.from), Some(id));
        // At the time of the deletion, by which the undo ages.
        arrival.records.push(Record { at: *at, undo: Some(undo), ..record });
        for kept in self.env.journal.kept_rows(&self.source.agent, self.from, id)? {
            arrival.kept.push(KeptRows {
                key: self.to.clone(),
                rows: with_key(&kept.rows, self.from, self.to),
                ..kept
            });
        }
        Ok(true)
    }
}
