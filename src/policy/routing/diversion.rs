//! Conversations that the gateway hands to another session than the bindings give.

use crate::model::ids::canonical_channel;
use crate::policy::admission::{comparable, telegram};
use crate::policy::channels::{self, Naming};
use crate::policy::message::{Chat, Message};

/// A conversation that the gateway takes past routing, to a session or to agents that only it can run.
#[derive(Clone, Debug)]
pub struct Diversion {
    pub channel: String,
    /// `None` is any account.
    pub account: Option<String>,
    pub conversation: String,
    pub by: DivertedBy,
}

#[derive(Clone, Debug)]
pub enum DivertedBy {
    /// With its place in the config.
    AcpBinding(String),
    /// With its place in the config.
    Broadcast(String),
    /// Made from a chat, such as by `/acp spawn` or `/focus`. With the key of the session.
    RunTimeBinding(String),
}

impl Diversion {
    fn takes(&self, chat: &Chat) -> bool {
        let (channel, Some(peer)) = (self.channel.as_str(), &chat.peer) else { return false };
        if channel != canonical_channel(&chat.channel) || self.account.as_ref().is_some_and(|id| *id != chat.account) {
            return false;
        }
        let is = |id: &str| comparable(channel, id) == comparable(channel, &self.conversation);
        let is_parent = chat.parent().is_some_and(|parent| is(&parent.id));
        let is_thread = chat.thread_id.as_deref().or(chat.reply_thread.as_deref()).is_some_and(is);
        match (&self.by, channels::named(channel).naming) {
            // Only a group's topic can be bound in the config.
            (DivertedBy::AcpBinding(_), Naming::Topics) => {
                let (_, topic) = telegram::split_topic(&peer.id);
                topic.is_some() && (is(&peer.id) || is(&peer.id.replace(":topic:", ":")))
            }
            (DivertedBy::RunTimeBinding(_), Naming::Topics) => {
                is(&peer.id) || chat.thread_id.as_ref().is_some_and(|thread| is(&thread.replace(':', ":topic:")))
            }
            (DivertedBy::RunTimeBinding(_), _) => {
                is(&peer.id) || is_thread || chat.dm_parent.as_ref().is_some_and(|room| is(&room.id))
            }
            _ => is(&peer.id) || is_parent || is_thread,
        }
    }

    fn refusal(&self) -> String {
        match &self.by {
            DivertedBy::AcpBinding(source) => format!(
                "{source} binds this conversation to an ACP session, which only the gateway can open; give a sessionKey"
            ),
            DivertedBy::Broadcast(source) => {
                format!("{source} sends this conversation to several agents; give an agentId, once for each")
            }
            DivertedBy::RunTimeBinding(key) => format!(
                "the gateway has bound this conversation to the session {key}; give that or another as sessionKey, or end the binding"
            ),
        }
    }
}

/// Refuses a message that would be routed to a session in which the gateway does not keep its conversation.
pub fn refuse_diverted(diversions: &[Diversion], message: &Message) -> Result<(), String> {
    let is_routed = message.session_key.is_none() && message.agent_id.is_none();
    let Some(chat) = message.chat().filter(|_| is_routed) else { return Ok(()) };
    diversions.iter().find(|diversion| diversion.takes(chat)).map_or(Ok(()), |diversion| Err(diversion.refusal()))
}
