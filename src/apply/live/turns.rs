//! Gets one message into a session and answered, once, whichever side crashes.
//!
//! The journal knows of a message before the gateway does. Once it may have been sent, it is sent again
//! only if the session's transcripts, read while no turn is running, do not hold it.

use super::start_turn::Start;
use super::view::View;
use super::{Live, system_now};
use crate::apply::RoutedMessage;
use crate::base::{Result, crash};
use crate::gateway::rpc::calls::{GatewayRun, RunStatus, WaitForTurn};
use crate::gateway::rpc::plugin_calls::WaitForSendersTurn;
use crate::journal::{Dispatch, Identity, Record};
use crate::model::time::{HOUR, SECOND};
use crate::model::{SessionKey, Span};
use crate::policy::Session;
use crate::policy::arrival::{Delivery, Renewal};
use crate::policy::carrier::AsSender;
use crate::policy::live;
use crate::policy::live::Ability;
use crate::policy::said::Said;
use crate::policy::turn::Turn;
use crate::policy::turn_end::{self, RunReport, TurnEnd};

/// The pauses between tries. The try after the last pause is the last.
const RETRY_DELAYS: [Span; 4] = [SECOND, Span::seconds(4), Span::seconds(15), Span::seconds(60)];
pub const MOST_RETRIES: usize = RETRY_DELAYS.len();
/// A request that the gateway calls invalid rarely becomes valid, so it gets only the short pauses.
const RETRIES_IF_INVALID: usize = 2;
/// The gateway answers `agent.wait` when the turn ends, or after this long. So a turn costs it one call a second.
const WAIT_AT_GATEWAY_MS: u32 = 1000;
/// A turn younger than this is followed by `agent.wait` alone, which costs the gateway little.
const FOLLOWED_CHEAPLY: Span = Span::seconds(2);
/// Allows for a system clock that was set back.
pub const CLOCK_SLACK: Span = HOUR;

pub enum MessageState {
    /// Ask again shortly.
    UnderWay,
    /// A try failed for this reason, and the next is a while off.
    Resting(String),
    /// It took effect with no turn.
    Taken(Box<Record>),
    /// The session has it, and its turn is over.
    Ended(TurnEnd),
    GivenUp(String),
}

/// What the session's transcripts hold since the message was first sent.
pub fn said_since_sent(view: &View, key: &SessionKey, dispatch: &Dispatch) -> Result<Vec<Said>> {
    let Some(sent_at) = dispatch.first_sent_at else { return Ok(Vec::new()) };
    view.said(key, &dispatch.session_ids, sent_at - CLOCK_SLACK)
}

/// Whether a transcript of the session holds the message.
pub fn is_stored(view: &View, key: &SessionKey, identity: Identity, dispatch: &Dispatch) -> Result<bool> {
    Ok(turn_end::is_stored(&said_since_sent(view, key, dispatch)?, &identity.to_string()))
}

/// The gateway takes a run id once, so each try has its own. `plugin/pause-hooks.js` knows its form.
pub fn run_id(identity: Identity, dispatch: &Dispatch) -> String {
    let first_sent_at = dispatch.first_sent_at.unwrap_or_default();
    format!("sessionwarden-{identity}-{}", first_sent_at.millis() + i64::from(dispatch.failures))
}

/// `None` while the run may go on.
fn report_of(run: &GatewayRun) -> Option<RunReport> {
    match run.status {
        RunStatus::Ok => Some(RunReport::Ok),
        RunStatus::Error => Some(RunReport::Error(run.error.as_str().unwrap_or("no reason given").to_owned())),
        _ => None,
    }
}

