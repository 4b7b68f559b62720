//! Finds the messages whose turn one of our calls cut off before it produced anything, and has them answered.
//!
//! By how far it had got, such a message is in the transcript with nothing after it, among the inputs that
//! the gateway accepted and never started, or only in the Telegram adapter's cache.

use std::time::{Duration, Instant};

use super::courier::Progress;
use super::guard::WAY_IN;
use super::view::{Event, Said};
use super::{Live, system_now, telegram};
use crate::base::text::printable;
use crate::base::{Result, crash};
use crate::config::jobs::JobName;
use crate::journal::{Deed, Effects, Identity, Watch};
use crate::policy::delivery::Address;
use crate::policy::turn::{HEADER_START, Turn};
use crate::policy::{Entry, key};

/// How long a job stays for its rescues before it leaves them to `spool-ingest`.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(250);

impl Said {
    fn sender(&self) -> Entry {
        self.message.get("__openclaw").unwrap_or_default()
    }

    fn transport(&self, field: &str) -> Option<String> {
        self.sender().get::<Entry>("transport")?.text(field)
    }

    /// Not a heartbeat or a sub-agent's report, which nobody waits on, nor the spool's, which sees to its own.
    fn is_from_a_person(&self) -> bool {
        let provenance = self.message.get::<Entry>("provenance").and_then(|provenance| provenance.text("kind"));
        let text = self.text();
        self.is_from("user")
            && provenance.is_none_or(|kind| kind == "external_user")
            && !text.trim().is_empty()
            && ![HEADER_START, "[OpenClaw ", "[System]"].iter().any(|start| text.starts_with(start))
    }

    /// A reply, or a tool call, whose effects a second run could repeat.
    fn is_output(&self) -> bool {
        let blocks: Vec<Entry> = self.message.get("content").unwrap_or_default();
        let calls_a_tool = blocks.iter().any(|block| block.text("type").as_deref() == Some("toolCall"));
        self.is_from("assistant") && (calls_a_tool || self.message.text("stopReason").as_deref() != Some("aborted"))
    }
}

/// The messages that have no output after them in their own conversation.
fn unanswered(events: &[Event]) -> Vec<&Said> {
    let (mut cut_off, mut waiting) = (Vec::new(), Vec::new());
    for event in events {
        match event {
            Event::Boundary => cut_off.append(&mut waiting),
            Event::Message(said) if said.is_output() => waiting.clear(),
            Event::Message(said) => waiting.extend(said.is_from_a_person().then_some(said)),
        }
    }
    cut_off.extend(waiting);
    cut_off
}

/// The session's route, if that is certainly where the message came from.
fn reply_address(said: &Said, key: &str, entry: Option<&Entry>) -> Option<Address> {
    let (route, sender) = (Address::of_entry(entry?)?, said.sender().text("senderId"));
    let came_by_route = match said.transport("channel") {
        Some(channel) => channel == route.channel,
        // 2026.7 names no channel. There, only a client's message has an idempotency key or lacks a sender block.
        None => said.message.raw("__openclaw").is_some() && said.message.raw("idempotencyKey").is_none(),
    };
    (came_by_route && (!key::is_main(key) || sender.as_deref() == Some(route.peer_id()))).then_some(route)
}

