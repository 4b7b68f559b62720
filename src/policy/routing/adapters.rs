//! What a channel's adapter does around the bindings: it names the conversation, and may hand it to another session.

use super::{MatchedBy, Route};
use crate::policy::Settings;
use crate::policy::admission::{self, RoomSessions, comparable, telegram};
use crate::policy::delivery::bare_id;
use crate::policy::ids::{DEFAULT_ACCOUNT, canonical_channel, non_blank};
use crate::policy::message::{Chat, Message, Peer, PeerKind, Source};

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
        let is_parent = chat.parent_peer.as_ref().is_some_and(|parent| is(&parent.id));
        match (&self.by, channel) {
            // Only a group's topic can be bound in the config.
            (DivertedBy::AcpBinding(_), "telegram") => {
                let (_, topic) = telegram::split_topic(&peer.id);
                topic.is_some() && (is(&peer.id) || is(&peer.id.replace(":topic:", ":")))
            }
            (DivertedBy::RunTimeBinding(_), "telegram") => {
                is(&peer.id) || chat.thread_id.as_ref().is_some_and(|thread| is(&thread.replace(':', ":topic:")))
            }
            (DivertedBy::RunTimeBinding(_), _) => is(&peer.id) || chat.thread_id.as_deref().is_some_and(is),
            _ => is(&peer.id) || is_parent || chat.thread_id.as_deref().is_some_and(is),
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

impl Settings {
    /// Also rewrites the message's account, peer and thread as the channel's adapter would give them.
    /// `run_id` names a cron run whose message has no id of its own.
    pub fn route(&self, message: &mut Message, run_id: impl FnOnce() -> String) -> Result<Route, String> {
        if let Source::Chat(chat) = &mut message.source {
            if chat.peer.is_none() && message.session_key.is_none() && non_blank(&message.text).is_some() {
                return Err("there is no peer, so nothing says whose message this is; \
                    write \"peer\":{\"kind\":\"direct\",\"id\":\"42\"}, or give a sessionKey"
                    .into());
            }
            self.name_conversation(chat)?;
        }
        refuse_diverted(&self.routing.diversions, message)?;
        let is_routed = message.session_key.is_none() && message.agent_id.is_none();
        if let Some(chat) = message.chat().filter(|chat| is_routed && chat.channel == "telegram")
            && let Some(agent) = admission::door(&self.doors, chat).and_then(|door| telegram::topic_agent(door, chat))
        {
            return Ok(Route { matched_by: MatchedBy::Topic, ..self.routing.route_chat(chat, Some(agent))? });
        }
        self.routing.route(message, run_id)
    }

    fn name_conversation(&self, chat: &mut Chat) -> Result<(), String> {
        let channel = canonical_channel(&chat.channel);
        if let Some(doors) = self.doors.get(&channel).filter(|_| chat.account == DEFAULT_ACCOUNT) {
            chat.account.clone_from(&doors.unnamed_account);
        }
        match channel.as_str() {
            "telegram" => name_telegram_topic(chat),
            "feishu" => self.name_feishu_session(chat),
            _ => Ok(()),
        }
    }

    /// Feishu can give each sender or topic in a room a session of its own.
    fn name_feishu_session(&self, chat: &mut Chat) -> Result<(), String> {
        let door = admission::door(&self.doors, chat);
        let (Some(door), Some(peer)) = (door, chat.peer.as_mut().filter(|peer| peer.kind != PeerKind::Direct)) else {
            return Ok(());
        };
        let room = Peer { kind: peer.kind, id: peer.id.split(':').next().unwrap_or_default().to_owned() };
        let entry = door.rooms.entries.get(&room.id).or(door.rooms.wildcard());
        let sessions = entry.and_then(|entry| entry.sessions).or(door.room_sessions).unwrap_or(RoomSessions::One);
        if sessions == RoomSessions::One {
            return Ok(());
        }
        chat.to.get_or_insert_with(|| room.id.clone());
        if sessions != RoomSessions::BySender
            && peer.id == room.id
            && let Some(topic) = chat.thread_id.take()
        {
            peer.id = format!("{}:topic:{topic}", room.id);
            chat.parent_peer = Some(room);
        }
        if sessions != RoomSessions::ByTopic && !peer.id.contains(":sender:") {
            let sender = chat.sender_id.as_ref().ok_or_else(|| {
                format!("groupSessionScope under {} gives each sender a session; give sender.id", door.source)
            })?;
            peer.id = format!("{}:sender:{sender}", peer.id);
        }
        Ok(())
    }
}

/// A group's topic is a peer of its own, with the group as its parent. A DM's topic is the thread `<chat>:<topic>`.
fn name_telegram_topic(chat: &mut Chat) -> Result<(), String> {
    let Some(peer) = &mut chat.peer else { return Ok(()) };
    let id = bare_id("tg", bare_id("telegram", &peer.id)).to_owned();
    let (chat_id, in_peer) = telegram::split_topic(&id);
    let thread = chat.thread_id.as_deref().and_then(|thread| thread.rsplit(':').next());
    if in_peer.is_some() && thread.is_some() && in_peer != thread {
        return Err("peer.id and threadId name different topics; give one of them".into());
    }
    let topic = in_peer.or(thread).map(str::to_owned);
    if peer.kind == PeerKind::Direct {
        if chat_id.starts_with('-') {
            return Err("on Telegram a negative peer.id is a group's; give peer.kind \"group\"".into());
        }
        peer.id = chat_id.to_owned();
        chat.thread_id = topic.map(|topic| format!("{chat_id}:{topic}"));
    } else if let Some(topic) = topic {
        peer.id = if in_peer.is_some() { id.clone() } else { format!("{chat_id}:topic:{topic}") };
        chat.parent_peer = Some(Peer { kind: PeerKind::Group, id: chat_id.to_owned() });
        chat.thread_id = None;
    } else {
        peer.id = id;
    }
    Ok(())
}
