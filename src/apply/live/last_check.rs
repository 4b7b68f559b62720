//! The check before one of the gateway's own calls, which aborts any turn in its session.
//!
//! No such call is conditional on idleness. So the check looks everywhere that a message shows on its way in.
//! One can still slip in between the check and the call, which only the plugin prevents.

use super::{Live, system_now};
use crate::apply::Applied;
use crate::base::Result;
use crate::gateway::Inbox;
use crate::gateway::rpc::plugin_calls::sdk::{ListRunning, RunningSession};
use crate::model::{Entry, SessionKey, Span, Timestamp, key};
use crate::policy::Session;
use crate::policy::channels;
use crate::policy::delivery::Address;

/// How long a message may take from the gateway's inbox to its session. About 0.4 s was measured.
const WAY_IN: Span = Span::seconds(3);
/// The turn that changed an entry this lately may have begun after the batch's listing.
const RECENT: Span = Span::minutes(10);

impl Live<'_> {
    /// The outcome, if the call must not be made. Nothing slow may come between this and the call.
    pub(super) fn last_check(&self, planned: &Session, entry: &Entry) -> Result<Option<Applied>> {
        let inbox = Inbox::open(&self.env.directory.paths)?;
        if let Some(objection) = self.check_listing(planned)? {
            return Ok(Some(objection));
        }
        if key::automation(&planned.key).is_none() && self.has_message_on_its_way(&inbox, planned, entry)? {
            return Ok(Some(Applied::Busy("a message may be on its way to it".into())));
        }
        Ok(None)
    }

    /// A listing costs the gateway more than a mark, so one of all that runs serves a whole batch. A turn or a
    /// sub-agent that begins after it has changed the entry, which the plugin sees.
    pub(super) fn check_beside_sdk(&self, planned: &Session) -> Result<Option<Applied>> {
        let is_recent = planned.facts.updated_at.is_none_or(|at| system_now() - at < RECENT);
        if is_recent || self.may_be_among_running(&planned.key)? { self.check_listing(planned) } else { Ok(None) }
    }

    /// Any sub-agent that runs may be below it.
    fn may_be_among_running(&self, key: &SessionKey) -> Result<bool> {
        let running = match self.running.get() {
            Some(running) => running,
            None => {
                let listing = self.call(&ListRunning::default())?.ok();
                self.running.get_or_init(|| listing.map(|listing| listing.sessions))
            }
        };
        let concerns = |row: &RunningSession| row.key == *key || row.spawned_by.is_some();
        Ok(running.as_ref().is_none_or(|rows| rows.len() >= ListRunning::LIMIT || rows.iter().any(concerns)))
    }

    fn check_listing(&self, planned: &Session) -> Result<Option<Applied>> {
        let Some(row) = self.listed(&planned.key, &planned.facts.session_id)? else { return Ok(None) };
        let listed_at = row.updated_at.map(|at| Timestamp::from_millis(at as i64));
        Ok(if row.has_active_run || row.has_active_subagent_run {
            Some(Applied::Busy("it has a run in progress".into()))
        } else {
            listed_at.zip(planned.facts.updated_at).filter(|(listed, seen)| listed > seen).map(|_| Applied::Changed)
        })
    }

    fn has_message_on_its_way(&self, inbox: &Inbox, session: &Session, entry: &Entry) -> Result<bool> {
        let recently = system_now() - WAY_IN;
        let route = Address::of_entry(entry);
        let chats: Vec<&str> = session.key.split(':').skip(3).chain(route.as_ref().map(Address::peer_id)).collect();
        // A session that several chats share, or a channel whose lanes we cannot read, could be anyone's.
        let is_shared = key::is_main(&session.key) || key::direct(&session.key).is_some_and(|dm| dm.channel.is_none());
        // While an erasure waits, the next message is shown the old text. So it does not wait out a message that the
        // gateway has finished with, and that the session has seen.
        let seen_until = session.facts.last_interaction_at.filter(|_| self.env.operation.is_some());
        Ok(inbox.events(recently)?.iter().filter(|event| event.open || Some(event.received_at) > seen_until).any(
            |event| {
                let may_be_ours = is_shared
                    || (!channels::named(&event.channel).queue_names_chat && session.channel() == Some(&event.channel));
                chats
                    .iter()
                    .any(|chat| !["topic", "thread", "group", "direct"].contains(chat) && event.is_in_chat(chat))
                    || (may_be_ours && event.open && event.received_at >= recently)
            },
        ))
    }
}
