//! Who will archive or delete a session: the worker or the gateway.

use super::{Hold, Holds, Removal, gateway};
use crate::model::{Timestamp, key};
use crate::policy::retention::{Action, Decision, Mode, Protection, Reason, deletes_by_age};
use crate::policy::{Actor, GatewayState, Session};

#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    /// `None` if neither will.
    pub by: Option<Actor>,
    /// Whether the worker, when its turn comes, deletes. Otherwise it archives.
    pub worker_deletes: bool,
    /// What the gateway does unless the worker is first. `None` if the session is pinned, or will be in time.
    pub gateway: Option<Removal>,
    pub hold: Option<Hold>,
    /// It needs a pin, which cannot be made beside this gateway.
    pub needs_plugin: bool,
}

impl Holds<'_> {
    /// `has_plugin` is asked only beside a running gateway, and only if the answer depends on it.
    pub fn outlook(
        &self,
        session: &Session,
        decision: &Decision,
        now: Timestamp,
        has_plugin: &dyn Fn() -> bool,
    ) -> Outlook {
        let hold = self.of(session);
        let can_pin = hold.is_some_and(|hold| hold.pin_from.is_some());
        let needs_plugin = can_pin && !session.facts.held && self.capabilities.is_live() && !has_plugin();
        // What is due already, the gateway can take before any pass has pinned it.
        let is_pinned_in_time =
            |removal: &Removal| can_pin && !needs_plugin && (session.facts.held || removal.at > now);
        let by_age = self.by_age_as_things_stand(session, decision).filter(|removal| !is_pinned_in_time(removal));
        let removals = [gateway::by_timer(session, self.settings), by_age].into_iter().flatten();
        let has_gateway = self.capabilities.gateway != GatewayState::NeverRan;
        let gateway = removals.filter(|_| has_gateway).min_by_key(|removal| removal.at);

        let worker_deletes = self.worker_deletes(session, decision);
        let is_due = decision.action != Action::Keep;
        let worker_at = if is_due { Some(now) } else { decision.due_at };
        let worker_at = worker_at.filter(|_| self.settings.maintenance.mode == Mode::Enforce);
        let by = match (worker_at, gateway) {
            (None, None) => None,
            (None, Some(_)) => Some(Actor::Gateway),
            (Some(at), Some(removal))
                if !is_due && (removal.at < at || !self.worker_may(session, decision, has_plugin)) =>
            {
                Some(Actor::Gateway)
            }
            (Some(_), _) => Some(Actor::Worker),
        };
        Outlook { by, worker_deletes, gateway, hold, needs_plugin }
    }

    fn by_age_as_things_stand(&self, session: &Session, decision: &Decision) -> Option<Removal> {
        let is_in_use = matches!(
            decision.reason,
            Reason::Protected(Protection::Running | Protection::RemoteWorker | Protection::UndeliveredResult)
        );
        let is_marked_running = session.facts.running && self.settings.traits.spares_running;
        if is_in_use || is_marked_running || self.settings.maintenance.mode == Mode::Warn {
            return None;
        }
        gateway::by_age(session, self.settings, self.capabilities)
    }

    fn worker_deletes(&self, session: &Session, decision: &Decision) -> bool {
        match (decision.action, decision.reason) {
            (Action::Keep, Reason::Rule(position)) => {
                deletes_by_age(session, self.settings.retention_rules[position].disposal, self.capabilities)
            }
            (Action::Keep, _) => deletes_by_age(session, None, self.capabilities),
            (action, _) => action.deletes(),
        }
    }

    /// Whether the worker could act beside this gateway, if the session were due.
    fn worker_may(&self, session: &Session, decision: &Decision, has_plugin: &dyn Fn() -> bool) -> bool {
        if !self.capabilities.needs_gateway() {
            true
        } else if self.worker_deletes(session, decision) {
            matches!(decision.reason, Reason::Rule(_)) || key::automation(&session.key).is_some()
        } else {
            self.settings.live.archives && has_plugin()
        }
    }
}
