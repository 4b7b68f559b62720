//! Whose text the limits must leave alone.

use std::collections::HashMap;

use super::{Inventory, StoredArchive};
use crate::model::{SessionKey, Timestamp, ids, key};
use crate::policy::retention::{self, Action, Options};
use crate::policy::{Capabilities, Facts, Release, Session, Settings};

/// Why no limit may take some text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    Current,
    Named,
    OtherAgent,
    UnknownOwner,
    Main,
    Forever,
    Pinned,
    InUse,
    ModelLocked,
    Recent,
    Archived,
    LeftToGateway,
    DueForRetention,
}

impl Kept {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Current => "current conversations",
            Self::Named => "earlier conversations that their sessions still name",
            Self::OtherAgent => "other agents' text",
            Self::UnknownOwner => "text whose session is not known",
            Self::Main => "the main session's earlier text",
            Self::Forever => "sessions that a rule keeps for ever",
            Self::Pinned => "pinned sessions",
            Self::InUse => "sessions in use",
            Self::ModelLocked => "model-locked sessions",
            Self::Recent => "sessions within preserveRecent",
            Self::Archived => "archived sessions that the gateway keeps",
            Self::LeftToGateway => "text that only the gateway can remove",
            Self::DueForRetention => "sessions that retention takes first",
        }
    }
}

pub struct Owners<'a, 'b> {
    inventory: &'b Inventory<'a>,
    settings: &'b Settings,
    options: &'b Options,
    now: Timestamp,
    /// Only 2026.9 destroys whole sessions, so its protections count for that. It adopts a store made under 2026.7.
    newest: Settings,
    by_key: HashMap<&'a SessionKey, &'a Session>,
    /// By session id: the keys whose entries name it.
    users: HashMap<&'a str, Vec<&'a SessionKey>>,
    /// By session id: the key under which the transcript lies.
    holders: HashMap<&'a str, &'a SessionKey>,
    /// What the gateway's cleanup does to a session before it looks at the size.
    due: HashMap<&'a SessionKey, Action>,
    /// The operator has pinned some session, or keeps one for ever.
    has_marked_sessions: bool,
}

impl<'a, 'b> Owners<'a, 'b> {
    pub fn of(inventory: &'b Inventory<'a>, settings: &'b Settings, options: &'b Options, now: Timestamp) -> Self {
        let (agent, sessions) = (inventory.agent, inventory.sessions);
        let mut users: HashMap<_, Vec<_>> = HashMap::new();
        for session in sessions {
            for id in session.facts.other_windows.iter().chain([&session.facts.session_id]) {
                users.entry(ids::trim(id)).or_default().push(&session.key);
            }
        }
        let gateways = Settings { retention_rules: Vec::new(), ..settings.clone() };
        let cleanup = Options { is_command: true, active_keys: options.active_keys.clone(), ..Options::default() };
        let decisions = retention::plan(agent, sessions, &gateways, &cleanup, Capabilities::default(), now, || false);
        let actions = sessions.iter().zip(decisions).map(|(session, decision)| (&session.key, decision.action));
        let is_marked = |session: &Session| session.facts.pinned || settings.keeps_forever(agent, session).is_some();
        Self {
            inventory,
            settings,
            options,
            now,
            newest: Settings { traits: Release::NEWEST_KNOWN.traits(), ..gateways },
            by_key: sessions.iter().map(|session| (&session.key, session)).collect(),
            users,
            holders: inventory.transcripts.iter().map(|held| (held.session_id.as_str(), &held.key)).collect(),
            due: actions.filter(|(_, action)| *action != Action::Keep).collect(),
            has_marked_sessions: sessions.iter().any(is_marked),
        }
    }

    pub fn session(&self, key: &SessionKey) -> Option<&'a Session> {
        self.by_key.get(key).copied()
    }

    pub fn users(&self, session_id: &str) -> &[&'a SessionKey] {
        self.users.get(session_id).map_or(&[], Vec::as_slice)
    }

    /// Some releases delete where the worker archives.
    pub fn gateway_deletes(&self, key: &SessionKey) -> bool {
        let traits = &self.settings.traits;
        self.due.get(key).is_some_and(|action| match action {
            Action::ArchiveCap => !traits.may_have(|release| !release.cap_deletes),
            _ => action.deletes() || !traits.may_have(|release| !release.age_deletes),
        })
    }

    pub fn is_due(&self, key: &SessionKey) -> bool {
        self.due.contains_key(key)
    }

    /// Whether the gateway's size limit may destroy the whole session.
    pub fn gateway_may_destroy(&self, session: &Session) -> bool {
        !self.settings.traits.may_have(|release| release.cap_deletes)
            && session.facts.is_archived()
            && session.facts.archived_by_cap
            && !self.is_recent(session)
            && retention::protection(session, &self.newest, self.now).is_none()
    }

    /// Whether the gateway's size limit spares even those transcripts of the session that no entry names.
    pub fn gateway_keeps_earlier(&self, session: &Session) -> bool {
        let facts = &session.facts;
        let is_marked = facts.pinned || facts.held || (facts.is_archived() && !self.gateway_may_destroy(session));
        self.is_recent(session) || (is_marked && self.settings.traits.may_have(|release| release.budget_spares_marked))
    }

    /// By the stored times, as the gateway sees it: to it, a reset of ours is activity too.
    fn is_recent(&self, session: &Session) -> bool {
        let is_within = |span| session.stored_times().any(|at| at > Timestamp::EPOCH && self.now - at <= span);
        key::automation(&session.key).is_none() && self.settings.maintenance.preserve_recent.is_some_and(is_within)
    }

    /// Why nothing that the session owns may go, in the store or outside it.
    pub fn protects(&self, session: &Session) -> Option<Kept> {
        let (agent, facts) = (self.inventory.agent, &session.facts);
        if key::split(&session.key).is_some_and(|(owner, _)| agent != owner) {
            Some(Kept::OtherAgent)
        } else if key::is_main(&session.key) {
            Some(Kept::Main)
        } else if self.settings.keeps_forever(agent, session).is_some() {
            Some(Kept::Forever)
        } else if facts.pinned || facts.held {
            Some(Kept::Pinned)
        } else if facts.running || session.pending_input || self.options.active_keys.contains(&session.key) {
            Some(Kept::InUse)
        } else if facts.model_locked {
            Some(Kept::ModelLocked)
        } else if facts.is_archived() && !self.gateway_may_destroy(session) {
            Some(Kept::Archived)
        } else if self.is_recent(session) {
            Some(Kept::Recent)
        } else if session.cold || session.needs_gateway().is_some() {
            Some(Kept::LeftToGateway)
        } else {
            None
        }
    }

    /// Every key that has a claim to the archive.
    pub fn claimants(&self, archive: &'a StoredArchive) -> Vec<&'a SessionKey> {
        let mut keys: Vec<_> = archive.key.iter().collect();
        for id in ids::ids_in_name(&archive.session_id) {
            keys.extend(self.users(id).iter().chain(self.holders.get(id)).copied());
        }
        keys
    }

    pub fn protects_archive(&self, archive: &StoredArchive, claimants: &[&SessionKey]) -> Option<Kept> {
        // A reset leaves its session alive, so a file that nobody claims could be any session's.
        if claimants.is_empty() && archive.is_of_reset() && self.has_marked_sessions {
            return Some(Kept::UnknownOwner);
        }
        claimants.iter().find_map(|&key| match self.session(key) {
            Some(session) => self.protects(session),
            None if self.inventory.unreadable.contains(key) => Some(Kept::UnknownOwner),
            None => self.protects(&Session::new(key.clone(), Facts::default())),
        })
    }
}
