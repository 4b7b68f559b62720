//! The operator's own retention rules. The first that matches a session decides for it.

use wildmatch::WildMatch;

use super::Session;
use crate::model::ids::canonical_channel;
use crate::model::key::{self, Kind};
use crate::model::units::show_duration;
use crate::model::{AgentId, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Disposal {
    Archive,
    Delete,
    /// Deleted, and then removed from every place that holds it.
    Erase,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    For(Span),
    /// The newest runs of each cron job.
    Last(usize),
    Forever,
}

/// Which sessions a rule is for. An empty list selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub kinds: Vec<Kind>,
    pub agents: Vec<AgentId>,
    pub channels: Vec<String>,
    pub keys: Vec<WildMatch>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub selector: Selector,
    pub keep: Keep,
    /// `None` archives conversations and deletes automation.
    pub disposal: Option<Disposal>,
}

/// A pattern may leave out `agent:<id>:`.
pub fn matches_key(pattern: &WildMatch, key: &str) -> bool {
    pattern.matches(key) || pattern.matches(key::rest(key))
}

impl Selector {
    pub fn selects_all(&self) -> bool {
        self.kinds.is_empty() && self.agents.is_empty() && self.channels.is_empty() && self.keys.is_empty()
    }

    /// False if its kinds, or its keys, are all automation.
    pub fn may_select_chats(&self) -> bool {
        let is_chat = |kind: &Kind| matches!(kind, Kind::Direct | Kind::Group | Kind::Thread | Kind::Other);
        let may_be_chat = |glob: &WildMatch| {
            let pattern = glob.pattern().to_lowercase();
            key::automation(&format!("agent:any:{}", key::rest(&pattern))).is_none()
        };
        (self.kinds.is_empty() || self.kinds.iter().any(is_chat))
            && (self.keys.is_empty() || self.keys.iter().any(may_be_chat))
    }

    pub fn matches(&self, agent: &AgentId, session: &Session) -> bool {
        let key = session.key.as_str();
        let on_channel =
            || session.channel().is_some_and(|channel| self.channels.contains(&canonical_channel(channel)));
        (self.kinds.is_empty() || self.kinds.contains(&session.kind()))
            && (self.agents.is_empty() || self.agents.iter().any(|id| id == agent))
            && (self.channels.is_empty() || on_channel())
            && (self.keys.is_empty() || self.keys.iter().any(|glob| matches_key(glob, key)))
    }
}

impl Rule {
    pub fn matches(&self, agent: &AgentId, session: &Session) -> bool {
        self.selector.matches(agent, session)
            && (!matches!(self.keep, Keep::Last(_)) || key::cron_run_job(&session.key).is_some())
    }

    pub fn describe(&self) -> String {
        let keeps = match self.keep {
            Keep::For(age) => format!("for {} after their last use", show_duration(age)),
            Keep::Last(count) => format!("while they are among a job's last {count} runs"),
            Keep::Forever => "for ever".to_owned(),
        };
        format!("{} keeps such sessions {keeps}", self.name)
    }
}

/// An entry of `retention.text`.
#[derive(Clone, Debug)]
pub struct TextRule {
    pub name: String,
    pub selector: Selector,
    pub older_than: Span,
}

impl TextRule {
    pub fn describe(&self) -> String {
        format!("{} keeps a conversation for {} after its last message", self.name, show_duration(self.older_than))
    }
}
