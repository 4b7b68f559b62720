//! Where a session's replies go.

use serde_json::{Value, json};

use super::channels::{self, Naming};
use super::message::{Chat, Message, PeerKind};
use crate::model::Entry;
use crate::model::ids::DEFAULT_ACCOUNT;

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Address {
    pub channel: String,
    pub account: String,
    pub to: String,
    pub thread_id: Option<String>,
    pub kind: PeerKind,
    /// In a DM, the person, where `to` does not name them.
    pub from: Option<String>,
}

impl Address {
    /// `None` for a message with neither a peer nor a `to`.
    pub fn of_chat(chat: &Chat) -> Option<Self> {
        let peer = chat.peer.as_ref().map(|peer| peer.id.as_str());
        let channel = channels::named(&chat.channel);
        // A topic is a peer of its own for routing, but a thread of its chat for replies.
        let topic = peer.filter(|_| channel.naming == Naming::Topics).and_then(|id| id.rsplit_once(":topic:"));
        let usual = |id| format!("{}{id}", channel.address_prefixes.of(chat.kind()));
        let to = chat.to.clone().or_else(|| topic.map(|(id, _)| id).or(peer).map(usual))?;
        let as_room = peer.filter(|_| channel.naming == Naming::ThreadsAreRooms && chat.parent_peer.is_some());
        let thread = chat.thread_id.as_deref().or(chat.reply_thread.as_deref()).map(|id| match channel.naming {
            Naming::Topics => id.rsplit(':').next().unwrap_or(id),
            _ => id,
        });
        let thread_id = thread.or(topic.map(|(_, topic)| topic)).or(as_room).map(str::to_owned);
        let from = peer.filter(|peer| chat.is_direct() && *peer != bare_id(&chat.channel, &to)).map(str::to_owned);
        Some(Self {
            channel: chat.channel.clone(),
            account: chat.account.clone(),
            to,
            thread_id,
            kind: chat.kind(),
            from,
        })
    }

    /// The same person's DMs on another channel.
    pub fn docked(channel: &str, to: &str) -> Self {
        Self {
            channel: channel.into(),
            account: DEFAULT_ACCOUNT.into(),
            to: to.into(),
            thread_id: None,
            kind: PeerKind::Direct,
            from: None,
        }
    }

    /// The stored route, if it leads to a channel.
    pub fn of_entry(entry: &Entry) -> Option<Self> {
        let delivery: Entry = entry.get("delivery")?;
        let context: Value = delivery.get("context")?;
        let text = |field: &str| {
            context[field].as_str().map(str::to_owned).or_else(|| context[field].as_number().map(|n| n.to_string()))
        };
        let (channel, to) = (text("channel")?, text("to")?);
        let kind = entry.text("chatType").and_then(|kind| PeerKind::parse(&kind).ok()).unwrap_or(PeerKind::Direct);
        let agrees = |origin: &Entry| {
            origin.text("provider").as_ref() == Some(&channel) && origin.text("to").as_ref() == Some(&to)
        };
        let from = delivery
            .get("origin")
            .filter(|origin| kind == PeerKind::Direct && agrees(origin))
            .and_then(|origin| origin.text("from"));
        let from = from.map(|from| bare_id(&channel, &from).to_owned()).filter(|from| from != bare_id(&channel, &to));
        let account = text("accountId").unwrap_or_else(|| DEFAULT_ACCOUNT.into());
        Some(Self { channel, account, to, thread_id: text("threadId"), kind, from })
    }

    /// The person or room, without the channel's prefixes.
    pub fn peer_id(&self) -> &str {
        self.from.as_deref().unwrap_or_else(|| bare_id(&self.channel, &self.to))
    }

    /// Makes this the entry's route. An unchanged route is left with whatever else the gateway stored in it.
    pub fn store_in(&self, entry: &mut Entry) {
        if Self::of_entry(entry).as_ref() == Some(self) {
            return;
        }
        let (channel, account, to) = (&self.channel, &self.account, &self.to);
        let mut delivery = json!({
            "kind": "external",
            "route": {"channel": channel, "accountId": account, "target": {"to": to}},
            "context": {"channel": channel, "to": to, "accountId": account},
            "origin": {"provider": channel, "to": to, "accountId": account, "chatType": self.kind},
        });
        if let Some(thread) = &self.thread_id {
            delivery["route"]["thread"] = json!({"id": thread});
            delivery["context"]["threadId"] = json!(thread);
            delivery["origin"]["threadId"] = json!(thread);
        }
        if let Some(from) = &self.from {
            delivery["origin"]["from"] = json!(from);
        }
        entry.set("delivery", delivery);
        entry.set("chatType", self.kind);
        if self.kind != PeerKind::Direct {
            entry.set("groupId", self.peer_id());
        }
    }
}

impl Message {
    pub fn reply_address(&self) -> Option<Address> {
        self.chat().or(self.reply_to.as_deref()).and_then(Address::of_chat)
    }
}

/// An address without its `<channel>:` and `user:`-like prefixes.
pub fn bare_id<'a>(channel: &str, address: &'a str) -> &'a str {
    let strip = |text: &'a str, prefixes: &[&str]| match text.split_once(':') {
        Some((head, tail)) if !tail.is_empty() && prefixes.iter().any(|prefix| prefix.eq_ignore_ascii_case(head)) => {
            tail
        }
        _ => text,
    };
    strip(strip(address, &[channel]), &["user", "channel", "group", "conversation", "room", "dm", "thread"])
}
