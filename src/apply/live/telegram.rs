//! Telegram messages that were cut off before their session showed any trace of them.
//!
//! The adapter's cache also holds what the gateway turned away or let pass. So a message from it is answered
//! only if the config plainly admits it and asks for an answer.

use serde_json::Value;

use super::Live;
use crate::base::Result;
use crate::journal::Watch;
use crate::owner::{Site, TelegramMessage, paired_senders};
use crate::policy::admission::{self, Standing};
use crate::policy::delivery::Address;
use crate::policy::message::{Chat, Peer, PeerKind};
use crate::policy::turn::Turn;
use crate::policy::{Entry, Millis, ids};

const CHANNEL: &str = "telegram";

pub struct Received {
    pub id: String,
    pub chat_id: String,
    pub text: String,
    pub received_at: Millis,
    chat: Chat,
    topic: Option<String>,
    /// It replies to a bot, or names one. Every bot's name ends in "bot".
    addresses_a_bot: bool,
}

/// The messages for the watched session that arrived around the call.
pub fn received(live: &Live, watch: &Watch) -> Result<Vec<Received>> {
    let is_for_session = |message: &Received| {
        let route = live.env.site.settings.routing.route_chat(&message.chat, None);
        route.is_ok_and(|route| route.agent == watch.agent && route.key == watch.key)
    };
    let cached = live.inbox.telegram_messages(watch.since)?;
    Ok(cached
        .iter()
        .filter(|cached| cached.received_at <= watch.until)
        .filter_map(Received::parse)
        .filter(is_for_session)
        .collect())
}

impl Received {
    /// `None` for a bot's message, a command, or one without text.
    fn parse(cached: &TelegramMessage) -> Option<Self> {
        let message = &cached.message;
        let number = |value: &Value| value.as_i64().map(|number| number.to_string());
        let text = message["text"].as_str().or(message["caption"].as_str()).and_then(ids::non_blank)?;
        if message["from"]["is_bot"] != false || text.starts_with('/') {
            return None;
        }
        let chat_id = number(&message["chat"]["id"])?;
        let is_direct = message["chat"]["type"] == "private";
        let is_forum = message["chat"]["is_forum"] == true;
        // A forum's messages without a topic are in its general one, number 1.
        let topic =
            number(&message["message_thread_id"]).filter(|_| is_direct || is_forum).or(is_forum.then(|| "1".into()));
        let whole_chat = Peer { kind: if is_direct { PeerKind::Direct } else { PeerKind::Group }, id: chat_id.clone() };
        let mut chat = Chat {
            channel: CHANNEL.into(),
            account: ids::account_id(&cached.account),
            peer: Some(whole_chat.clone()),
            sender_id: number(&message["from"]["id"]),
            sender_name: message["from"]["first_name"].as_str().map(str::to_owned),
            ..Chat::default()
        };
        match &topic {
            Some(topic) if is_direct => chat.thread_id = Some(format!("{chat_id}:{topic}")),
            Some(topic) => {
                chat.peer = Some(Peer { kind: PeerKind::Group, id: format!("{chat_id}:topic:{topic}") });
                chat.parent_peer = Some(whole_chat);
            }
            None => {}
        }
        let mut words = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == '@'));
        let addresses_a_bot = message["reply_to_message"]["from"]["is_bot"] == true
            || words.any(|word| word.starts_with('@') && word.to_ascii_lowercase().ends_with("bot"));
        let (id, text) = (number(&message["message_id"])?, text.to_owned());
        Some(Self { id, chat_id, text, received_at: cached.received_at, chat, topic, addresses_a_bot })
    }

    pub fn would_be_answered(&self, site: &Site, entry: Option<&Entry>) -> Result<bool> {
        let paired = paired_senders(site, CHANNEL, &self.chat.account)?;
        let standing = admission::admit(&site.settings.doors, &self.chat, &paired);
        Ok(standing.is_ok_and(|standing| standing != Standing::Vouched)
            && (self.chat.is_direct() || self.addresses_a_bot || self.needs_no_mention(site, entry)))
    }

    /// The most specific setting decides.
    fn needs_no_mention(&self, site: &Site, entry: Option<&Entry>) -> bool {
        let channel = &site.config.root().raw()["channels"][CHANNEL];
        let groups = channel["accounts"][&self.chat.account].get("groups").unwrap_or(&channel["groups"]);
        let setting = |block: &Value| block["requireMention"].as_bool();
        let in_topic = self.topic.as_ref().and_then(|topic| setting(&groups[&self.chat_id]["topics"][topic]));
        let by_session = entry.and_then(|entry| entry.text("groupActivation")).map(|activation| activation != "always");
        in_topic.or(by_session).or(setting(&groups[&self.chat_id])).or(setting(&groups["*"])) == Some(false)
    }

    pub fn turn(&self) -> Turn {
        let chat = &self.chat;
        Turn::cut_off(chat.sender_name.as_deref(), chat.sender_id.as_deref(), &self.text, Address::of_chat(chat))
    }
}
