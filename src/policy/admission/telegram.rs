//! Who Telegram's adapter lets in. `tests/gateway/test_admission.py` compares this with the adapter itself.

use super::{
    Admittance, ChannelAccess, DmPolicy, Room, SenderList, SenderRights, admit_dm, open_to_guests, require_listed,
    require_member, rooms_disabled,
};
use crate::model::AgentId;
use crate::policy::channels::GroupPolicy;
use crate::policy::message::{Chat, PeerKind};

/// Whether the bindings give an account's messages an agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Account {
    Routed,
    Unbound,
}

/// The chat and the topic of a peer id such as `-100:topic:3`. The DMs to a channel have `direct-topic`.
pub fn split_topic(peer: &str) -> (&str, Option<&str>) {
    match peer.split_once(":topic:").or_else(|| peer.split_once(":direct-topic:")) {
        Some((chat, topic)) => (chat, Some(topic)),
        None => (peer, None),
    }
}

/// The config's entries for where a message was written.
pub struct ChatEntries<'a> {
    /// An entry for the chat replaces `*` whole.
    chat: Option<&'a Room>,
    is_listed_by_id: bool,
    /// An entry for the topic takes what it leaves out from `*`.
    topic: Option<Room>,
}

impl<'a> ChatEntries<'a> {
    pub fn of(access: &'a ChannelAccess, chat: &Chat) -> Self {
        let (id, topic) = split_topic(chat.peer.as_ref().map_or("", |peer| &peer.id));
        let topic = topic.or_else(|| chat.thread_id.as_deref()?.rsplit(':').next());
        let chats = if chat.is_direct() { &access.direct } else { &access.rooms };
        let entry = chats.entries.get(id).or(chats.wildcard());
        let topic = entry.zip(topic).and_then(|(entry, topic)| {
            let own = entry.inner.entries.get(topic).or(entry.inner.wildcard())?;
            Some(own.filled_from(entry.inner.wildcard()))
        });
        Self { chat: entry, is_listed_by_id: chats.entries.contains_key(id), topic }
    }

    pub fn innermost_first(&self) -> impl Iterator<Item = &Room> {
        self.topic.iter().chain(self.chat)
    }

    /// It replaces the account's list, even when it is empty.
    fn own_senders(&self) -> Option<&SenderList> {
        self.innermost_first().find_map(|room| room.senders.as_ref())
    }

    fn agent(&self) -> Option<&AgentId> {
        self.topic.as_ref()?.agent.as_ref().filter(|agent| !agent.is_empty())
    }
}

/// The agent that the message's topic names for itself.
pub fn topic_agent(access: &ChannelAccess, chat: &Chat) -> Option<AgentId> {
    ChatEntries::of(access, chat).agent().cloned()
}

/// The policy for this DM. On other channels no DM has one of its own.
pub(super) fn dm_policy(access: &ChannelAccess, chat: &Chat) -> DmPolicy {
    ChatEntries::of(access, chat).chat.and_then(|entry| entry.dm_policy).unwrap_or(access.dm_policy)
}

pub(super) fn admit(access: &ChannelAccess, account: Account, chat: &Chat, paired: &SenderList) -> Admittance {
    let entries = ChatEntries::of(access, chat);
    entries.innermost_first().try_for_each(Room::require_usable)?;
    if let Some(list) = entries.own_senders() {
        require_member(list, chat)?;
    }
    if chat.is_direct() {
        if let Some(entry) = entries.chat.filter(|entry| entry.requires_topic && chat.thread_id.is_none()) {
            return Err(format!("{}.requireTopic is set; give the topic as threadId", entry.source));
        }
        let source =
            entries.chat.filter(|entry| entry.dm_policy.is_some()).map_or(&access.source, |entry| &entry.source);
        return admit_dm(
            dm_policy(access, chat),
            source,
            entries.own_senders().unwrap_or(&access.allow_from),
            chat,
            paired,
        );
    }
    let sender_rights = admit_to_group(access, &entries, chat)?;
    if account == Account::Unbound && entries.agent().is_none() {
        return Err(format!(
            "the Telegram account {} is not the default one and no binding matches, so it takes no groups; add a binding for it",
            chat.account
        ));
    }
    Ok(sender_rights)
}

fn admit_to_group(access: &ChannelAccess, entries: &ChatEntries, chat: &Chat) -> Admittance {
    // A group's own policy cannot lift the account's `disabled`, nor its need to be listed.
    let own_policy = entries.innermost_first().find(|room| room.policy.is_some());
    let policy = own_policy.and_then(|room| room.policy).unwrap_or(access.group_policy);
    if access.group_policy == GroupPolicy::Disabled {
        return Err(rooms_disabled(&access.source));
    } else if let Some(room) = own_policy.filter(|_| policy == GroupPolicy::Disabled) {
        return Err(rooms_disabled(&room.source));
    }
    let must_be_listed =
        access.group_policy == GroupPolicy::Allowlist || !access.rooms.is_empty() || chat.kind() == PeerKind::Channel;
    if must_be_listed && entries.chat.is_none() {
        return Err(access.rooms.not_listed());
    }
    if entries.own_senders().is_some() {
        return Ok(SenderRights::Listed);
    }
    let senders = if access.group_allow_from.is_set { &access.group_allow_from } else { &access.allow_from };
    if policy == GroupPolicy::Open || (entries.is_listed_by_id && senders.is_empty()) {
        open_to_guests(senders, chat)
    } else if senders.is_empty() {
        require_listed(&access.group_allow_from, chat)
    } else {
        require_listed(senders, chat)
    }
}
