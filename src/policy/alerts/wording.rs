//! Commands as the owner can give them, and users' text such that a chat shows it and acts on none of it.

use crate::model::markup::excerpt;
use crate::model::shell::for_shell;
use crate::model::time::Zone;
use crate::model::{AgentId, SessionKey, Timestamp, key};

/// In characters. Keys with a thread and two UUIDs stay under it.
const LONGEST: usize = 200;

pub struct Wording<'a> {
    /// `/warden` is there for the reader.
    pub has_chat_commands: bool,
    pub default_agent: Option<&'a AgentId>,
    pub zone: &'a Zone,
}

/// A key, or the name of a model or a release.
pub(super) fn code(text: &str) -> String {
    excerpt(text, LONGEST)
}

/// It can be copied from a chat, as one word.
fn is_shown_as_it_is(text: &str) -> bool {
    !text.contains(char::is_whitespace) && code(text) == format!("`{text}`")
}

impl Wording<'_> {
    /// Such as "send `/warden reset KEY`". `None` for a key that a chat cannot show as it is: with a character
    /// changed, the command could reach another session.
    pub(super) fn command_on(&self, name: &str, agent: &AgentId, key: &SessionKey) -> Option<String> {
        // Only this key does not name its agent.
        let needs_agent = *key == key::GLOBAL && self.default_agent != Some(agent);
        is_shown_as_it_is(key).then(|| match (self.has_chat_commands, needs_agent) {
            (true, false) => format!("send `/warden {name} {key}`"),
            (false, false) => format!("run `sessionwarden {name} {}`", for_shell(key.as_str())),
            (_, true) => format!("run `sessionwarden {name} {key} --agent {agent}`"),
        })
    }

    /// As [`Self::command_on`]. A budget's name may have spaces.
    pub(super) fn command_on_budget(&self, name: &str, budget: &str) -> Option<String> {
        (code(budget) == format!("`{budget}`")).then(|| match self.has_chat_commands {
            true => format!("send `/warden {name} {budget}`"),
            false => format!("run `sessionwarden {name} {}`", for_shell(budget)),
        })
    }

    /// For the reader to fill in the key.
    pub(super) fn command_on_any(&self, name: &str) -> String {
        format!("`{} {name} KEY`", if self.has_chat_commands { "/warden" } else { "sessionwarden" })
    }

    /// A command that only shows things. `/warden` stands for two of them.
    pub(super) fn list(&self, command: &str) -> String {
        match command {
            "health" | "status" if self.has_chat_commands => "`/warden`".to_owned(),
            _ => format!("`sessionwarden {command}`"),
        }
    }

    pub(super) fn time(&self, at: Timestamp) -> String {
        format!("{} {}", self.zone.show(at), self.zone.name)
    }
}
