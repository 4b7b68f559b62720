//! The call that starts a turn, and where its reply goes.

use super::Live;
use crate::base::Result;
use crate::gateway::rpc::Answer;
use crate::gateway::rpc::calls::{GatewayRun, ListChannels, ReplyRoute, StartTurn};
use crate::gateway::rpc::plugin_calls::{Sender, SendersChat, StartSendersTurn};
use crate::model::{SessionKey, ids};
use crate::policy::carrier::AsSender;
use crate::policy::delivery::Address;
use crate::policy::message::PeerKind;

/// One try at a turn.
pub(super) struct Start<'a> {
    pub key: &'a SessionKey,
    pub run_id: String,
    pub prompt: String,
    /// Only if the gateway can send to it.
    pub reply_to: Option<&'a Address>,
}

impl Live<'_> {
    pub(super) fn start_as_stranger(&self, start: Start) -> Result<Answer<GatewayRun>> {
        // Left to itself, the gateway falls back on the session's last route, or on the channel's default account.
        let route = match start.reply_to {
            Some(address) => ReplyRoute {
                deliver: true,
                channel: ids::canonical_channel(&address.channel),
                account_id: Some(&address.account),
                to: Some(&address.to),
                thread_id: address.thread_id.as_deref(),
            },
            None => ReplyRoute { deliver: false, channel: "webchat".into(), ..ReplyRoute::default() },
        };
        self.call(&StartTurn {
            agent_id: self.agent(),
            session_key: start.key,
            message: start.prompt,
            idempotency_key: start.run_id,
            route,
        })
    }

    pub(super) fn start_as_sender(&self, start: Start, sender: &AsSender) -> Result<Answer<GatewayRun>> {
        let AsSender { id, chat, address, tool_policy, .. } = sender;
        let channel = ids::canonical_channel(&address.channel);
        let from = match address.kind {
            PeerKind::Direct => format!("{channel}:{id}"),
            room => format!("{channel}:{room}:{}", chat.peer.as_ref().map_or(address.peer_id(), |peer| &peer.id)),
        };
        self.call(&StartSendersTurn {
            session: self.name(start.key),
            run_id: start.run_id,
            message: start.prompt,
            sender: Sender {
                id,
                name: chat.sender_name.as_deref(),
                username: chat.sender_username.as_deref(),
                e164: id.starts_with('+').then_some(*id),
            },
            chat: SendersChat {
                channel,
                account_id: &address.account,
                kind: address.kind,
                from,
                to: &address.to,
                thread_id: address.thread_id.as_deref(),
                space: chat.guild_id.as_deref().or(chat.team_id.as_deref()),
            },
            deliver: start.reply_to.is_some(),
            tool_policy: *tool_policy,
        })
    }

    /// The address, if the gateway has that very account of that channel.
    pub(super) fn deliverable<'t>(&self, address: Option<&'t Address>) -> Result<Option<&'t Address>> {
        let Some(address) = address else { return Ok(None) };
        let channels = match self.channels.get() {
            Some(channels) => channels,
            None => {
                let channels = self.ask(&ListChannels {})?;
                self.channels.get_or_init(|| channels)
            }
        };
        Ok(channels.can_send(&ids::canonical_channel(&address.channel), &address.account).then_some(address))
    }
}
