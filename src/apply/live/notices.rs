//! Puts system events in the gateway's queue for their sessions.

use serde_json::json;

use super::Live;
use crate::apply::Env;
use crate::base::{Error, Result};
use crate::gateway::rpc::calls::{SystemEvent, Wake};
use crate::journal::{ChangeKind, Effects, Notice};
use crate::model::time::iso;
use crate::model::{SessionKey, key};
use crate::spool::{Item, Place, Queue, Refused};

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

    /// Moves the notices that were queued while no gateway ran into the gateway's own queue.
    pub fn hand_over_notices(env: Env) -> Result<()> {
        for agent in env.journal.agents_with_notices()? {
            Live::open(env, &env.directory.layout.store(&agent))?.hand_over_own_notices()?;
        }
        Ok(())
    }

    fn hand_over_own_notices(&self) -> Result<()> {
        let (journal, agent) = (self.env.journal, self.agent());
        for key in journal.keys_with_notices(agent)? {
            if self.env.must_stop() {
                break;
            }
            let mut effects = Effects { cleared_notices: vec![key.clone()], ..Effects::default() };
            let mut refused = Vec::new();
            for (number, notice) in (1..).zip(journal.notices(agent, &key)?) {
                let (change_kind, fate) = match self.send_notice(&key, &notice.text)? {
                    Ok(()) => (ChangeKind::Notice, "put in the gateway's queue".to_owned()),
                    Err(reason) => {
                        refused.push(self.refused_notice(&key, number, &notice, &reason));
                        (ChangeKind::SetAside, reason)
                    }
                };
                let reason = format!("an event from while the gateway was down; {fate}");
                effects.records.push(self.env.record(&key, change_kind, "handover", reason, None));
            }
            // The copy is durable before the journal forgets the notices.
            if !refused.is_empty() {
                let queue = Queue::at(&self.env.directory.paths);
                queue.create()?;
                queue.set_aside(refused)?;
                queue.sync_set_aside()?;
            }
            journal.record(agent, &effects)?;
        }
        Ok(())
    }

    /// A queued notice as a spool message again, so that it can be retried.
    fn refused_notice(&self, key: &SessionKey, number: u64, notice: &Notice, reason: &str) -> Refused {
        let (agent, at) = (self.agent(), iso(notice.at));
        let json = json!({"kind": "system", "agentId": agent, "sessionKey": key, "timestamp": at, "text": notice.text});
        let (place, item) = (Place { file_id: 0, number }, Item::Json(json.to_string()));
        Refused { source: "queued-notices".into(), place, item, reason: reason.to_owned(), has_failed_turn: false }
    }
}
