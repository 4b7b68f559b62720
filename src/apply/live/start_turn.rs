//! The call that starts a turn, and where its reply goes.

use serde_json::Value;

use super::Live;
use crate::base::Result;
use crate::gateway::rpc::Answer;
use crate::gateway::rpc::calls::{GatewayRun, ListChannels, ReplyRoute, StartTurn};
use crate::gateway::rpc::plugin_calls::{Sender, SendersChat, StartSendersTurn};
use crate::model::{SessionKey, ids};
use crate::policy::carrier::AsSender;
use crate::policy::channels::WEBCHAT;
use crate::policy::delivery::Address;
use crate::policy::message::{Chat, PeerKind};
use crate::policy::room_settings::RoomSettings;

/// One try at a turn.
pub(super) struct Start<'a> {
    pub key: &'a SessionKey,
    pub run_id: String,
    pub prompt: String,
    /// Only if the gateway can send to it.
    pub reply_to: Option<&'a Address>,
    /// Where it was written, unless it is a hook's or a cron job's.
    pub chat: Option<&'a Chat>,
}

fn space_of(chat: &Chat) -> Option<&str> {
    chat.guild_id.as_deref().or(chat.team_id.as_deref())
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
            None => ReplyRoute { deliver: false, channel: WEBCHAT.into(), ..ReplyRoute::default() },
        };
        let room = self.room_settings(start.chat);
        self.call(&StartTurn {
            agent_id: self.agent(),
            session_key: start.key,
            message: start.prompt,
            idempotency_key: start.run_id,
            route,
            group_space: start.chat.and_then(space_of),
            extra_system_prompt: room.prompt.as_deref(),
        })
    }

    pub(super) fn start_as_sender(&self, start: Start, sender: &AsSender) -> Result<Answer<GatewayRun>> {
        let AsSender { id, chat, address, tool_policy, .. } = sender;
        let channel = ids::canonical_channel(&address.channel);
        let from = match address.kind {
            PeerKind::Direct => format!("{channel}:{}", chat.writer().unwrap_or(address.peer_id())),
            room => format!("{channel}:{room}:{}", chat.peer.as_ref().map_or(address.peer_id(), |peer| &peer.id)),
        };
        let (room, label) = (self.room_settings(start.chat), self.stored_label(start.key, address)?);
        self.call(&StartSendersTurn {
            session: self.name(start.key),
            run_id: start.run_id,
            message: start.prompt,
            sender: id.map(|id| Sender {
                id,
                name: chat.sender_name.as_deref(),
                username: chat.sender_username.as_deref(),
                e164: id.starts_with('+').then_some(id),
            }),
            chat: SendersChat {
                channel,
                account_id: &address.account,
                kind: address.kind,
                from,
                to: &address.to,
                thread_id: address.thread_id.as_deref(),
                space: space_of(chat),
                label,
            },
            deliver: start.reply_to.is_some(),
            tool_policy: *tool_policy,
            system_prompt: room.prompt.as_deref(),
            skills: room.skills.as_deref(),
        })
    }

    /// A message whose room is in doubt has been set aside before this.
    fn room_settings(&self, chat: Option<&Chat>) -> RoomSettings {
        chat.and_then(|chat| RoomSettings::of(&self.env.directory.settings.access_rules, chat).ok()).unwrap_or_default()
    }

    /// Only a room's. Several people's DMs can share a session, and its label is then the last writer's.
    fn stored_label(&self, key: &SessionKey, address: &Address) -> Result<Option<String>> {
        if address.kind == PeerKind::Direct {
            return Ok(None);
        }
        let delivery = self.view.entry(key)?.and_then(|entry| entry.get::<Value>("delivery")).unwrap_or_default();
        Ok(delivery["origin"]["label"].as_str().and_then(ids::non_blank).map(str::to_owned))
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
