//! One change and one message for the same session, in a forced order.

use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::calls::{ChatSend, Look, Release, Say, Seen, SetStop, Stop};
use super::changes::{Change, EARLIER, Postponed, stored};
use super::gateway::ScratchGateway;
use crate::base::{Error, Result};
use crate::gateway::rpc::Answer;
use crate::gateway::rpc::calls::{SessionName, WaitForTurn};
use crate::gateway::rpc::plugin_calls::{NotDone, Sender, SendersChat, StartSendersTurn, WaitForSendersTurn};
use crate::model::SessionKey;
use crate::policy::message::PeerKind;

const POLL: Duration = Duration::from_millis(20);
/// Less than a call may take.
const STEP_LASTS: Duration = Duration::from_secs(50);
/// The second of the two can be kept waiting by the first, which is then let go.
const OVERTAKING_LASTS: Duration = Duration::from_secs(1);
/// A message that the gateway has done with, and for which nothing runs, is lost after this long.
const LATE_ANSWER_LASTS: Duration = Duration::from_secs(3);
/// The gateway still writes to an entry just after its turn has ended, which calls a change off.
const TRIES: usize = 10;
const BETWEEN_TRIES: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// The change is made, and then the message comes.
    Apart,
    /// The change comes as soon as the gateway has accepted a chat, which is before any hook.
    Accepted,
    /// The message waits at its first hook, and the change comes.
    Arriving,
    /// The message waits in the model, and the change comes.
    Running,
    /// The change waits before it writes, and the message comes.
    Behind,
    /// The change waits between its writes, and the message comes.
    Inside,
}

#[derive(Clone, Copy)]
pub enum WayIn {
    Channel,
    Chat,
    /// The plugin's own turn, under a sender's id.
    Spool,
}

/// What went wrong, as a phrase. An `Err` around it means that the probe could not be made.
pub type Fault = Option<String>;

impl Order {
    fn describe(self) -> &'static str {
        match self {
            Self::Apart => "with no message near",
            Self::Accepted => "with a message just accepted",
            Self::Arriving => "with a message on its way",
            Self::Running => "with a turn running",
            Self::Behind => "with a message just behind",
            Self::Inside => "with a message arriving in the middle",
        }
    }
}

pub struct Probe<'a> {
    gateway: &'a ScratchGateway,
    key: SessionKey,
    /// Marks the probe's message, and the answer to it.
    tag: String,
}

impl<'a> Probe<'a> {
    pub fn new(gateway: &'a ScratchGateway) -> Result<Self> {
        let person = getrandom::u32().map_err(Error::failed)?;
        let key = SessionKey::new(format!("agent:{}:telegram:direct:{person}", gateway.agent));
        Ok(Self { gateway, key, tag: format!("tag-{person}") })
    }

    /// Gives the session its first turn. It takes no channel, as one may quote it later from a cache of its own.
    pub fn begin_conversation(&self) -> Result<()> {
        let first = Self { tag: format!("{}first", self.tag), key: self.key.clone(), ..*self };
        first.send(WayIn::Chat, EARLIER)?;
        match first.answers()? {
            0 => Err(Error::failed("the scratch gateway does not answer a message, even with no change near")),
            _ => Ok(()),
        }
    }

    pub fn is_answered(&self, way_in: WayIn) -> Result<bool> {
        self.send(way_in, "")?;
        Ok(self.answers()? == 1)
    }

    pub fn run(&self, change: Change, order: Order, way_in: WayIn) -> Result<Fault> {
        Ok(self.find_fault(change, order, way_in)?.map(|fault| format!("{}, {fault}", order.describe())))
    }

