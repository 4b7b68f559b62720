//! What keeps a session out of retention's reach.

use super::Protection;
use crate::model::key;
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::ties::Tie;
use crate::policy::{PinRule, Session, Settings};

/// The strongest protection that applies, leaving aside whether the session is archived.
pub fn protection(session: &Session, settings: &Settings, now: Timestamp) -> Option<Protection> {
    let (key, facts) = (session.key.as_str(), &session.facts);
    let is_automation = key::automation(key).is_some();
    let within = |span| session.active_at() > Timestamp::EPOCH && now - session.active_at() <= span;
    let is_recent = !is_automation && settings.maintenance.preserve_recent.is_some_and(within);
    if key::is_main(key) {
        Some(Protection::Main)
    } else if session.is_running(now) || session.pending_input {
        Some(Protection::Running)
    } else if session.shared_ties.contains(&Tie::RemoteWorker) {
        Some(Protection::RemoteWorker)
    } else if session.shared_ties.contains(&Tie::UndeliveredResult) {
        Some(Protection::UndeliveredResult)
    } else if facts.model_locked {
        Some(Protection::ModelLocked)
    } else if facts.pinned && settings.traits.may_have(|release| release.heeds_pin.covers(session)) {
        Some(Protection::Pinned)
    } else if is_recent {
        Some(Protection::Recent)
    } else if facts.running {
        Some(Protection::StaleRun)
    } else {
        exemption(session, settings.traits.may_have(|release| release.spares_dms))
    }
}

/// Why `pruneAfter` and the cap pass over this kind of conversation.
pub fn exemption(session: &Session, spares_dms: bool) -> Option<Protection> {
    let (key, facts) = (session.key.as_str(), &session.facts);
    if key::automation(key).is_some() {
        None
    } else if session.is_thread() || key::is_telegram_topic(key, &["direct", "dm"]) {
        Some(Protection::Thread)
    } else if key::is_room(key) || facts.in_room() {
        Some(Protection::Group)
    } else if spares_dms && (key::direct(key).is_some() || facts.routed_externally) {
        Some(Protection::Direct)
    } else {
        None
    }
}

/// Whether `--fix-missing` and `--fix-dm-scope` leave the session alone.
pub(super) fn is_spared_by_repairs(agent: &AgentId, session: &Session, settings: &Settings) -> bool {
    let facts = &session.facts;
    key::is_main(&session.key)
        || facts.running
        || session.pending_input
        || session.needs_gateway().is_some()
        || facts.model_locked
        || facts.pinned
        || settings.keeps_forever(agent, session).is_some()
}

impl PinRule {
    /// On any other session a pin is a leftover, which the gateway ignores.
    pub fn covers(self, session: &Session) -> bool {
        let facts = &session.facts;
        let is_spawned = key::automation(&session.key) == Some(key::Kind::Subagent) || facts.spawned_by.is_some();
        let is_main =
            |parent: &SessionKey| key::split(&session.key).is_some_and(|(agent, _)| *parent == key::main_of(agent));
        match self {
            Self::Any => true,
            Self::TopLevel => !is_spawned && facts.parent_key.is_none(),
            Self::TopLevelOrUnderMain => !is_spawned && facts.parent_key.as_ref().is_none_or(is_main),
        }
    }
}
