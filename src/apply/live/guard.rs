//! A call that aborts any turn in its session: the last check before it, and the record after it.
//!
//! No such call is conditional on idleness. So the check looks everywhere that a message shows on its way
//! in, and a watch, durable before the call, has the rescue look for one that slipped in after the check.

use serde_json::Value;

use super::view::lifecycle;
use super::{Live, system_now};
use crate::apply::Outcome;
use crate::base::{Error, Result, crash};
use crate::journal::{Deed, Effects, Record, Undo, Watch};
use crate::policy::delivery::Address;
use crate::policy::time::SECOND;
use crate::policy::{Entry, Millis, Session, key};
use crate::rpc::{CALL_TIMEOUT, Rights};

/// How long a message may take from the gateway's inbox to its session. About 0.4 s was measured.
pub const WAY_IN: Millis = 3 * SECOND;

pub struct Change<'a> {
    pub rights: Rights,
    pub method: &'a str,
    pub params: &'a dyn Fn(&Entry) -> Value,
}

impl Live<'_> {
    pub(super) fn change(&self, planned: &Session, record: Record, change: &Change) -> Result<Outcome> {
        self.env.link.prepare(self.env.site, change.rights)?;
        let since = system_now();
        let unmoved = |now: &Session| {
            now.facts == planned.facts
                && now.pending_input == planned.pending_input
                && now.running_child <= planned.running_child
        };
        let Some((_, entry)) = self.view.session(&planned.key)?.filter(|(now, _)| unmoved(now)) else {
            return Ok(Outcome::Moved);
        };
        let undo = (record.deed == Deed::Delete).then(|| Undo { entry: entry.clone(), archives: Vec::new() });
        let mut watch = Watch {
            id: crate::store::new_id(),
            agent: self.agent().to_owned(),
            key: planned.key.clone(),
            before: lifecycle(&entry),
            real_activity: planned.real_activity(),
            record: Some(Record { undo, ..record }),
            since,
            until: since + CALL_TIMEOUT.as_millis() as Millis,
            rescues: None,
        };
        let params = (change.params)(&entry);
        self.env.journal.put_watch(&watch, &Effects::default())?;
        crash::point("after-watch");

        // Nothing slow may come between this check and the call.
        let objection = self.last_check(planned, &entry);
        if !matches!(objection, Ok(None)) {
            self.env.journal.put_watch(&Watch { rescues: Some(Vec::new()), ..watch }, &Effects::default())?;
            return objection.map(|outcome| outcome.unwrap_or(Outcome::Moved));
        }
        let answer = self.call(change.rights, change.method, params)?;
        crash::point("after-live-call");

        watch.until = system_now();
        let outcome = match answer {
            Ok(result) if result["deleted"] == false => Outcome::Moved,
            Ok(result) => {
                if let Some(undo) = watch.record.as_mut().and_then(|record| record.undo.as_mut()) {
                    let paths = result["archived"].as_array().into_iter().flatten().filter_map(Value::as_str);
                    undo.archives = paths.filter_map(|path| path.rsplit('/').next()).map(str::to_owned).collect();
                }
                Outcome::Done
            }
            Err(refusal) if refusal.is_session_changed() => Outcome::Moved,
            Err(refusal) if refusal.code == "UNAVAILABLE" => {
                Outcome::Wait(format!("the gateway is not ready for it: {refusal}"))
            }
            Err(refusal) => Outcome::Failed(Error::failed(format!("the gateway refused {}: {refusal}", change.method))),
        };
        // Even a refused call may have aborted a turn first, so the watch stays.
        self.record_call(&mut watch, outcome == Outcome::Done)?;
        Ok(outcome)
    }

    fn last_check(&self, planned: &Session, entry: &Entry) -> Result<Option<Outcome>> {
        let wait = |reason: &str| Ok(Some(Outcome::Wait(reason.to_owned())));
        if let Some(row) = self.listed(&planned.key, &planned.facts.session_id)? {
            if row["hasActiveRun"] == true || row["hasActiveSubagentRun"] == true {
                return wait("it has a run in progress");
            } else if row["updatedAt"].as_i64() > planned.facts.updated_at.or(Some(Millis::MAX)) {
                return Ok(Some(Outcome::Moved));
            }
        }
        if key::automation(&planned.key).is_none() && self.has_message_on_its_way(planned, entry)? {
            return wait("a message may be on its way to it");
        }
        Ok(None)
    }

    fn has_message_on_its_way(&self, session: &Session, entry: &Entry) -> Result<bool> {
        let recently = system_now() - WAY_IN;
        let route = Address::of_entry(entry);
        let chats: Vec<&str> = session.key.split(':').skip(3).chain(route.as_ref().map(Address::peer_id)).collect();
        // A session that several chats share, or a channel whose lanes we cannot read, could be anyone's.
        let is_shared = key::is_main(&session.key) || key::direct(&session.key).is_some_and(|dm| dm.channel.is_none());
        Ok(self.inbox.arrivals(recently)?.iter().any(|arrival| {
            let may_be_ours =
                is_shared || (arrival.channel != "telegram" && session.channel() == Some(&arrival.channel));
            chats.iter().any(|chat| !["topic", "thread", "group", "direct"].contains(chat) && arrival.is_in_chat(chat))
                || (may_be_ours && arrival.open && arrival.received_at >= recently)
        }))
    }

    /// After a crash, only the store can tell whether the call was made.
    pub(super) fn record_interrupted_call(&self, watch: &mut Watch) -> Result<()> {
        let Some(deed) = watch.record.as_ref().map(|record| record.deed) else { return Ok(()) };
        let entry = self.view.entry(&watch.key)?;
        let took_effect = match deed {
            Deed::Archive => entry.is_some_and(|entry| entry.time("archivedAt").is_some()),
            _ => entry.is_none_or(|entry| lifecycle(&entry) != watch.before),
        };
        watch.until = watch.until.min(system_now());
        self.record_call(watch, took_effect)
    }

    fn record_call(&self, watch: &mut Watch, took_effect: bool) -> Result<()> {
        let (mut effects, key) = (Effects::default(), &watch.key);
        if let Some(record) = watch.record.take().filter(|_| took_effect) {
            if record.deed == Deed::Delete {
                effects.deleted.push(key.clone());
            } else if record.deed == Deed::Reset {
                effects.cleared_notices.push(key.clone());
                let untouched = self.view.entry(key)?.filter(|entry| entry.time("lastInteractionAt").is_none());
                let stamp = untouched.and_then(|entry| entry.time("updatedAt"));
                effects.real_activity.extend(stamp.map(|stamp| (key.clone(), stamp, watch.real_activity)));
            }
            effects.records.push(record);
        }
        if !self.may_have_cut_off(watch)? {
            watch.rescues = Some(Vec::new());
        }
        self.env.journal.put_watch(watch, &effects)
    }
}
