//! Takes each step to the gateway's call for it, one at a time.
//!
//! A step first waits for its turn, then locks its session, and only then reads it. So what it checks is fresh, and no
//! message waits for a step that is itself waiting.

use super::Live;
use super::pace::{ChangeQueue, PlaceInQueue};
use crate::apply::{Applied, Applier, Restored, RoutedMessage};
use crate::base::{Error, Result};
use crate::policy::commands::ResetHook;
use crate::policy::live::Ability;
use crate::policy::step::{Change, Step};
use crate::policy::{Facts, Session};

const IN_USE: &str = "sessionwarden is sending it a message, or making another change to it";

/// A step's places at the front of the gateway-wide queues.
#[derive(Default)]
struct Places<'a> {
    _delete: Option<PlaceInQueue<'a>>,
    reset_or_archiving: Option<PlaceInQueue<'a>>,
}

impl Applier for Live<'_> {
    /// No outcome means that the job had to stop before the step's turn came.
    fn apply(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let Some(step) = steps.first() else { return Ok(Vec::new()) };
        let Some(places) = self.wait_for_turn(step)? else { return Ok(Vec::new()) };
        let Some(_held) = self.lock_session(step.key)? else { return Ok(vec![Applied::Busy(IN_USE.into())]) };
        let mut record = self.env.record_of(step);
        Ok(vec![match (step.change, step.expect) {
            (Change::Restore(_), _) => self.bring_back(step).map(|_| Applied::Done)?,
            (Change::Destroy(..), _) => Applied::Refused("text is destroyed only while the gateway is stopped".into()),
            (_, None) => Applied::Changed,
            (Change::Pin | Change::Unpin, Some(session)) => self.set_hold(session, record)?,
            (Change::Reset, Some(session)) => {
                let note = self.note_for(step, &mut record)?;
                self.reset_session(session, record, ResetHook::Reset, note)?
            }
            (Change::Archive { archive_reason }, Some(session)) => self.archive(session, record, archive_reason)?,
            (Change::Delete(_), Some(session)) => self.delete(session, record, places.reset_or_archiving)?,
        }])
    }

    /// It takes no place in a queue, as someone waits for it.
    fn archive_ahead(&self, deletion: &Step) -> Result<Option<Session>> {
        let (Some(planned), Some(_held)) = (deletion.expect, self.lock_session(deletion.key)?) else { return Ok(None) };
        if self.archive_to_delete(planned, &self.env.record_of(deletion))? != Applied::Done {
            return Ok(None);
        }
        // Read anew, as the gateway may have put the entry into its own form. A message may have come first, too.
        let last_use = |facts: &Facts| (facts.session_id.clone(), facts.updated_at, facts.last_interaction_at);
        let facts = self.view.session(deletion.key)?.map(|(now, _)| now.facts);
        let facts = facts.filter(|now| now.is_archived() && last_use(now) == last_use(&planned.facts));
        Ok(facts.map(|facts| Session { facts, ..planned.clone() }))
    }

    fn deliver(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
        self.advance_messages(routed_messages)
    }

    fn restore(&self, step: &Step) -> Result<Restored> {
        let in_use = || Error::try_later(format!("{}: {IN_USE}; try again", step.key));
        let _held = self.lock_session(step.key)?.ok_or_else(in_use)?;
        self.bring_back(step)
    }
}

impl<'a> Live<'a> {
    /// `None` if the job must stop first.
    fn wait_for_turn(&self, step: &Step) -> Result<Option<Places<'a>>> {
        let pace = &self.env.control.pace;
        let wait_in = |queue: &'a ChangeQueue| queue.wait(|| self.env.must_stop());
        let mut places = Places::default();
        let resets_or_archives = match (step.change, step.expect) {
            (Change::Reset | Change::Archive { .. } | Change::Pin | Change::Unpin, _) => !step.is_asked_for(),
            (Change::Delete(_), Some(session)) => {
                let Some(place) = wait_in(&pace.deletes) else { return Ok(None) };
                places._delete = Some(place);
                self.archives_before_deleting(session)?
            }
            (Change::Delete(_), None) | (Change::Destroy(..) | Change::Restore(_), _) => false,
        };
        if resets_or_archives {
            let Some(place) = wait_in(&pace.resets_and_archivings) else { return Ok(None) };
            places.reset_or_archiving = Some(place);
        }
        Ok(Some(places))
    }

    fn archives_before_deleting(&self, session: &Session) -> Result<bool> {
        let is_conversation = crate::model::key::automation(&session.key).is_none();
        Ok(is_conversation && !session.facts.is_archived() && self.can(Ability::Archive)?)
    }
}
