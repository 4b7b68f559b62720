//! Spooled messages as turns of the gateway: one at a time in each session, and sessions side by side.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde_json::json;

use super::Live;
use super::courier::{self, Progress};
use super::view::{View, lifecycle};
use crate::apply::{Applied, Env, Parcel};
use crate::base::{Error, ErrorKind, Result, crash};
use crate::config::StorePaths;
use crate::gateway::rpc::Rights;
use crate::journal::{Deed, Effects, Notice, Record};
use crate::policy::commands::{Command, Model};
use crate::policy::message::Source;
use crate::policy::time::iso;
use crate::policy::turn::Turn;
use crate::policy::{RuleSet, Worded, key};
use crate::spool::{Item, Place, Queue, Refused};

/// The gateway runs only a few turns at once, and more than this would just queue there.
const SESSIONS_SIDE_BY_SIDE: usize = 16;
/// After this long, a call to `deliver` only looks once at each session that it has begun.
const STEP_TIME: Duration = Duration::from_millis(200);
const RESET_RETRIES: usize = 2;

impl Live<'_> {
    /// Does what can be done without waiting for a turn. `UnderWay` marks a message that is under way, or behind one that
    /// is: call again with it.
    pub fn deliver(&self, parcels: &[Parcel]) -> Result<Vec<Applied>> {
        let (started, dispatched) = (Instant::now(), self.env.journal.dispatched()?);
        let mut by_session: IndexMap<&str, VecDeque<usize>> = IndexMap::new();
        for (position, parcel) in parcels.iter().enumerate() {
            by_session.entry(&parcel.key).or_default().push_back(position);
        }
        // What an earlier call began keeps its place.
        by_session.sort_by_key(|_, positions| !dispatched.contains(&parcels[positions[0]].receipt.0));

        let mut outcomes = vec![Applied::UnderWay; parcels.len()];
        let mut under_way = 0;
        for (number, mut positions) in by_session.into_values().enumerate() {
            let is_late = number >= SESSIONS_SIDE_BY_SIDE && started.elapsed() > STEP_TIME;
            if under_way == SESSIONS_SIDE_BY_SIDE || is_late || self.env.control.is_stopping() {
                break;
            }
            match self.advance_session(&mut positions, parcels, &mut outcomes, started) {
                Ok(()) => under_way += usize::from(!positions.is_empty()),
                // What was delivered keeps its outcome, and a fault that is one session's own holds up no other.
                Err(error) if error.kind == ErrorKind::TryLater => {
                    let open = outcomes.iter_mut().filter(|outcome| **outcome == Applied::UnderWay);
                    open.for_each(|outcome| *outcome = Applied::Failed(error.clone()));
                    break;
                }
                Err(error) => {
                    positions.into_iter().for_each(|position| outcomes[position] = Applied::Failed(error.clone()))
                }
            }
        }
        Ok(outcomes)
    }

    /// Takes from `positions` each message that gets its outcome.
    fn advance_session(
        &self,
        positions: &mut VecDeque<usize>,
        parcels: &[Parcel],
        outcomes: &mut [Applied],
        started: Instant,
    ) -> Result<()> {
        while let Some(&position) = positions.front() {
            let (parcel, mut effects) = (&parcels[position], Effects::default());
            outcomes[position] = match self.advance_parcel(parcel)? {
                Progress::UnderWay => break,
                Progress::Resting(reason) => {
                    let outcome = Applied::Busy(format!("{reason}; it will be tried again"));
                    positions.drain(..).for_each(|position| outcomes[position] = outcome.clone());
                    break;
                }
                Progress::Taken(remark) => {
                    effects.records.push(self.receipt_record(parcel, &remark));
                    effects.receipts.push(parcel.receipt);
                    Applied::Done
                }
                Progress::GivenUp(reason) => Applied::Refused(reason),
            };
            crash::point("before-live-receipt");
            self.env.journal.end_dispatch(parcel.receipt.0, self.agent(), &effects)?;
            positions.pop_front();
            if started.elapsed() > STEP_TIME {
                break;
            }
        }
        Ok(())
    }

    fn receipt_record(&self, parcel: &Parcel, remark: &str) -> Record {
        if let Source::System { event } = parcel.message.source {
            return self.env.record(
                &parcel.key,
                Deed::Notice,
                event.word(),
                format!("a system event ({event}), {remark}"),
                None,
            );
        }
        self.env.record(&parcel.key, Deed::Deliver, "spool", format!("a message from the spool; {remark}"), None)
    }

    fn advance_parcel(&self, parcel: &Parcel) -> Result<Progress> {
        let (message, key) = (&parcel.message, &parcel.key);
        let text = match (&message.source, &parcel.command) {
            (Source::System { .. }, _) => {
                let queued = self.queue_notice(key, &message.text)?;
                return Ok(
                    queued.map_or_else(Progress::GivenUp, |()| Progress::Taken("put in the gateway's queue".into()))
                );
            }
            (_, Some(Command::Dock { .. })) => {
                let reason =
                    "a running gateway has no call that moves a session's route; retry this while it is stopped";
                return Ok(Progress::GivenUp(format!("cannot dock: {reason}")));
            }
            (_, Some(Command::Reset { model, prompt })) => match self.start_afresh(parcel, model.as_ref())? {
                Some(unfinished) => return Ok(unfinished),
                None if prompt.is_empty() => return Ok(Progress::Taken("it began a new conversation".into())),
                None => prompt,
            },
            (_, None) => &message.text,
        };
        self.advance(key, parcel.receipt.0, &Turn::spooled(&message.source, text, parcel.at))
    }

    /// Carries out a reset command. `None` once that is done.
    fn start_afresh(&self, parcel: &Parcel, model: Option<&Model>) -> Result<Option<Progress>> {
        let (key, identity) = (&parcel.key, parcel.receipt.0);
        let mut dispatch = self.env.journal.dispatch(identity)?.unwrap_or_default();
        if dispatch.first_sent_at.is_some() {
            return Ok(None);
        } else if let Some(resting) = courier::resting(&dispatch) {
            return Ok(Some(resting));
        }
        // The conversation to end is noted first, so that after a crash the next one is not ended too.
        let current = self.view.session(key)?;
        let to_end = current.filter(|(_, entry)| dispatch.ends.as_ref().is_none_or(|ends| *ends == lifecycle(entry)));
        if let Some((session, entry)) = to_end {
            if session.facts.model_locked {
                return Ok(Some(Progress::GivenUp("the session's model is locked, so it cannot be reset".into())));
            } else if self.is_busy(&session)? {
                return Ok(Some(Progress::UnderWay));
            } else if session.facts.is_archived() {
                let revived = self.revive(key, &entry, "spool", "a message arrived for it")?;
                return Ok(Some(revived.map_or_else(Progress::GivenUp, |()| Progress::UnderWay)));
            } else if dispatch.ends.replace(lifecycle(&entry)).is_none() {
                self.env.journal.put_dispatch(identity, &dispatch)?;
            }
            let reason = "the sender asked for a new session";
            let record = self.env.record(key, Deed::Reset, "manual", reason, Some(&session.facts.session_id));
            let hook = if parcel.message.text.to_lowercase().contains("/reset") { "reset" } else { "new" };
            match self.reset_session(&session, record, hook)? {
                Applied::Done => {}
                Applied::Refused(reason) => return Ok(Some(Progress::GivenUp(reason))),
                Applied::Failed(error) => {
                    return self.failed(identity, dispatch, error.to_string(), RESET_RETRIES).map(Some);
                }
                _ => return Ok(Some(Progress::UnderWay)),
            }
        }
        let Some(model) = model else { return Ok(None) };
        // From 2026.8 on, an admin's choice could become the agent's default. Before, only an admin may choose.
        let rights = if self.dialect == RuleSet::V7 { Rights::Admin } else { Rights::Stranger };
        let choice =
            json!({"key": key, "agentId": self.agent(), "model": format!("{}/{}", model.provider, model.name)});
        let refusal = self.call(rights, "sessions.patch", choice)?.err();
        Ok(refusal.map(|refusal| {
            Progress::GivenUp(format!("the session was reset, but the gateway refused the model: {refusal}"))
        }))
    }

    /// The gateway drops a notice that repeats the one before it, so sending one again after a crash is harmless.
    fn queue_notice(&self, key: &str, text: &str) -> Result<Result<(), String>> {
        let answer = if self.dialect == RuleSet::V7 {
            // Its only call that reaches any session. Naming one also brings its heartbeat forward, if it has one.
            let mut wake = json!({"mode": "next-heartbeat", "agentId": self.agent(), "text": text});
            if !key::is_main(key) {
                wake["sessionKey"] = json!(key);
            }
            self.call(Rights::Stranger, "wake", wake)?
        } else {
            // A text that begins "Node:" would be read as a device's presence.
            let text = if text.trim_start().starts_with("Node:") { format!("> {text}") } else { text.to_owned() };
            self.call(Rights::Admin, "system-event", json!({"sessionKey": key, "text": text}))?
        };
        Ok(match answer {
            Ok(result) if result["ok"] == false => Err("the gateway queues no events for this kind of session".into()),
            Ok(_) => Ok(()),
            Err(refusal) if refusal.code == "UNAVAILABLE" => {
                return Err(Error::try_later(format!("the gateway is not ready: {refusal}")));
            }
            Err(refusal) => Err(format!("the gateway refused the event: {refusal}")),
        })
    }

    /// Moves the notices that were queued while no gateway ran into the gateway's own queue.
    pub fn hand_over_notices(env: Env) -> Result<()> {
        for agent in env.journal.agents_with_notices()? {
            Live::open(env, &env.site.layout.store(&agent))?.hand_over_own_notices()?;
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
                let (deed, fate) = match self.queue_notice(&key, &notice.text)? {
                    Ok(()) => (Deed::Notice, "put in the gateway's queue".to_owned()),
                    Err(reason) => {
                        refused.push(self.refused_notice(&key, number, &notice, &reason));
                        (Deed::SetAside, reason)
                    }
                };
                let reason = format!("an event from while the gateway was down; {fate}");
                effects.records.push(self.env.record(&key, deed, "handover", reason, None));
            }
            // The copy is durable before the journal forgets the notices.
            if !refused.is_empty() {
                let queue = Queue::at(&self.env.site.paths);
                queue.create()?;
                queue.set_aside(refused)?;
                queue.sync_set_aside()?;
            }
            journal.record(agent, &effects)?;
        }
        Ok(())
    }

    /// A queued notice as a spool message again, so that it can be retried.
    fn refused_notice(&self, key: &str, number: u64, notice: &Notice, reason: &str) -> Refused {
        let (agent, at) = (self.agent(), iso(notice.at));
        let json = json!({"kind": "system", "agentId": agent, "sessionKey": key, "timestamp": at, "text": notice.text});
        let (place, item) = (Place { file_id: 0, number }, Item::Json(json.to_string()));
        Refused { source: "queued-notices".into(), place, item, reason: reason.to_owned() }
    }
}

/// For a message that was sent to a gateway which has stopped since: whether it got into the session.
/// If so it gets its receipt, and if not it may be stored directly.
pub fn was_taken(env: Env, store: &StorePaths, parcel: &Parcel) -> Result<bool> {
    let identity = parcel.receipt.0;
    let Some(dispatch) = env.journal.dispatch(identity)? else { return Ok(false) };
    let is_stored = courier::is_stored(&View::new(env, store), &parcel.key, identity, &dispatch)?;
    let mut effects = Effects::default();
    if is_stored {
        effects.receipts.push(parcel.receipt);
        effects.records.push(env.record(
            &parcel.key,
            Deed::Deliver,
            "spool",
            "a message from the spool; the gateway has it",
            None,
        ));
    }
    env.journal.end_dispatch(identity, &store.agent, &effects)?;
    Ok(is_stored)
}
