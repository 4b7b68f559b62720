//! Archiving ahead of many deletions. A running gateway needs most of a second for each deletion, and a fiftieth of
//! that for an archiving, which takes the session out of its list just as well.
//!
//! The entry itself says why it is archived, and the gateway drops that when a message revives the session. So after a
//! kill the next plan finds the same sessions, if it still wants them deleted.

use std::collections::HashMap;

use super::Env;
use super::progress::{Share, Stage};
use crate::base::text::count;
use crate::base::{Context, Result};
use crate::config::StorePaths;
use crate::model::SessionKey;
use crate::model::key::{self, Kind};
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::step::{Change, Step};

/// Each session as its archiving left it.
#[derive(Default)]
pub struct ArchivedAhead(HashMap<SessionKey, Session>);

impl ArchivedAhead {
    pub fn has(&self, key: &SessionKey) -> bool {
        self.0.contains_key(key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The step to apply in place of the planned one. A message or a restore since the archiving calls it off.
    pub fn step<'a>(&'a self, planned: Step<'a>) -> Step<'a> {
        Step { expect: self.0.get(planned.key).or(planned.expect), ..planned }
    }
}

/// An archived session refuses a cron job's run, a heartbeat or a node's event, and nobody would try those again. The
/// gateway lists no single run of a cron job. And a cold transcript may keep the deletion from being made at all.
fn may_wait_archived(session: &Session) -> bool {
    let suits_its_kind = match key::automation(&session.key) {
        None => true,
        Some(kind) => matches!(kind, Kind::Hook | Kind::Subagent | Kind::Probe) && session.needs_gateway().is_none(),
    };
    suits_its_kind && !session.cold && !session.facts.is_archived()
}

pub(super) fn is_deletion(step: &Step) -> bool {
    matches!(step.change, Change::Delete(_))
}

impl<'a> Env<'a> {
    /// Adds the deletions among `steps` to the progress.
    pub fn expect_deletions(&self, steps: &[Step]) -> Share<'a> {
        let number = if self.dry_run.is_some() { 0 } else { steps.iter().filter(|step| is_deletion(step)).count() };
        self.control.progress.add(Stage::Deleting, number)
    }

    /// Only where someone waits for several deletions beside a gateway, so add them to the progress first. A session that
    /// it cannot archive is left to its own step.
    pub fn archive_ahead(&self, store: &StorePaths, steps: &[Step]) -> Result<ArchivedAhead> {
        let (progress, mut archived) = (&self.control.progress, HashMap::new());
        if self.dry_run.is_some() || !progress.someone_waits_for_several_deletions() || !self.can(Ability::Archive) {
            return Ok(ArchivedAhead::default());
        }
        let due =
            Vec::from_iter(steps.iter().filter(|step| is_deletion(step) && step.expect.is_some_and(may_wait_archived)));
        let (applier, mut share) = (self.applier(store)?, progress.add(Stage::Archiving, due.len()));
        for step in due.into_iter().take_while(|_| !self.must_stop()) {
            let so_far = || {
                format!("agent {}: {} archived, and none deleted yet", store.agent, count(archived.len(), "session"))
            };
            let session = applier.archive_ahead(step).context(so_far)?;
            share.advance(session.is_some());
            archived.extend(session.map(|session| (session.key.clone(), session)));
        }
        Ok(ArchivedAhead(archived))
    }
}
