//! The key that an old entry gets in the database.

use super::fields::word;
use crate::config::layout::Owners;
use crate::model::{AgentId, Entry, SessionId, SessionKey, ids, key};
use crate::policy::channels::WHATSAPP;

pub(super) struct RepairedKey {
    pub agent: AgentId,
    pub name: SessionKey,
    /// It named an agent that never reads this index.
    pub is_stray: bool,
}

impl Owners {
    /// The canonical form of a key that an entry refers to, which may be another agent's.
    pub(super) fn related_key(&self, written: &str) -> SessionKey {
        let folded = key::normalise_case(written);
        match key::split(&folded) {
            Some((agent, rest)) => SessionKey::new(format!("agent:{}:{}", ids::agent_id(agent), ids::trim(rest))),
            None if folded == key::GLOBAL || folded == "unknown" => folded,
            None => key::normalise_case(&format!("agent:{}:{}", self.home, ids::trim(written))),
        }
    }

    pub(super) fn key(&self, written: &str, entry: &Entry, session_id: &SessionId) -> RepairedKey {
        let (home, folded) = (&self.home, ids::fold(written));
        let name = if folded.is_empty() {
            recovered_key(home, session_id)
        } else if folded.starts_with("group:") || folded.starts_with("channel:") {
            // The oldest keys of rooms did not name their channel.
            let whatsapp = folded.ends_with("@g.us").then(|| WHATSAPP.to_owned());
            let named =
                ["channel", "provider", "lastChannel", "lastProvider"].iter().find_map(|field| word(entry, field));
            self.related_key(&format!("{}:{}", whatsapp.or(named).as_deref().unwrap_or("unknown"), ids::trim(written)))
        } else {
            self.related_key(written)
        };
        let (agent, name, is_stray) = match key::split(&name) {
            None => (home.clone(), name.clone(), false),
            Some((agent, _)) if home == agent || self.others.contains(agent) => {
                (AgentId::new(agent), name.clone(), false)
            }
            Some((ids::MAIN_AGENT, "main")) => (home.clone(), key::main_of(home), false),
            // No message could reach it before. Under this agent's own key it would be shown to someone new.
            Some((agent, rest)) => (home.clone(), recovered_key(home, &format!("{agent}:{rest}")), true),
        };
        RepairedKey { agent, name, is_stray }
    }
}

pub fn recovered_key(agent: &AgentId, name: &str) -> SessionKey {
    SessionKey::new(format!("agent:{agent}:recovered:{}", name.to_lowercase()))
}

/// Whether an import made the key up, for a transcript that no entry had.
pub fn is_recovered(key: &SessionKey) -> bool {
    key::rest(key).starts_with("recovered:")
}
