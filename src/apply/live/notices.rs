//! Puts a system event in the gateway's queue for a session.

use super::Live;
use crate::base::{Error, Result};
use crate::gateway::rpc::calls::{SystemEvent, Wake};
use crate::model::{SessionKey, key};

impl Live<'_> {
    /// The inner error is why the gateway will not take it. It drops a notice that repeats the one before it, so
    /// sending one again after a crash is harmless.
    pub(super) fn send_notice(&self, key: &SessionKey, text: &str) -> Result<Result<(), String>> {
        let answer = if self.dialect().has_session_events() {
            // A text that begins "Node:" would be read as a device's presence.
            let text = if text.trim_start().starts_with("Node:") { format!("> {text}") } else { text.to_owned() };
            self.call(&SystemEvent { session_key: key, text })?
        } else {
            let session_key = if key::is_main(key) { None } else { Some(key) };
            self.call(&Wake { mode: "next-heartbeat", agent_id: self.agent(), text, session_key })?
        };
        match answer {
            Ok(queued) if queued.ok => Ok(Ok(())),
            Ok(_) => Ok(Err("the gateway queues no events for this kind of session".into())),
            Err(refusal) if refusal.is_unavailable() => {
                Err(Error::try_later(format!("the gateway is not ready: {refusal}")))
            }
            Err(refusal) => Ok(Err(format!("the gateway refused the event: {refusal}"))),
        }
    }
}
