//! Spooled messages as turns of the gateway: one at a time in each session, and sessions side by side.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Live;
use super::turn_ends::give_receipt;
use super::turns::{self, MessageState};
use super::view::lifecycle;
use crate::apply::arrival::{RESET_BY_THE_SENDER, REVIVED_BY_A_MESSAGE, by_session, docked_to};
use crate::apply::{Applied, RoutedMessage};
use crate::base::{ErrorKind, Result};
use crate::gateway::rpc::plugin_calls::{Expected, RouteIfIdle};
use crate::journal::{ChangeKind, Dispatch, Effects};
use crate::model::{CauseWord, Entry, SessionKey, Worded};
use crate::policy::Session;
use crate::policy::arrival::{Decision, Delivery, Recipient, Renewal, decide};
use crate::policy::carrier::{self, AsSender};
use crate::policy::commands::ResetHook;
use crate::policy::delivery::Address;
use crate::policy::live::Ability;
use crate::policy::message::Source;
use crate::policy::turn_end::{self, RunReport};

/// The gateway runs only a few turns at once, and more than this would just queue there.
const SESSIONS_SIDE_BY_SIDE: usize = 16;
/// After this long, a call to `advance_messages` only looks once at each session that it has begun.
const STEP_TIME: Duration = Duration::from_millis(200);
const RESET_RETRIES: usize = 2;

