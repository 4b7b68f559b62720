//! Keeps every applier off the sessions that an open operation claims.

use std::collections::HashSet;
use std::time::Duration;

use super::{Applied, Applier, Env, Restored, RoutedMessage};
use crate::base::{Error, Result};
use crate::model::{AgentId, SessionKey};
use crate::policy::Session;
use crate::policy::step::Step;

const CLAIMED: &str = "an erasure or a move of it is not finished; see `sessionwarden status`";

pub(super) struct Sparing<'a> {
    pub env: Env<'a>,
    pub agent: AgentId,
    pub inner: Box<dyn Applier + 'a>,
}

impl Sparing<'_> {
    /// Read for each batch, as an operation can begin at any time.
    fn claimed(&self) -> Result<HashSet<SessionKey>> {
        if self.env.operation.is_some() { Ok(HashSet::new()) } else { self.env.journal.claimed_keys(&self.agent) }
    }
}

impl Applier for Sparing<'_> {
    fn apply(&self, steps: &[Step]) -> Result<Vec<Applied>> {
        let claimed = self.claimed()?;
        match steps.iter().take_while(|_| !claimed.is_empty()).position(|step| claimed.contains(step.key)) {
            Some(0) => Ok(vec![Applied::Busy(CLAIMED.into())]),
            Some(first_claimed) => self.inner.apply(&steps[..first_claimed]),
            None => self.inner.apply(steps),
        }
    }

    fn archive_ahead(&self, deletion: &Step) -> Result<Option<Session>> {
        if self.claimed()?.contains(deletion.key) { Ok(None) } else { self.inner.archive_ahead(deletion) }
    }

    fn deliver(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
        let claimed = self.claimed()?;
        let is_free = |routed: &&RoutedMessage| !claimed.contains(&routed.key);
        if routed_messages.iter().all(|routed| is_free(&routed)) {
            return self.inner.deliver(routed_messages);
        }
        let mut results =
            self.inner.deliver(&Vec::from_iter(routed_messages.iter().filter(is_free).cloned()))?.into_iter();
        let result =
            |routed| is_free(&routed).then(|| results.next()).flatten().unwrap_or(Applied::Busy(CLAIMED.into()));
        Ok(routed_messages.iter().map(result).collect())
    }

    fn restore(&self, step: &Step) -> Result<Restored> {
        if self.claimed()?.contains(step.key) {
            return Err(Error::try_later(format!("{}: {CLAIMED}", step.key)));
        }
        self.inner.restore(step)
    }

    fn rest_after(&self, batch_took: Duration) {
        self.inner.rest_after(batch_took);
    }
}
