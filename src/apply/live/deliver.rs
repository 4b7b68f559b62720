//! Spooled messages as turns of the gateway: one at a time in each session, and sessions side by side.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde_json::json;

use super::Live;
use super::turns::{self, Progress};
use super::view::{View, lifecycle};
use crate::apply::arrival::{RESET_BY_THE_SENDER, REVIVED_BY_A_MESSAGE, by_session};
use crate::apply::{Applied, Env, RoutedMessage};
use crate::base::{ErrorKind, Result, crash};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Dispatch, Effects, Notice, Record};
use crate::model::time::iso;
use crate::model::{Entry, SessionKey, Worded};
use crate::policy::Session;
use crate::policy::arrival::{Decision, Delivery, Recipient, Renewal, decide};
use crate::policy::commands::ResetHook;
use crate::policy::message::Source;
use crate::policy::turn::Turn;
use crate::spool::{Item, Place, Queue, Refused};

/// The gateway runs only a few turns at once, and more than this would just queue there.
const SESSIONS_SIDE_BY_SIDE: usize = 16;
/// After this long, a call to `deliver` only looks once at each session that it has begun.
const STEP_TIME: Duration = Duration::from_millis(200);
const RESET_RETRIES: usize = 2;

impl Live<'_> {
    /// Does what can be done without waiting for a turn. `UnderWay` marks a message that is under way, or behind one that
    /// is: call again with it.
    pub fn deliver(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
        let (started, dispatched) = (Instant::now(), self.env.journal.dispatched()?);
        let mut by_session = by_session(routed_messages);
        // What an earlier call began keeps its place.
        by_session.sort_by_key(|_, positions| !dispatched.contains(&routed_messages[positions[0]].receipt.0));

        let mut outcomes = vec![Applied::UnderWay; routed_messages.len()];
        let mut under_way = 0;
        for (number, positions) in by_session.into_values().enumerate() {
            let mut positions = VecDeque::from(positions);
            let is_late = number >= SESSIONS_SIDE_BY_SIDE && started.elapsed() > STEP_TIME;
            if under_way == SESSIONS_SIDE_BY_SIDE || is_late || self.env.control.is_stopping() {
                break;
            }
            match self.advance_session(&mut positions, routed_messages, &mut outcomes, started) {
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
        routed_messages: &[RoutedMessage],
        outcomes: &mut [Applied],
        started: Instant,
    ) -> Result<()> {
        while let Some(&position) = positions.front() {
            let (routed, mut effects) = (&routed_messages[position], Effects::default());
            outcomes[position] = match self.advance_routed(routed)? {
                Progress::UnderWay => break,
                Progress::Resting(reason) => {
                    let outcome = Applied::Busy(format!("{reason}; it will be tried again"));
                    positions.drain(..).for_each(|position| outcomes[position] = outcome.clone());
                    break;
                }
                Progress::Taken(remark) => {
                    effects.records.push(self.receipt_record(routed, &remark));
                    effects.receipts.push(routed.receipt);
                    Applied::Done
                }
                Progress::GivenUp(reason) => Applied::Refused(reason),
            };
            crash::point("before-live-receipt");
            self.env.journal.end_dispatch(routed.receipt.0, self.agent(), &effects)?;
            positions.pop_front();
            if started.elapsed() > STEP_TIME {
                break;
            }
        }
        Ok(())
    }

    fn receipt_record(&self, routed: &RoutedMessage, remark: &str) -> Record {
        if let Source::System { event } = routed.message.source {
            return self.env.record(
                &routed.key,
                ChangeKind::Notice,
                event.word(),
                format!("a system event ({event}), {remark}"),
                None,
            );
        }
        self.env.record(&routed.key, ChangeKind::Deliver, "spool", format!("a message from the spool; {remark}"), None)
    }

    /// Carries out as much of policy's decision as can be done now. It is made anew until the message has been sent.
    fn advance_routed(&self, routed: &RoutedMessage) -> Result<Progress> {
        let (env, key, identity) = (self.env, &routed.key, routed.receipt.0);
        let Some(_held) = self.lock_session(key)? else { return Ok(Progress::UnderWay) };
        let dispatch = env.journal.dispatch(identity)?.unwrap_or_default();
        if dispatch.sent_at.is_some() {
            return self.advance_turn(routed);
        } else if let Some(resting) = turns::resting(&dispatch) {
            return Ok(resting);
        }
        // The gateway queues a notice whatever the state of its session.
        let is_notice = matches!(routed.message.source, Source::System { .. });
        let found = if is_notice { None } else { self.view.session(key)? };
        let recipient = found.as_ref().map(|(session, _)| Recipient { session, is_empty: false });
        Ok(match decide(&routed.arrival(), recipient, &env.directory.settings, env.capabilities(), env.now()) {
            Decision::Deliver(delivery) => self.advance_delivery(routed, &delivery, found, dispatch)?,
            Decision::Notice(_) => match self.send_notice(key, &routed.message.text)? {
                Ok(()) => Progress::Taken("put in the gateway's queue".into()),
                Err(reason) => Progress::GivenUp(reason),
            },
            Decision::Nothing => Progress::Taken("it changed nothing".into()),
            Decision::Wait(reason) => Progress::Resting(reason),
            // An earlier try may have got in after all.
            Decision::Refuse(_) if turns::is_stored(&self.view, key, identity, &dispatch)? => {
                Progress::Taken("the gateway has it".into())
            }
            Decision::Refuse(reason) => Progress::GivenUp(reason),
            Decision::Dock(_) => Progress::GivenUp("cannot dock through a running gateway".into()),
        })
    }

    fn advance_turn(&self, routed: &RoutedMessage) -> Result<Progress> {
        let turn = Turn::spooled(&routed.message.source, routed.arrival().text(), routed.at);
        self.advance(&routed.key, routed.receipt.0, &turn)
    }

    fn advance_delivery(
        &self,
        routed: &RoutedMessage,
        delivery: &Delivery,
        found: Option<(Session, Entry)>,
        dispatch: Dispatch,
    ) -> Result<Progress> {
        let (key, identity) = (&routed.key, routed.receipt.0);
        // What comes before the turn is done once the turn has been tried.
        let was_tried = dispatch.first_sent_at.is_some();
        if let Some((session, entry)) = &found {
            if delivery.revives && !turns::is_stored(&self.view, key, identity, &dispatch)? {
                if self.is_busy(session)? {
                    return Ok(Progress::UnderWay);
                }
                return match self.revive(key, entry, "spool", REVIVED_BY_A_MESSAGE)? {
                    Ok(()) => Ok(Progress::UnderWay),
                    Err(reason) => self.failed(identity, dispatch, reason, turns::MOST_RETRIES),
                };
            }
            if let Some(Renewal::Asked(hook)) = delivery.renewal
                && !was_tried
                && let Some(unfinished) = self.reset_once(routed, session, entry, hook, dispatch)?
            {
                return Ok(unfinished);
            }
        }
        if let Some(model) = delivery.model
            && !was_tried
            && let Err(refusal) = self.choose_model(key, model)?
        {
            return Ok(Progress::GivenUp(format!(
                "the session was reset, but the gateway refused the model: {refusal}"
            )));
        }
        if routed.arrival().text().is_empty() {
            return Ok(Progress::Taken("it began a new conversation".into()));
        }
        self.advance_turn(routed)
    }

    /// `None` once the conversation has ended. Which one that is goes into the journal first, so that after a crash
    /// the next one is not ended too.
    fn reset_once(
        &self,
        routed: &RoutedMessage,
        session: &Session,
        entry: &Entry,
        hook: ResetHook,
        mut dispatch: Dispatch,
    ) -> Result<Option<Progress>> {
        let identity = routed.receipt.0;
        if dispatch.ends.as_ref().is_some_and(|ends| *ends != lifecycle(entry)) {
            return Ok(None);
        } else if self.is_busy(session)? {
            return Ok(Some(Progress::UnderWay));
        } else if dispatch.ends.is_none() {
            dispatch.ends = Some(lifecycle(entry));
            self.env.journal.put_dispatch(identity, &dispatch)?;
        }
        let session_id = Some(&session.facts.session_id);
        let record = self.env.record(&session.key, ChangeKind::Reset, "manual", RESET_BY_THE_SENDER, session_id);
        let hook = if hook == ResetHook::Reset { "reset" } else { "new" };
        Ok(match self.reset_session(session, record, hook)? {
            Applied::Done => None,
            Applied::Refused(reason) => Some(Progress::GivenUp(reason)),
            Applied::Failed(error) => Some(self.failed(identity, dispatch, error.to_string(), RESET_RETRIES)?),
            _ => Some(Progress::UnderWay),
        })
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
        Refused { source: "queued-notices".into(), place, item, reason: reason.to_owned() }
    }
}

/// For a message that was sent to a gateway which has stopped since: whether it got into the session.
/// If so it gets its receipt, and if not it may be stored directly.
pub fn was_taken(env: Env, store: &StorePaths, routed: &RoutedMessage) -> Result<bool> {
    let identity = routed.receipt.0;
    let Some(dispatch) = env.journal.dispatch(identity)? else { return Ok(false) };
    let is_stored = turns::is_stored(&View::new(env, store), &routed.key, identity, &dispatch)?;
    let mut effects = Effects::default();
    if is_stored {
        effects.receipts.push(routed.receipt);
        effects.records.push(env.record(
            &routed.key,
            ChangeKind::Deliver,
            "spool",
            "a message from the spool; the gateway has it",
            None,
        ));
    }
    env.remember(|journal| journal.end_dispatch(identity, &store.agent, &effects))?;
    Ok(is_stored)
}
