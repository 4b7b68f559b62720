//! Gets one message into a session and answered, once, whichever side crashes.
//!
//! The journal knows of a message before the gateway does. Once it may have been sent, it is sent again
//! only if the session's transcripts, read while no turn is running, do not hold it.

use std::time::Duration;

use super::view::View;
use super::{Live, system_now};
use crate::base::text::printable;
use crate::base::{Result, crash};
use crate::gateway::rpc::calls::{ListChannels, ReplyRoute, RunStatus, StartTurn, WaitForTurn};
use crate::journal::{Dispatch, Identity};
use crate::model::time::{HOUR, SECOND};
use crate::model::{SessionKey, Span, ids};
use crate::policy::Session;
use crate::policy::delivery::Address;
use crate::policy::turn::Turn;

/// The pauses between tries. The try after the last pause is the last.
const RETRY_DELAYS: [Span; 4] = [SECOND, Span::seconds(4), Span::seconds(15), Span::seconds(60)];
pub const MOST_RETRIES: usize = RETRY_DELAYS.len();
/// A request that the gateway calls invalid rarely becomes valid, so it gets only the short pauses.
const RETRIES_IF_INVALID: usize = 2;
/// How soon after a start the gateway resumes the turns that its end interrupted; 8 s was measured.
/// A message sent before that pushes the interrupted one out of the conversation.
const RECOVERY_TIME: Duration = Duration::from_secs(60);
/// The gateway answers `agent.wait` when the turn ends, or after this long. So a turn costs it one call a second.
const WAIT_AT_GATEWAY_MS: u32 = 1000;
/// A turn younger than this is followed by `agent.wait` alone, which costs the gateway little.
const FOLLOWED_CHEAPLY: Span = Span::seconds(2);
/// Allows for a system clock that was set back.
const CLOCK_SLACK: Span = HOUR;

pub enum Progress {
    /// Ask again shortly.
    UnderWay,
    /// A try failed for this reason, and the next is a while off.
    Resting(String),
    /// The session has it, and its turn is over. The text says what became of the reply.
    Taken(String),
    GivenUp(String),
}

/// Whether a transcript of the session holds the message.
pub fn is_stored(view: &View, key: &SessionKey, identity: Identity, dispatch: &Dispatch) -> Result<bool> {
    let Some(sent_at) = dispatch.first_sent_at else { return Ok(false) };
    let header = Turn::header_start(identity);
    // The gateway may put a time or an earlier message in front. A sender's copy of the header would be quoted.
    let has_header = |text: &String| text.lines().any(|line| !line.starts_with('>') && line.contains(&header));
    Ok(view.user_texts(key, &dispatch.session_ids, sent_at - CLOCK_SLACK)?.iter().any(has_header))
}

/// The gateway takes a run id once, so each try has its own.
fn run_id(identity: Identity, dispatch: &Dispatch) -> String {
    let first_sent_at = dispatch.first_sent_at.unwrap_or_default();
    format!("sessionwarden-{identity}-{}", first_sent_at.millis() + i64::from(dispatch.failures))
}

