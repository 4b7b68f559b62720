//! Which call takes a message into a running gateway: its own, or the plugin's.

use serde_json::Value;

use super::Settings;
use super::arrival::Arrival;
use super::commands::Command;
use super::delivery::Address;
use super::live::GET_PLUGIN;
use super::message::Chat;
use crate::model::AgentId;

/// What the plugin needs to run a turn under its sender's id.
pub struct AsSender<'a> {
    pub id: &'a str,
    pub chat: &'a Chat,
    pub address: Address,
    pub tool_policy: Option<&'a Value>,
    /// The gateway's own call would give them tools that they must not have.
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
    let sender = chat.writer().zip(Address::of_chat(chat)).filter(|_| !chat.channel.is_empty());
    match (sender, limits) {
        (None, None) => Ok(None),
        (None, Some(limits)) => Err(format!("{} limits its sender's tools; give channel and peer", limits.source)),
        // A file in the spool is no proof that the owner wrote it.
        (Some(_), None) if settings.sender_limits.may_be_owner(chat) => Ok(None),
        (Some((id, address)), limits) if has_plugin => {
            let has_own_limits = limits.is_some();
            let tool_policy = limits.and_then(|limits| limits.tool_policy);
            Ok(Some(AsSender { id, chat, address, tool_policy, has_own_limits }))
        }
        (Some(_), None) => Ok(None),
        (Some(_), Some(limits)) => Err(format!(
            "{} limits its sender's tools, which only the plugin can keep to; {GET_PLUGIN}; then retry it",
            limits.source
        )),
    }
}