impl Live<'_> {
    /// Does what can be done without waiting for a turn. `UnderWay` marks a message that is under way, or behind one that
    /// is: call again with it.
    pub(super) fn advance_messages(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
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
            let routed = &routed_messages[position];
            outcomes[position] = match self.advance_routed(routed)? {
                MessageState::UnderWay => break,
                MessageState::Resting(reason) => {
                    let outcome = Applied::Busy(format!("{reason}; it will be tried again"));
                    positions.drain(..).for_each(|position| outcomes[position] = outcome.clone());
                    break;
                }
                MessageState::Taken(record) => give_receipt(self.env, self.agent(), routed, *record)?,
                MessageState::Ended(end) => self.end_turn(routed, end)?,
                MessageState::GivenUp(reason) => {
                    self.env.journal.end_dispatch(routed.receipt.0, self.agent(), &Effects::default())?;
                    Applied::Refused(reason)
                }
            };
            positions.pop_front();
            if started.elapsed() > STEP_TIME {
                break;
            }
        }
        Ok(())
    }

    fn taken(
        &self,
        key: &SessionKey,
        change_kind: ChangeKind,
        cause: &'static str,
        reason: impl Into<String>,
    ) -> MessageState {
        MessageState::Taken(Box::new(self.env.record(key, change_kind, cause, reason, None)))
    }

    /// Carries out as much of policy's decision as can be done now. It is made anew until the message has been sent.
    fn advance_routed(&self, routed: &RoutedMessage) -> Result<MessageState> {
        let (env, key, identity) = (self.env, &routed.key, routed.receipt.0);
        let Some(_held) = self.lock_session(key)? else { return Ok(MessageState::UnderWay) };
        let dispatch = env.journal.dispatch(identity)?.unwrap_or_default();
        if dispatch.sent_at.is_some() {
            return self.follow(routed, dispatch);
        } else if let Some(resting) = turns::resting(&dispatch) {
            return Ok(resting);
        }
        // The gateway queues a notice whatever the state of its session.
        let is_notice = matches!(routed.message.source, Source::System { .. });
        let found = if is_notice { None } else { self.view.session(key)? };
        let recipient = found.as_ref().map(|(session, _)| Recipient { session, is_empty: false });
        let (arrival, settings) = (routed.arrival(), &env.directory.settings);
        let has_plugin =
            routed.message.chat().is_some() && !env.directory.gateway.file_backed && self.can(Ability::SendersTurns)?;
        let (decision, sender) = match carrier::as_sender(&arrival, self.agent(), settings, has_plugin) {
            Ok(sender) => (decide(&arrival, recipient, settings, env.capabilities(), env.now()), sender),
            Err(reason) => (Decision::Refuse(reason), None),
        };
        Ok(match decision {
            Decision::Deliver(delivery) => self.advance_delivery(routed, &delivery, sender, found, dispatch)?,
            Decision::Notice(event) => match self.send_notice(key, &routed.message.text)? {
                Ok(()) => {
                    let reason = format!("a system event ({event}), put in the gateway's queue");
                    self.taken(key, ChangeKind::Notice, event.word(), reason)
                }
                Err(reason) => MessageState::GivenUp(reason),
            },
            Decision::Nothing => {
                self.taken(key, ChangeKind::Deliver, "spool", "a message from the spool; it changed nothing")
            }
            Decision::Wait(reason) => MessageState::Resting(reason),
            Decision::Refuse(reason) => {
                // An earlier try may have got in after all.
                let said = turns::said_since_sent(&self.view, key, &dispatch)?;
                let end = turn_end::judge(&RunReport::Forgotten, &said, &identity.to_string());
                end.map_or(MessageState::GivenUp(reason), MessageState::Ended)
            }
            Decision::Dock(address) => match found {
                Some((_, entry)) => self.dock(key, entry, &address)?,
                None => MessageState::UnderWay,
            },
        })
    }

    /// Doing it again after a crash changes nothing.
    fn dock(&self, key: &SessionKey, mut entry: Entry, address: &Address) -> Result<MessageState> {
        let expect = Expected::of(&entry);
        address.store_in(&mut entry);
        let delivery = entry.get("delivery").unwrap_or_default();
        Ok(match self.if_idle(&RouteIfIdle { session: self.name(key), expect, delivery })? {
            Applied::Done => self.taken(key, ChangeKind::Dock, "spool", docked_to(&address.channel)),
            Applied::Refused(reason) => MessageState::GivenUp(format!("cannot dock: {reason}")),
            Applied::Failed(error) => MessageState::GivenUp(format!("cannot dock: {error}")),
            _ => MessageState::UnderWay,
        })
    }

    fn advance_delivery(
        &self,
        routed: &RoutedMessage,
        delivery: &Delivery,
        sender: Option<AsSender>,
        found: Option<(Session, Entry)>,
        dispatch: Dispatch,
    ) -> Result<MessageState> {
        let (key, identity) = (&routed.key, routed.receipt.0);
        // What comes before the turn is done once the turn has been tried.
        let was_tried = dispatch.first_sent_at.is_some();
        if let Some((session, entry)) = &found {
            if delivery.revives && !turns::is_stored(&self.view, key, identity, &dispatch)? {
                if self.is_busy(session)? {
                    return Ok(MessageState::UnderWay);
                }
                return match self.revive(key, entry, "spool", REVIVED_BY_A_MESSAGE)? {
                    Ok(()) => Ok(MessageState::UnderWay),
                    Err(reason) => self.failed(identity, dispatch, reason, turns::MOST_RETRIES),
                };
            }
            if let Some(Renewal::Asked(hook)) = delivery.renewal
                && !was_tried
                && let Some(unfinished) = self.reset_once(routed, session, entry, hook, dispatch.clone())?
            {
                return Ok(unfinished);
            }
        }
        if let Some(model) = delivery.model
            && !was_tried
            && let Err(refusal) = self.choose_model(key, model)?
        {
            return Ok(MessageState::GivenUp(format!(
                "the session was reset, but the gateway refused the model: {refusal}"
            )));
        }
        if routed.arrival().text().is_empty() {
            let reason = "a message from the spool; it began a new conversation";
            return Ok(self.taken(key, ChangeKind::Deliver, "spool", reason));
        }
        self.send(routed, delivery, sender, dispatch)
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
    ) -> Result<Option<MessageState>> {
        let identity = routed.receipt.0;
        if dispatch.ends.as_ref().is_some_and(|ends| *ends != lifecycle(entry)) {
            return Ok(None);
        } else if self.is_busy(session)? {
            return Ok(Some(MessageState::UnderWay));
        } else if dispatch.ends.is_none() {
            dispatch.ends = Some(lifecycle(entry));
            self.env.journal.put_dispatch(identity, &dispatch)?;
        }
        let session_id = Some(&session.facts.session_id);
        let record =
            self.env.record(&session.key, ChangeKind::Reset, CauseWord::MANUAL, RESET_BY_THE_SENDER, session_id);
        Ok(match self.reset_session(session, record, hook, None)? {
            Applied::Done => None,
            Applied::Refused(reason) => Some(MessageState::GivenUp(reason)),
            Applied::Failed(error) => Some(self.failed(identity, dispatch, error.to_string(), RESET_RETRIES)?),
            _ => Some(MessageState::UnderWay),
        })
    }
}