impl Live<'_> {
    /// Does whatever is next for a message that has been sent, without waiting.
    pub(super) fn follow(&self, routed: &RoutedMessage, mut dispatch: Dispatch) -> Result<MessageState> {
        let (key, identity) = (&routed.key, routed.receipt.0);
        let age = system_now() - dispatch.sent_at.unwrap_or_default();
        let Some(report) = self.run_report(key, &run_id(identity, &dispatch), &dispatch, age)? else {
            return Ok(MessageState::UnderWay);
        };
        let said = said_since_sent(&self.view, key, &dispatch)?;
        if let Some(end) = turn_end::judge(&report, &said, &identity.to_string()) {
            return Ok(MessageState::Ended(end));
        }
        let reason = match report {
            RunReport::Error(error) => format!("its turn failed: {error}"),
            _ if age >= Span::from(self.gateway.hello().uptime()) => {
                "the gateway stopped before it stored the message".into()
            }
            // The plugin is through with this run id, or has forgotten it.
            _ if dispatch.via_plugin => "the gateway did not store the message".into(),
            _ => {
                // Under the same run id, the gateway starts it only if it has not already.
                dispatch.sent_at = None;
                self.env.journal.put_dispatch(identity, &dispatch)?;
                return Ok(MessageState::UnderWay);
            }
        };
        self.failed(identity, dispatch, reason, MOST_RETRIES)
    }

    /// `None` while the run may go on.
    fn run_report(&self, key: &SessionKey, run_id: &str, dispatch: &Dispatch, age: Span) -> Result<Option<RunReport>> {
        let wait = |timeout_ms| WaitForTurn { run_id: run_id.to_owned(), timeout_ms };
        let plugin_knows = dispatch.via_plugin && self.can(Ability::SendersTurns)?;
        let run = if plugin_knows {
            self.poll(run_id, &WaitForSendersTurn(wait(WAIT_AT_GATEWAY_MS)))?
        } else {
            self.poll(run_id, &wait(WAIT_AT_GATEWAY_MS))?
        };
        let Some(run) = run.filter(|run| !matches!(run.status, RunStatus::InFlight)) else { return Ok(None) };
        if let Some(report) = report_of(&run) {
            return Ok(Some(report));
        }
        // Any other answer fits a run that goes on, one that was aborted, and one that the gateway never had.
        if (Span::ZERO..FOLLOWED_CHEAPLY).contains(&age)
            || !self.env.control.pace.may_list_turn(key)
            || self.may_have_active_run(key, run_id)?
        {
            return Ok(None);
        }
        if age >= Span::from(self.gateway.hello().uptime()) {
            let may_be_resumed = self.view.session(key)?.is_some_and(|(session, _)| self.awaits_recovery(&session));
            return Ok((!may_be_resumed).then_some(RunReport::Forgotten));
        }
        // It may have ended since the first answer.
        let latest = if plugin_knows { None } else { report_of(&self.ask(&wait(0))?) };
        Ok(Some(latest.unwrap_or(RunReport::Forgotten)))
    }

    /// Starts the message's turn, unless the session is busy or has the message.
    pub(super) fn send(
        &self,
        routed: &RoutedMessage,
        delivery: &Delivery,
        sender: Option<AsSender>,
        mut dispatch: Dispatch,
    ) -> Result<MessageState> {
        let (key, identity) = (&routed.key, routed.receipt.0);
        if let Some((session, _)) = self.view.session(key)? {
            if self.is_busy(&session)? {
                return Ok(MessageState::UnderWay);
            }
            let said = said_since_sent(&self.view, key, &dispatch)?;
            if let Some(end) = turn_end::judge(&RunReport::Forgotten, &said, &identity.to_string()) {
                return Ok(MessageState::Ended(end));
            }
            if !dispatch.session_ids.contains(&session.facts.session_id) {
                dispatch.session_ids.push(session.facts.session_id);
            }
        }
        let address = routed.message.reply_address();
        let reply_to = self.deliverable(address.as_ref())?;
        // The plugin's turn would move the session's route to an address that the gateway cannot send to.
        let sender = sender.filter(|sender| reply_to.is_some() || sender.has_own_limits);
        let prompt = self.prompt(routed, delivery)?;
        self.gateway.prepare_for_turns(self.env.directory)?;
        dispatch.sent_at = Some(system_now());
        dispatch.first_sent_at = dispatch.first_sent_at.or(dispatch.sent_at);
        dispatch.via_plugin = sender.is_some();
        let start = Start { key, run_id: run_id(identity, &dispatch), prompt, reply_to, chat: routed.message.chat() };
        self.env.journal.put_dispatch(identity, &dispatch)?;
        crash::point("before-live-send");
        let answer = match &sender {
            Some(sender) => self.start_as_sender(start, sender)?,
            None => self.start_as_stranger(start)?,
        };
        crash::point("after-live-send");
        match answer {
            Ok(run) => match run.status {
                RunStatus::Accepted | RunStatus::InFlight | RunStatus::Ok => Ok(MessageState::UnderWay),
                _ => self.failed(identity, dispatch, "its turn was aborted before it began".into(), MOST_RETRIES),
            },
            Err(refusal) => {
                let retries = if refusal.is_invalid_request() { RETRIES_IF_INVALID } else { MOST_RETRIES };
                self.failed(identity, dispatch, format!("the gateway refused it: {refusal}"), retries)
            }
        }
    }

    /// The retry of a failed turn leaves out the text if the model will be shown the first copy.
    fn prompt(&self, routed: &RoutedMessage, delivery: &Delivery) -> Result<String> {
        let turn = Turn::spooled(&routed.message, routed.arrival().text(), routed.at);
        if let Some(failed) = &routed.message.failed_turn
            && !matches!(delivery.renewal, Some(Renewal::Stale(_)))
            && turn.is_in_conversation(&self.view.said(&routed.key, &[], failed.sent_at - CLOCK_SLACK)?)
        {
            return Ok(turn.reminder(routed.receipt.0));
        }
        Ok(turn.prompt(routed.receipt.0))
    }

    /// A crash can leave a session marked as running for good, so the mark alone is not enough.
    pub(super) fn is_busy(&self, session: &Session) -> Result<bool> {
        Ok(self.awaits_recovery(session) || (session.facts.running && self.has_active_run(&session.key)?))
    }

    pub(super) fn awaits_recovery(&self, session: &Session) -> bool {
        live::may_be_resumed(&session.facts, Span::from(self.gateway.hello().uptime()))
    }

    pub(super) fn failed(
        &self,
        identity: Identity,
        mut dispatch: Dispatch,
        reason: String,
        retries: usize,
    ) -> Result<MessageState> {
        let Some(&delay) = RETRY_DELAYS[..retries].get(dispatch.failures as usize) else {
            return Ok(MessageState::GivenUp(format!("{reason}; tried {} times", dispatch.failures + 1)));
        };
        dispatch.failures += 1;
        (dispatch.sent_at, dispatch.retry_at, dispatch.last_failure) = (None, system_now() + delay, reason);
        self.env.journal.put_dispatch(identity, &dispatch)?;
        Ok(resting(&dispatch).unwrap_or(MessageState::UnderWay))
    }
}

/// `None` once the next try is due. A short pause is sat out; a long one frees the worker for other jobs.
pub fn resting(dispatch: &Dispatch) -> Option<MessageState> {
    let (left, longest) = (dispatch.retry_at - system_now(), RETRY_DELAYS[MOST_RETRIES - 1]);
    // More than the longest pause is left only if the clock was set back.
    (left > Span::ZERO && left <= longest).then(|| {
        if left <= RETRY_DELAYS[RETRIES_IF_INVALID - 1] {
            MessageState::UnderWay
        } else {
            MessageState::Resting(dispatch.last_failure.clone())
        }
    })
}