    fn find_fault(&self, change: Change, order: Order, way_in: WayIn) -> Result<Fault> {
        match until_settled(|| change.prepare(self.gateway, &self.key))? {
            Ok(None) => {}
            _ => return Ok(Some("the reset that was to be undone could not be made".into())),
        }
        let make = || change.make(self.gateway, &self.key);
        let send = || self.send(way_in, "");
        let outcome = match order {
            Order::Apart => {
                let outcome = until_settled(make)?;
                if matches!(outcome, Ok(None)) && !change.shows_in(&stored(self.gateway, &self.key)?.0) {
                    return Ok(Some("the store does not show the change".into()));
                }
                send().map(|()| outcome)?
            }
            Order::Accepted => {
                self.gateway.ask(&self.chat(&self.text("")))?;
                let outcome = make()?;
                self.gateway.call(&self.wait_for_turn()).map(|_| outcome)?
            }
            Order::Arriving => self.message_first(Stop::Dispatch, send, make)?,
            Order::Running => self.message_first(Stop::Model, send, make)?,
            Order::Behind => self.change_first(Stop::Commit, make, send)?,
            Order::Inside => self.change_first(Stop::Entry, make, send)?,
        };
        let answers = self.answers()?;
        let seen = self.look()?;
        // A hold disturbs no turn, and the control is only there to lose its message.
        let may_meet_a_turn = matches!(change, Change::Hold(_) | Change::StockReset);
        let fault = match outcome {
            _ if answers == 0 => "the message was not answered".to_owned(),
            _ if answers > 1 => "the message was answered twice".to_owned(),
            _ if change == Change::StockReset => return Ok(None),
            Err(refusal) => format!("the call failed: {refusal}"),
            Ok(Some(_)) if order == Order::Apart => "the change was not made".to_owned(),
            Ok(None) if order == Order::Running && !may_meet_a_turn => "the change was made all the same".to_owned(),
            Ok(None) if matches!(change, Change::Reset(_)) && seen.reset_hooks == 0 => "no reset hook ran".to_owned(),
            Ok(Some(NotDone::Interrupted)) => return Ok(None),
            Ok(postponed) if seen.prompts.iter().all(|prompt| change.is_right_prompt(postponed.is_none(), prompt)) => {
                return Ok(None);
            }
            Ok(_) => "the model was shown the wrong conversation".to_owned(),
        };
        Ok(Some(fault))
    }

    fn message_first(
        &self,
        stop: Stop,
        send: impl FnOnce() -> Result<()> + Send,
        make: impl Fn() -> Result<Answer<Postponed>> + Send,
    ) -> Result<Answer<Postponed>> {
        self.gateway.ask(&SetStop { key: &self.key, step: stop })?;
        thread::scope(|threads| {
            let sending = threads.spawn(send);
            if !wait_until(STEP_LASTS, || Ok(self.look()?.is_stopped))? {
                return Err(Error::failed("a message could not be kept waiting in the scratch gateway"));
            }
            // A refusal for the entry alone would not show whether the turn is seen.
            let changing = threads.spawn(move || match make()? {
                Ok(Some(NotDone::Changed)) => make(),
                outcome => Ok(outcome),
            });
            wait_until(OVERTAKING_LASTS, || Ok(changing.is_finished()))?;
            self.gateway.ask(&Release { key: &self.key })?;
            finish(sending).and(finish(changing))
        })
    }

    fn change_first(
        &self,
        stop: Stop,
        make: impl Fn() -> Result<Answer<Postponed>> + Send,
        send: impl FnOnce() -> Result<()> + Send,
    ) -> Result<Answer<Postponed>> {
        self.gateway.ask(&SetStop { key: &self.key, step: stop })?;
        thread::scope(|threads| {
            let changing = threads.spawn(make);
            wait_until(STEP_LASTS, || Ok(changing.is_finished() || self.look()?.is_stopped))?;
            let is_stopped = self.look()?.is_stopped;
            let sending = threads.spawn(send);
            wait_until(OVERTAKING_LASTS, || Ok(sending.is_finished() || self.look()?.has_run))?;
            self.gateway.ask(&Release { key: &self.key })?;
            match finish(sending).and(finish(changing))? {
                Ok(_) if !is_stopped => Err(Error::failed("a change could not be kept waiting in the scratch gateway")),
                outcome => Ok(outcome),
            }
        })
    }

