//! Whether a spooled message's turn runs under its sender's id. The gateway's `agent` call has no sender, so it
//! would pass over a tool rule that is theirs.

use std::collections::HashMap;

use serde_json::Value;

use super::channels::{self, Admission};
use super::message::Chat;
use crate::model::AgentId;
use crate::model::ids::{canonical_channel, fold};

/// Whom a key of `toolsBySender` names, in the order in which the gateway looks for a match. All text is folded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    OnChannel { channel: String, id: String },
    Id(String),
    Phone(String),
    Username(String),
    Name(String),
    Anyone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chats {
    All,
    Dms,
    Rooms,
}

/// Where a `toolsBySender` stands. A rule for one room is taken to bear on all of its channel's.
#[derive(Clone, Debug)]
pub struct Scope {
    pub agent: Option<AgentId>,
    pub channel: Option<String>,
    pub chats: Chats,
}

#[derive(Clone, Debug)]
pub struct SenderRule {
    /// Its place in the config.
    pub source: String,
    pub scope: Scope,
    pub who: Who,
}

/// One entry of Telegram's `direct`. The adapter applies it, so a turn that passes the adapter has to bring it along.
#[derive(Clone, Debug)]
pub struct DmTools {
    pub source: String,
    pub tools: Option<Value>,
    pub by_sender: Vec<(Who, Value)>,
}

#[derive(Clone, Debug, Default)]
pub struct SenderLimits {
    pub rules: Vec<SenderRule>,
    /// By account, where `None` is the channel's top, and then by chat or `*`.
    pub telegram_dms: HashMap<Option<String>, HashMap<String, DmTools>>,
    /// `commands.ownerAllowFrom`, folded.
    pub owners: Vec<String>,
}

/// What it takes to hold a sender to their limits.
#[derive(Debug, PartialEq)]
pub struct OwnLimits<'a> {
    pub source: &'a str,
    pub tool_policy: Option<&'a Value>,
}

impl Who {
    pub fn parse(key: &str) -> Self {
        let key = fold(key);
        let bare = |text: &str| text.trim().trim_start_matches('@').to_owned();
        match key.split_once(':') {
            Some(("channel", rest)) => {
                let (channel, id) = rest.split_once(':').unwrap_or_default();
                Self::OnChannel { channel: canonical_channel(channel), id: bare(id) }
            }
            Some(("id", id)) => Self::Id(bare(id)),
            Some(("e164", number)) => Self::Phone(bare(number)),
            Some(("username", name)) => Self::Username(bare(name)),
            Some(("name", name)) => Self::Name(bare(name)),
            _ if key == "*" => Self::Anyone,
            _ => Self::Id(bare(&key)),
        }
    }

    fn is_sender_of(&self, chat: &Chat) -> bool {
        let is = |given: Option<&str>, wanted: &str| given.is_some_and(|it| fold(it).trim_start_matches('@') == wanted);
        match self {
            Self::OnChannel { channel, id } => *channel == canonical_channel(&chat.channel) && is(chat.writer(), id),
            Self::Id(id) | Self::Phone(id) => is(chat.writer(), id),
            Self::Username(name) => is(chat.sender_username.as_deref(), name),
            Self::Name(name) => is(chat.sender_name.as_deref(), name),
            Self::Anyone => true,
        }
    }

    /// The field without which nobody can tell whether this names the message's sender.
    fn missing_field(&self, chat: &Chat) -> Option<&'static str> {
        match self {
            Self::Anyone => None,
            Self::OnChannel { channel, .. } if *channel != canonical_channel(&chat.channel) => None,
            _ if chat.writer().is_none() => Some("sender.id"),
            Self::Username(_) if chat.sender_username.is_none() => Some("sender.username"),
            Self::Name(_) if chat.sender_name.is_none() => Some("sender.name"),
            _ => None,
        }
    }
}

impl Scope {
    fn covers(&self, agent: &AgentId, chat: &Chat) -> bool {
        self.agent.as_ref().is_none_or(|own| own == agent)
            && self.channel.as_ref().is_none_or(|own| *own == canonical_channel(&chat.channel))
            && (self.chats == Chats::All || (self.chats == Chats::Dms) == chat.is_direct())
    }
}

impl SenderLimits {
    /// `None` if a turn with no sender has all the limits that this sender has. The error is the reason for setting
    /// the message aside.
    pub fn of(&self, agent: &AgentId, chat: &Chat) -> Result<Option<OwnLimits<'_>>, String> {
        if chat.peer.is_none() && chat.sender_id.is_none() {
            return Ok(None);
        }
        let mut own_rule = None;
        for rule in self.rules.iter().filter(|rule| rule.who != Who::Anyone && rule.scope.covers(agent, chat)) {
            if let Some(field) = rule.who.missing_field(chat) {
                let source = &rule.source;
                return Err(format!("{source} may limit its sender's tools; give {field}, so that it can be checked"));
            } else if rule.who.is_sender_of(chat) {
                own_rule = own_rule.or(Some(rule));
            }
        }
        Ok(self.of_telegram_dm(chat).or(own_rule.map(|rule| OwnLimits { source: &rule.source, tool_policy: None })))
    }

    fn of_telegram_dm(&self, chat: &Chat) -> Option<OwnLimits<'_>> {
        if channels::named(&chat.channel).admission != Admission::Telegram || !chat.is_direct() {
            return None;
        }
        let dms = self.telegram_dms.get(&Some(chat.account.clone())).or(self.telegram_dms.get(&None))?;
        let dm = dms.get(chat.writer()?).or(dms.get("*"))?;
        let matching = dm.by_sender.iter().filter(|(who, _)| who.is_sender_of(chat));
        let policy = matching.min_by_key(|(who, _)| who).map(|(_, policy)| policy).or(dm.tools.as_ref())?;
        Some(OwnLimits { source: &dm.source, tool_policy: Some(policy) })
    }

    /// Under their own id the gateway would give them an owner's rights. It errs towards yes.
    pub fn may_be_owner(&self, chat: &Chat) -> bool {
        let id = fold(chat.writer().unwrap_or_default());
        self.owners.iter().any(|owner| owner.contains("${") || owner.ends_with(id.trim_start_matches('+')))
    }
}
