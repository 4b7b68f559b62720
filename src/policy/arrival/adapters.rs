//! What a channel's adapter does around the bindings: it names the conversation, and lets the sender in or not.

use crate::model::ids::{DEFAULT_ACCOUNT, canonical_channel, non_blank};
use crate::policy::Settings;
use crate::policy::admission::{self, RoomSessions, SenderList, SenderRights, telegram};
use crate::policy::delivery::bare_id;
use crate::policy::message::{Chat, Message, Peer, PeerKind, Source};
use crate::policy::routing::{MatchedBy, Route, Unroutable, refuse_diverted};

impl Settings {
    /// `paired` holds the senders whom the operator approved on this account.
    /// The error is the reason for setting the message aside, with its fix.
    pub fn admit(&self, chat: &Chat, paired: &SenderList) -> Result<SenderRights, String> {
        let is_unbound = self.routing.is_unbound_telegram_account(chat);
        let account = if is_unbound { telegram::Account::Unbound } else { telegram::Account::Routed };
        admission::admit(&self.access_rules, account, chat, paired)
    }

    /// Also rewrites the message's account, peer and thread as the channel's adapter would give them.
    /// `run_id` names a cron run whose message has no id of its own.
    pub fn route(&self, message: &mut Message, run_id: impl FnOnce() -> String) -> Result<Route, Unroutable> {
        if let Source::Chat(chat) = &mut message.source {
            if chat.peer.is_none() && message.session_key.is_none() && non_blank(&message.text).is_some() {
                return Err("there is no peer, so nothing says whose message this is; \
                    write \"peer\":{\"kind\":\"direct\",\"id\":\"42\"}, or give a sessionKey"
                    .to_owned()
                    .into());
            }
            self.name_conversation(chat)?;
        }
        if let Some(chat) = &mut message.reply_to {
            self.name_account(chat);
        }
        // A retried cron run goes on in its own session.
        let first_run = message.failed_turn.as_ref().map(|failed| failed.marker.clone());
        let run_id = || first_run.unwrap_or_else(run_id);
        refuse_diverted(&self.routing.diversions, message)?;
        let is_routed = message.session_key.is_none() && message.agent_id.is_none();
        if let Some(chat) = message.chat().filter(|chat| is_routed && chat.channel == "telegram")
            && let Some(agent) =
                admission::access(&self.access_rules, chat).and_then(|access| telegram::topic_agent(access, chat))
        {
            return Ok(Route { matched_by: MatchedBy::Topic, ..self.routing.route_chat(chat, Some(agent))? });
        }
        self.routing.route(message, run_id)
    }

    fn name_account(&self, chat: &mut Chat) {
        let channel = canonical_channel(&chat.channel);
        if let Some(accounts) = self.access_rules.get(&channel).filter(|_| chat.account == DEFAULT_ACCOUNT) {
            chat.account.clone_from(&accounts.unnamed_account);
        }
    }

    fn name_conversation(&self, chat: &mut Chat) -> Result<(), String> {
        self.name_account(chat);
        match canonical_channel(&chat.channel).as_str() {
            "telegram" => name_telegram_topic(chat),
            "feishu" => self.name_feishu_session(chat),
            _ => Ok(()),
        }
    }

    /// Feishu can give each sender or topic in a room a session of its own.
    fn name_feishu_session(&self, chat: &mut Chat) -> Result<(), String> {
        let access = admission::access(&self.access_rules, chat);
        let (Some(access), Some(peer)) = (access, chat.peer.as_mut().filter(|peer| peer.kind != PeerKind::Direct))
        else {
            return Ok(());
        };
        let room = Peer { kind: peer.kind, id: peer.id.split(':').next().unwrap_or_default().to_owned() };
        let entry = access.rooms.entries.get(&room.id).or(access.rooms.wildcard());
        let sessions = entry.and_then(|entry| entry.sessions).or(access.room_sessions).unwrap_or(RoomSessions::One);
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
                format!("groupSessionScope under {} gives each sender a session; give sender.id", access.source)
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
