//! Which call takes a message into a running gateway: its own, or the plugin's.

use serde_json::Value;

use super::Settings;
use super::arrival::Arrival;
use super::commands::Command;
use super::delivery::Address;
use super::live::GET_PLUGIN;
use super::message::Chat;
use super::room_settings::RoomSettings;
use crate::model::AgentId;

/// What the plugin needs to run a turn under its sender's id.
pub struct AsSender<'a> {
    /// `None` for a stranger's rights, in a room whose skills only the plugin can limit.
    pub id: Option<&'a str>,
    pub chat: &'a Chat,
    pub address: Address,
    pub tool_policy: Option<&'a Value>,
    /// The gateway's own call would give them tools or skills that they must not have.
    pub has_own_limits: bool,
}

/// `None` for the gateway's own call, which gives a stranger's rights. The error is the reason for setting the
/// message aside.
pub fn as_sender<'a>(
    arrival: &Arrival<'a>,
    agent: &AgentId,
    settings: &'a Settings,
    has_plugin: bool,
) -> Result<Option<AsSender<'a>>, String> {
    let Some(chat) = arrival.message.chat().filter(|_| !arrival.text().is_empty()) else { return Ok(None) };
    if let Some(Command::Dock { .. }) = arrival.command {
        let refusal =
            format!("cannot dock: beside a running gateway that needs the plugin; {GET_PLUGIN}; then retry it");
        return if has_plugin { Ok(None) } else { Err(refusal) };
    }
    let limits = settings.sender_limits.of(agent, chat)?;
    let has_skill_list = RoomSettings::of(&settings.access_rules, chat)?.skills.is_some();
    let limit = match &limits {
        Some(limits) => Some(format!("{} limits its sender's tools", limits.source)),
        None => has_skill_list.then(|| format!("its chat's entry under channels.{} limits the skills", chat.channel)),
    };
    // A file in the spool is no proof that the owner wrote it.
    let id = chat.writer().filter(|_| limits.is_some() || !settings.sender_limits.may_be_owner(chat));
    let address = Address::of_chat(chat).filter(|_| !chat.channel.is_empty());
    let has_own_limits = limit.is_some();
    let tool_policy = limits.and_then(|limits| limits.tool_policy);
    let as_sender = address.map(|address| AsSender { id, chat, address, tool_policy, has_own_limits });
    match (as_sender, limit) {
        (as_sender, None) => Ok(as_sender.filter(|_| has_plugin && id.is_some())),
        (None, Some(limit)) => Err(format!("{limit}; give channel and peer")),
        (Some(_), Some(limit)) if !has_plugin => {
            Err(format!("{limit}, which only the plugin can keep to; {GET_PLUGIN}; then retry it"))
        }
        // In a DM the gateway takes the address for the sender.
        (Some(_), Some(limit)) if id.is_none() && chat.is_direct() => Err(format!(
            "{limit}, which in a DM takes a turn under the sender's id, and that would have the owner's rights; \
             take `skills` out of that entry, or write on the channel itself"
        )),
        (as_sender, Some(_)) => Ok(as_sender),
    }
}
