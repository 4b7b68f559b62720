//! The check before one of the gateway's own calls, which aborts any turn in its session.
//!
//! No such call is conditional on idleness. So the check looks everywhere that a message shows on its way in.
//! One can still slip in between the check and the call, which only the plugin prevents.

use super::{Live, system_now};
use crate::apply::Applied;
use crate::base::Result;
use crate::gateway::Inbox;
use crate::model::{Entry, Span, Timestamp, key};
use crate::policy::Session;
use crate::policy::delivery::Address;

/// How long a message may take from the gateway's inbox to its session. About 0.4 s was measured.
const WAY_IN: Span = Span::seconds(3);

impl Live<'_> {
    /// The outcome, if the call must not be made. Nothing slow may come between this and the call.
    pub(super) fn last_check(&self, planned: &Session, entry: &Entry) -> Result<Option<Applied>> {
        let inbox = Inbox::open(&self.env.directory.paths)?;
        let wait = |reason: &str| Ok(Some(Applied::Busy(reason.to_owned())));
        if let Some(row) = self.listed(&planned.key, &planned.facts.session_id)? {
            if row.has_active_run || row.has_active_subagent_run {
                return wait("it has a run in progress");
            } else if let (Some(listed), Some(seen)) = (row.updated_at, planned.facts.updated_at)
                && Timestamp::from_millis(listed as i64) > seen
            {
                return Ok(Some(Applied::Changed));
            }
        }
        if key::automation(&planned.key).is_none() && Self::has_message_on_its_way(&inbox, planned, entry)? {
            return wait("a message may be on its way to it");
        }
        Ok(None)
    }

    fn has_message_on_its_way(inbox: &Inbox, session: &Session, entry: &Entry) -> Result<bool> {
        let recently = system_now() - WAY_IN;
        let route = Address::of_entry(entry);
        let chats: Vec<&str> = session.key.split(':').skip(3).chain(route.as_ref().map(Address::peer_id)).collect();
        // A session that several chats share, or a channel whose lanes we cannot read, could be anyone's.
        let is_shared = key::is_main(&session.key) || key::direct(&session.key).is_some_and(|dm| dm.channel.is_none());
        Ok(inbox.events(recently)?.iter().any(|event| {
            let may_be_ours = is_shared || (event.channel != "telegram" && session.channel() == Some(&event.channel));
            chats.iter().any(|chat| !["topic", "thread", "group", "direct"].contains(chat) && event.is_in_chat(chat))
                || (may_be_ours && event.open && event.received_at >= recently)
        }))
    }
}