    /// Returns when the gateway has done with the message. A refusal shows as a missing answer.
    fn send(&self, way_in: WayIn, words: &str) -> Result<()> {
        let (gateway, key, tag) = (self.gateway, &self.key, self.tag.as_str());
        let (text, wait) = (&self.text(words), self.wait_for_turn());
        match way_in {
            WayIn::Channel => drop(gateway.call(&Say { key, tag, text })?),
            WayIn::Chat => {
                if gateway.call(&self.chat(text))?.is_ok() {
                    drop(gateway.call(&wait)?);
                }
            }
            WayIn::Spool => {
                if gateway.call(&self.senders_turn(text))?.is_ok() {
                    drop(gateway.call(&WaitForSendersTurn(wait))?);
                }
            }
        }
        Ok(())
    }

    /// The model reads the tag and the key from it.
    fn text(&self, words: &str) -> String {
        format!("{words} {} in {}", self.tag, self.key)
    }

    fn chat<'t>(&'t self, text: &'t str) -> ChatSend<'t> {
        ChatSend { session_key: &self.key, message: text, idempotency_key: &self.tag }
    }

    fn wait_for_turn(&self) -> WaitForTurn {
        WaitForTurn { run_id: self.tag.clone(), timeout_ms: STEP_LASTS.as_millis() as u32 }
    }

    fn senders_turn(&self, text: &str) -> StartSendersTurn<'_> {
        let (id, channel) = (self.key.rsplit(':').next().unwrap_or_default(), "telegram");
        StartSendersTurn {
            session: SessionName { key: &self.key, agent_id: &self.gateway.agent },
            run_id: self.tag.clone(),
            message: text.to_owned(),
            sender: Some(Sender { id, name: None, username: None, e164: None }),
            chat: SendersChat {
                channel: channel.to_owned(),
                account_id: "default",
                kind: PeerKind::Direct,
                from: format!("{channel}:{id}"),
                to: id,
                thread_id: None,
                space: None,
                label: None,
            },
            deliver: false,
            tool_policy: None,
            system_prompt: None,
            skills: None,
        }
    }

    fn look(&self) -> Result<Seen> {
        self.gateway.ask(&Look { key: &self.key, tag: &self.tag })
    }

    /// How often the session's transcript has the answer, once nothing runs any more.
    fn answers(&self) -> Result<usize> {
        let answer = format!("\"answer to {}\"", self.tag);
        let count = || -> Result<usize> {
            let events = self.gateway.session(&self.key)?.map(|(_, events)| events).unwrap_or_default();
            Ok(events.iter().filter(|json| json.contains(&answer)).count())
        };
        let began = Instant::now();
        while !wait_until(LATE_ANSWER_LASTS, || Ok(count()? > 0))? && self.look()?.has_run {
            if began.elapsed() > STEP_LASTS {
                return Err(Error::failed("a turn in the scratch gateway does not end; the machine may be too busy"));
            }
        }
        count()
    }
}

fn until_settled(make: impl Fn() -> Result<Answer<Postponed>>) -> Result<Answer<Postponed>> {
    for _ in 1..TRIES {
        match make()? {
            Ok(Some(NotDone::Busy | NotDone::Changed)) => thread::sleep(BETWEEN_TRIES),
            outcome => return Ok(outcome),
        }
    }
    make()
}

/// False if the time ran out.
fn wait_until(patience: Duration, holds: impl Fn() -> Result<bool>) -> Result<bool> {
    let began = Instant::now();
    while !holds()? {
        if began.elapsed() > patience {
            return Ok(false);
        }
        thread::sleep(POLL);
    }
    Ok(true)
}

fn finish<T>(thread: ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