impl Live<'_> {
    /// Does whatever is next for this message, without waiting. After `Taken` or `GivenUp`, end its dispatch.
    pub(super) fn advance(&self, key: &SessionKey, identity: Identity, turn: &Turn) -> Result<Progress> {
        let mut dispatch = self.env.journal.dispatch(identity)?.unwrap_or_default();
        let Some(sent_at) = dispatch.sent_at else { return self.send(key, identity, turn, dispatch) };
        let run_id = run_id(identity, &dispatch);
        let wait = WaitForTurn { run_id: run_id.clone(), timeout_ms: WAIT_AT_GATEWAY_MS };
        let Some(run) = self.poll(&run_id, &wait)? else { return Ok(Progress::UnderWay) };
        let (age, is_stored) = (system_now() - sent_at, || is_stored(&self.view, key, identity, &dispatch));
        let sent_to_this_process = age < Span::from(self.gateway.hello().uptime());
        match run.status {
            RunStatus::Ok => self.answered(turn),
            RunStatus::Error => {
                let error = run.error.as_str().unwrap_or("no reason given").escape_debug();
                if is_stored()? {
                    tracing::warn!(key = %printable(key), "the session has the message, but its turn or its reply failed: {error}");
                    return Ok(Progress::Taken(format!("its turn or its reply failed: {error}")));
                }
                self.failed(identity, dispatch, format!("its turn failed: {error}"), MOST_RETRIES)
            }
            // Any other answer fits a run that goes on, one that was aborted, and one that the gateway never had.
            _ if (Span::ZERO..FOLLOWED_CHEAPLY).contains(&age) => Ok(Progress::UnderWay),
            _ if !self.env.control.pace.may_list_turn(key) || self.may_have_active_run(key, &run_id)? => {
                Ok(Progress::UnderWay)
            }
            _ if is_stored()? => Ok(Progress::Taken("the gateway has it".into())),
            _ if sent_to_this_process => {
                // Under the same run id, the gateway starts it only if it has not already.
                dispatch.sent_at = None;
                self.send(key, identity, turn, dispatch)
            }
            _ => {
                self.failed(identity, dispatch, "the gateway stopped before it stored the message".into(), MOST_RETRIES)
            }
        }
    }

    fn send(&self, key: &SessionKey, identity: Identity, turn: &Turn, mut dispatch: Dispatch) -> Result<Progress> {
        if let Some(resting) = resting(&dispatch) {
            return Ok(resting);
        }
        if let Some((session, _)) = self.view.session(key)? {
            if self.is_busy(&session)? {
                return Ok(Progress::UnderWay);
            } else if is_stored(&self.view, key, identity, &dispatch)? {
                return Ok(Progress::Taken("the gateway has it".into()));
            }
            if !dispatch.session_ids.contains(&session.facts.session_id) {
                dispatch.session_ids.push(session.facts.session_id);
            }
        }
        self.start_turn(key, identity, turn, dispatch)
    }

    fn start_turn(
        &self,
        key: &SessionKey,
        identity: Identity,
        turn: &Turn,
        mut dispatch: Dispatch,
    ) -> Result<Progress> {
        let route = self.route(turn)?;
        self.gateway.prepare_for_turns(self.env.directory)?;
        dispatch.sent_at = Some(system_now());
        dispatch.first_sent_at = dispatch.first_sent_at.or(dispatch.sent_at);
        let request = StartTurn {
            agent_id: self.agent(),
            session_key: key,
            message: turn.prompt(identity),
            idempotency_key: run_id(identity, &dispatch),
            route,
        };
        self.env.journal.put_dispatch(identity, &dispatch)?;
        crash::point("before-live-send");
        let answer = self.call(&request)?;
        crash::point("after-live-send");
        match answer {
            Ok(run) => match run.status {
                RunStatus::Accepted | RunStatus::InFlight => Ok(Progress::UnderWay),
                RunStatus::Ok => self.answered(turn),
                _ => self.failed(identity, dispatch, "its turn was aborted before it began".into(), MOST_RETRIES),
            },
            Err(refusal) => {
                let retries = if refusal.is_invalid_request() { RETRIES_IF_INVALID } else { MOST_RETRIES };
                self.failed(identity, dispatch, format!("the gateway refused it: {refusal}"), retries)
            }
        }
    }

    /// A crash can leave a session marked as running for good, so the mark alone is not enough.
    pub(super) fn is_busy(&self, session: &Session) -> Result<bool> {
        Ok(self.awaits_recovery(session) || (session.facts.running && self.has_active_run(&session.key)?))
    }

    pub(super) fn awaits_recovery(&self, session: &Session) -> bool {
        session.facts.running && self.gateway.hello().uptime() < RECOVERY_TIME
    }

    pub(super) fn failed(
        &self,
        identity: Identity,
        mut dispatch: Dispatch,
        reason: String,
        retries: usize,
    ) -> Result<Progress> {
        let Some(&delay) = RETRY_DELAYS[..retries].get(dispatch.failures as usize) else {
            return Ok(Progress::GivenUp(format!("{reason}; tried {} times", dispatch.failures + 1)));
        };
        dispatch.failures += 1;
        (dispatch.sent_at, dispatch.retry_at, dispatch.last_failure) = (None, system_now() + delay, reason);
        self.env.journal.put_dispatch(identity, &dispatch)?;
        Ok(resting(&dispatch).unwrap_or(Progress::UnderWay))
    }

    fn answered(&self, turn: &Turn) -> Result<Progress> {
        Ok(Progress::Taken(match (self.deliverable(turn)?, &turn.reply_to) {
            (Some(address), _) => format!("answered on {}", address.channel),
            (None, Some(address)) => {
                format!(
                    "answered in the transcript only, as the gateway has no {} account {}",
                    address.channel, address.account
                )
            }
            (None, None) => "answered in the transcript".into(),
        }))
    }

    /// Left to itself, the gateway falls back on the session's last route, or on the channel's default account.
    fn route<'t>(&self, turn: &'t Turn) -> Result<ReplyRoute<'t>> {
        Ok(match self.deliverable(turn)? {
            Some(address) => ReplyRoute {
                deliver: true,
                channel: ids::canonical_channel(&address.channel).to_string(),
                account_id: Some(&address.account),
                to: Some(&address.to),
                thread_id: address.thread_id.as_deref(),
            },
            None => ReplyRoute { deliver: false, channel: "webchat".into(), ..ReplyRoute::default() },
        })
    }

    /// The turn's reply address, if the gateway has that very account of that channel.
    fn deliverable<'t>(&self, turn: &'t Turn) -> Result<Option<&'t Address>> {
        let Some(address) = &turn.reply_to else { return Ok(None) };
        let channels = match self.channels.get() {
            Some(channels) => channels,
            None => {
                let channels = self.ask(&ListChannels {})?;
                self.channels.get_or_init(|| channels)
            }
        };
        Ok(channels.can_send(&ids::canonical_channel(&address.channel), &address.account).then_some(address))
    }
}

/// `None` once the next try is due. A short pause is sat out; a long one frees the worker for other jobs.
pub fn resting(dispatch: &Dispatch) -> Option<Progress> {
    let (left, longest) = (dispatch.retry_at - system_now(), RETRY_DELAYS[MOST_RETRIES - 1]);
    // More than the longest pause is left only if the clock was set back.
    (left > Span::ZERO && left <= longest).then(|| {
        if left <= RETRY_DELAYS[RETRIES_IF_INVALID - 1] {
            Progress::UnderWay
        } else {
            Progress::Resting(dispatch.last_failure.clone())
        }
    })
}