impl Live<'_> {
    /// Moves every watch on. With `to_the_end`, it stays until they are done.
    pub(super) fn attend_to_watches(&self, to_the_end: bool) -> Result<()> {
        let started = Instant::now();
        while self.advance_watches()? && to_the_end {
            if self.env.must_stop() || started.elapsed() > PATIENCE {
                self.env.control.wake(JobName::SpoolIngest);
                break;
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// True while any of this agent's watches is open.
    pub(super) fn advance_watches(&self) -> Result<bool> {
        let mut any_open = false;
        for mut watch in self.env.journal.watches()?.into_iter().filter(|watch| watch.agent == self.agent()) {
            self.record_interrupted_call(&mut watch)?;
            if watch.rescues.is_none() && self.has_settled(&watch)? {
                watch.rescues = Some(self.cut_off(&watch)?.into_iter().map(|turn| (fresh_identity(), turn)).collect());
                self.env.journal.put_watch(&watch, &Effects::default())?;
                crash::point("after-finding-cut-off");
            }
            self.advance_first_rescue(&mut watch)?;
            any_open |= watch.rescues.is_none_or(|rescues| !rescues.is_empty());
        }
        Ok(any_open)
    }

    /// Whether anything at all reached the session around the call. The gateway returns from the call only
    /// when the turns that it aborted have ended, so what they leave behind is there by now.
    pub(super) fn may_have_cut_off(&self, watch: &Watch) -> Result<bool> {
        let is_message = |event: &Event| matches!(event, Event::Message(_));
        Ok(key::automation(&watch.key).is_none()
            && (self.events_around(watch)?.iter().any(is_message)
                || !self.view.unstarted(&watch.key, watch.since)?.is_empty()
                || !telegram::received(self, watch)?.is_empty()))
    }

    fn events_around(&self, watch: &Watch) -> Result<Vec<Event>> {
        self.view.events(&watch.key, std::slice::from_ref(&watch.before.session_id), watch.since)
    }

    /// Whether the gateway has done all that it will do by itself. It retries some messages, and those must
    /// not be answered twice.
    fn has_settled(&self, watch: &Watch) -> Result<bool> {
        let recently = system_now() - WAY_IN;
        if watch.until > recently {
            return Ok(false);
        }
        let session = self.view.session(&watch.key)?.map(|(session, _)| session);
        if session.as_ref().is_some_and(|session| self.awaits_recovery(session)) {
            return Ok(false);
        }
        let (received, arrivals) = (telegram::received(self, watch)?, self.inbox.arrivals(recently)?);
        let in_inbox =
            received.iter().any(|message| arrivals.iter().any(|arrival| arrival.is_in_chat(&message.chat_id)));
        let is_queued = session.is_some_and(|session| session.pending_input);
        // A chat that never pauses must not put the rescue off for good.
        let is_overdue = recently - watch.until > PATIENCE.as_millis() as i64;
        Ok(is_overdue || !(in_inbox || is_queued || self.has_active_run(&watch.key)?))
    }

    fn cut_off(&self, watch: &Watch) -> Result<Vec<Turn>> {
        let (events, unstarted) = (self.events_around(watch)?, self.view.unstarted(&watch.key, watch.since)?);
        let stored = events.iter().filter_map(|event| if let Event::Message(said) = event { Some(said) } else { None });
        let known: Vec<&Said> = stored.chain(&unstarted).filter(|said| said.is_from("user")).collect();
        let entry = self.view.entry(&watch.key)?;
        let received = telegram::received(self, watch)?;

        let mut turns = Vec::new();
        let in_store = unanswered(&events).into_iter().chain(unstarted.iter().filter(|said| said.is_from_a_person()));
        for said in in_store.filter(|said| said.at <= watch.until) {
            let (name, id) = (said.sender().text("senderName"), said.sender().text("senderId"));
            let address = reply_address(said, &watch.key, entry.as_ref());
            turns.push((said.at, Turn::cut_off(name.as_deref(), id.as_deref(), &said.text(), address)));
        }
        for message in received {
            let is_known = |said: &&Said| {
                said.transport("messageId").as_ref() == Some(&message.id) || said.text().contains(&message.text)
            };
            if !known.iter().any(is_known) && message.would_be_answered(self.env.site, entry.as_ref())? {
                turns.push((message.received_at, message.turn()));
            }
        }
        turns.sort_by_key(|(at, _)| *at);
        Ok(turns.into_iter().map(|(_, turn)| turn).collect())
    }

    fn advance_first_rescue(&self, watch: &mut Watch) -> Result<()> {
        let Some(rescues) = watch.rescues.as_mut().filter(|rescues| !rescues.is_empty()) else { return Ok(()) };
        let (identity, turn) = &rescues[0];
        let reason = match self.advance(&watch.key, *identity, turn)? {
            Progress::UnderWay | Progress::Resting(_) => return Ok(()),
            Progress::Taken(remark) => format!("a message whose turn the worker had cut off; {remark}"),
            Progress::GivenUp(reason) => {
                tracing::error!(key = %printable(&watch.key), "a message was cut off and stays unanswered: {}", printable(&reason));
                format!("a message whose turn the worker had cut off stays unanswered: {reason}")
            }
        };
        let (identity, _) = rescues.remove(0);
        let records = vec![self.env.record(&watch.key, Deed::Deliver, "rescue", reason, None)];
        self.env.journal.end_dispatch(identity, self.agent(), &Effects { records, ..Effects::default() }, Some(watch))
    }
}

fn fresh_identity() -> Identity {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    Identity(high, low)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn said(message: Value) -> Said {
        Said { at: 0, message: Entry::parse(&message.to_string()).unwrap() }
    }

    #[test]
    fn a_turn_is_cut_off_only_if_it_produced_nothing() {
        let user = |text: &str| Event::Message(said(json!({"role": "user", "content": text})));
        let assistant = |stop: &str, kind: &str| {
            Event::Message(said(
                json!({"role": "assistant", "stopReason": stop, "content": [{"type": kind, "text": "x"}]}),
            ))
        };
        let heartbeat =
            Event::Message(said(json!({"role": "user", "content": "poll", "provenance": {"kind": "internal_system"}})));
        let events = [
            [user("answered"), assistant("stop", "text"), Event::Boundary],
            [user("aborted"), assistant("aborted", "text"), Event::Boundary],
            [user("called a tool"), assistant("aborted", "toolCall"), Event::Boundary],
            [user("answered only in the next conversation"), Event::Boundary, assistant("stop", "text")],
            [heartbeat, user("[sessionwarden 1] spooled"), user("last")],
        ];
        let texts: Vec<_> = unanswered(events.as_flattened()).iter().map(|said| said.text()).collect();
        assert_eq!(texts, ["aborted", "answered only in the next conversation", "last"]);
    }

    #[test]
    fn a_rescued_reply_never_goes_to_somebody_else() {
        let mut entry = Entry::default();
        Address::docked("telegram", "telegram:42").store_in(&mut entry);
        let goes_out = |key: &str, message: Value| reply_address(&said(message), key, Some(&entry)).is_some();
        let from = |id: &str, channel: &str| json!({"__openclaw": {"senderId": id, "transport": {"channel": channel}}});
        assert!(goes_out("agent:main:main", from("42", "telegram")));
        assert!(!goes_out("agent:main:main", from("7", "telegram")));
        assert!(!goes_out("agent:main:direct:ada", from("42", "slack")));
        let (own_key, unnamed) = ("agent:main:telegram:direct:42", json!({"senderIsOwner": false}));
        assert!(goes_out(own_key, json!({"__openclaw": unnamed})));
        assert!(!goes_out("agent:main:main", json!({"__openclaw": unnamed})));
        assert!(!goes_out(own_key, json!({"__openclaw": unnamed, "idempotencyKey": "k:user"})));
        assert!(!goes_out(own_key, json!({})));
    }
}
