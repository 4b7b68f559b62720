//! Works out an [`Ending`] from a transcript's events, newest first, and says when it has seen enough.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Cause, Ending, FailedTurn, LastRun, RECENT_TURNS, Reach, Reply, RunStatus, errors};
use crate::model::event::{Block, Event, EventKind, Failure, Message, Reference};
use crate::model::utterance::{Speaker, Utterance};
use crate::model::{Span, Timestamp};

/// Months of heartbeats. Beyond it, the counts are too low.
const MOST_EVENTS: u32 = 20_000;
/// How far [`Reach::back_to`] is followed.
const MOST_EVENTS_COMPARED: u32 = 500;
/// A run's last event can be stored a moment after its end is.
const ENTRY_LEAD: Span = Span::minutes(1);
/// A provider's error can be a whole page.
const LONGEST_ERROR: usize = 500;

#[derive(Default)]
pub struct Scan {
    ending: Ending,
    /// What is still to be found. `unattended` ends at a person's message.
    reach: Reach,
    last_run: LastRun,
    /// How the latest turn ended, for as long as each turn before it ended the same way. The gateway's verdict is on the
    /// latest alone, and is taken to hold for those too.
    like_latest: Likeness,
    turn: Turn,
    turns: u32,
    events: u32,
    /// Older releases rewrite a transcript by adding copies of its events, with nothing to set the originals aside.
    failures_seen: HashSet<Identity>,
    /// A rewind took back what lies between here and this event.
    rewound_to: Option<String>,
}

/// What a turn has in common with its copy.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Run(String),
    AnswerTime(Timestamp),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Likeness {
    #[default]
    NoTurnYet,
    All(End),
    Broken,
}

/// A turn's last step, which decides how it went. Errors before that are tries.
#[derive(Clone, Copy, Default, PartialEq)]
enum End {
    #[default]
    Unanswered,
    Answered,
    /// No text and no tool call. That is a failure, or the model's choice to stay silent.
    Empty,
    Stopped,
    Failed,
}

/// The turn whose events are being read, from its last to its prompt.
#[derive(Default)]
struct Turn {
    end: End,
    /// These three are of its last step.
    at: Timestamp,
    model: Option<String>,
    error: Option<String>,
    /// An earlier step had text or a tool call.
    did_something: bool,
    /// It has been entered in the [`Ending`].
    is_judged: bool,
    run_id: Option<String>,
    /// The time that its last answer gives itself.
    own_time: Option<Timestamp>,
    tokens: u64,
    cost_usd: f64,
    answered_at: Option<Timestamp>,
}

impl Scan {
    pub fn new(reach: Reach, last_run: &LastRun) -> Self {
        Self { reach, last_run: last_run.clone(), ..Self::default() }
    }

    pub fn finish(mut self) -> Ending {
        self.judge_if_ended();
        // Such an error is evidence only from a model that has taken this conversation before.
        if let Some(Reply { model: Some(model), .. }) = self.ending.replies.first() {
            let is_in_doubt = |turn: &&mut FailedTurn| {
                turn.could_be_said_of_any && turn.model.as_ref().is_some_and(|failed| failed != model)
            };
            self.ending.failures.iter_mut().filter(is_in_doubt).for_each(|turn| turn.cause = Cause::Unexplained);
        }
        self.ending
    }

    /// False once no earlier event can change the result.
    pub fn add(&mut self, json: &str) -> bool {
        self.events += 1;
        let goes_on = Event::parse(json).is_none_or(|event| self.add_event(&event));
        let wants_turns = self.ending.replies.last().is_none_or(|earliest| {
            self.reach.back_to.is_some_and(|back_to| earliest.at > back_to) && self.events < MOST_EVENTS_COMPARED
        });
        goes_on && (wants_turns || self.reach.unattended || self.counts_compactions()) && self.events < MOST_EVENTS
    }

    fn counts_compactions(&self) -> bool {
        self.reach.compactions && self.turns < RECENT_TURNS
    }

    fn add_event(&mut self, event: &Event) -> bool {
        let at = event.at();
        self.ending.last_event_at = self.ending.last_event_at.or(at);
        if event.kind() == EventKind::Reset {
            return false;
        }
        let is_on_path = match &self.rewound_to {
            Some(id) => event.id().as_deref() == Some(id),
            None => !event.is_aside(),
        };
        if !is_on_path {
            return true;
        }
        // A rewrite's copies are stored as asides, and only their parents lead past the originals.
        let parent = if event.is_aside() { event.parent() } else { Reference::NotGiven };
        self.rewound_to = match &parent {
            Reference::Event(id) => Some(id.to_string()),
            _ => None,
        };
        let at = at.unwrap_or_default();
        match (event.kind(), event.message()) {
            (EventKind::Leaf, _) => match event.target() {
                Reference::Event(id) => self.rewound_to = Some(id.into_owned()),
                Reference::Start => return false,
                Reference::NotGiven => {}
            },
            (EventKind::Summary, _) if self.counts_compactions() => self.ending.compactions += 1,
            (EventKind::Notice, _) => {
                // It is a whole turn, whose prompt may never have been stored.
                if let Some(error) = event.failure_before_reply() {
                    self.judge_if_ended();
                    self.turn = Turn::default();
                    self.add_step(End::Failed, at, None, Some(error));
                    self.judge();
                    self.turn = Turn::default();
                }
            }
            (EventKind::Setting, _) => {
                // It is also written when someone stops a run.
                if let Some(noted) = event.prompt_error() {
                    let is_stop = noted.is_abort() && !errors::is_timeout(&noted.error);
                    self.begin_run(noted.run_id);
                    self.add_step(if is_stop { End::Stopped } else { End::Failed }, at, noted.model, Some(noted.error));
                }
            }
            (EventKind::Message, Some(message)) => {
                let at = message.said_at(event).unwrap_or_default();
                match message.role().as_deref() {
                    Some("user") if self.turn.end != End::Answered && is_retry(&message) => {}
                    Some("user") => self.add_prompt(event, at),
                    Some("assistant") => self.add_answer(&message, at),
                    _ => {}
                }
            }
            _ => {}
        }
        parent != Reference::Start
    }

    /// A run may go on from an earlier prompt and store none. Then only its id tells it from the next.
    fn begin_run(&mut self, run_id: Option<Cow<str>>) {
        let Some(run_id) = run_id else { return };
        if self.turn.run_id.as_deref().is_some_and(|later| later != run_id) {
            self.judge_if_ended();
            let Turn { tokens, cost_usd, answered_at, .. } = self.turn;
            self.turn = Turn { tokens, cost_usd, answered_at, ..Turn::default() };
        }
        self.turn.run_id = Some(run_id.into_owned());
    }

    fn add_answer(&mut self, message: &Message, at: Timestamp) {
        if self.reach.unattended {
            let usage = message.usage();
            self.turn.tokens = self.turn.tokens.saturating_add(usage.tokens);
            self.turn.cost_usd += usage.cost_usd;
            self.turn.answered_at = self.turn.answered_at.or(Some(at));
        }
        let error = message.error();
        let end = match message.failure() {
            Some(Failure::Error(_)) => End::Failed,
            Some(_) if error.as_deref().is_some_and(errors::is_timeout) => End::Failed,
            Some(_) => End::Stopped,
            // The gateway's own apology says nothing of the session.
            None if message.is_gateways_own() => return,
            None if is_empty(message) => End::Empty,
            None => End::Answered,
        };
        self.begin_run(message.run_id());
        self.turn.own_time = self.turn.own_time.or(message.own_time());
        self.add_step(end, at, message.model(), error);
    }

    fn add_step(&mut self, end: End, at: Timestamp, model: Option<String>, error: Option<Cow<str>>) {
        let turn = &mut self.turn;
        // Some releases note a timeout, and then store the answer as merely stopped.
        let explains_stop = turn.end == End::Stopped && error.as_deref().is_some_and(errors::is_timeout);
        if turn.end != End::Unanswered && !explains_stop {
            turn.did_something |= end == End::Answered;
            return;
        }
        (turn.end, turn.at, turn.model, turn.error) = (end, at, model, error.map(Cow::into_owned));
        // For most sessions this is the first event read, and the last.
        if end == End::Answered || (end == End::Empty && matches!(self.verdict(), None | Some(RunStatus::Done))) {
            self.judge();
        }
    }

    /// The gateway's verdict, if it holds for the turn being read.
    fn verdict(&self) -> Option<RunStatus> {
        let is_later_run = self.last_run.ended_at.is_some_and(|ended_at| self.turn.at > ended_at + ENTRY_LEAD);
        let holds = [Likeness::NoTurnYet, Likeness::All(self.turn.end)].contains(&self.like_latest);
        self.last_run.outcome().filter(|_| holds && !is_later_run)
    }

    fn judge_if_ended(&mut self) {
        if self.turn.end != End::Unanswered {
            self.judge();
        }
    }

    fn judge(&mut self) {
        if std::mem::replace(&mut self.turn.is_judged, true) {
            return;
        }
        let (end, verdict, is_latest) = (self.turn.end, self.verdict(), self.like_latest == Likeness::NoTurnYet);
        // The prompt of a turn that is still to come or to end.
        if end == End::Unanswered && !matches!(verdict, Some(RunStatus::Failed | RunStatus::Timeout)) {
            // Or it was stopped before any answer. Then the verdict is on it, and not on the turns before.
            if verdict == Some(RunStatus::Killed) {
                self.like_latest = Likeness::Broken;
            }
            return;
        }
        self.like_latest =
            if is_latest || self.like_latest == Likeness::All(end) { Likeness::All(end) } else { Likeness::Broken };
        let gateways_error = self.last_run.error.clone().filter(|_| verdict.is_some());
        match (end, verdict) {
            // Another model or runtime took the turn over, and left no answer here.
            (End::Failed, Some(RunStatus::Done)) => self.add_reply(None),
            (End::Failed, _) => {
                let error = self.turn.error.take().or(gateways_error.as_deref().map(str::to_owned));
                let error = error.unwrap_or_else(|| "no reason given".to_owned());
                self.add_failure(cause_of(&error, gateways_error.as_deref()), &error);
            }
            (End::Answered, _) | (End::Empty, None | Some(RunStatus::Done)) => self.add_own_reply(),
            // While the next turn runs there is no verdict, and silence after a tool call is common.
            (End::Empty, Some(RunStatus::Running)) if self.turn.did_something => self.add_own_reply(),
            (End::Empty, _) => self.add_failure(Cause::Unexplained, "the model's answer was empty"),
            (End::Stopped, Some(RunStatus::Timeout)) => {
                self.add_failure(Cause::Timeout, gateways_error.as_deref().unwrap_or("the run timed out"));
            }
            // Someone stopped it, which says nothing of the session.
            (End::Stopped, _) => {}
            (End::Unanswered, _) => {
                if let Some(error) = gateways_error {
                    // Earlier prompts may have been queued for one turn, so they never count toward a reset.
                    let cause = Some(Cause::of(&error))
                        .filter(|cause| is_latest || !matches!(cause, Cause::Conversation | Cause::Unexplained));
                    self.add_failure(cause.unwrap_or(Cause::Unknown), &error);
                }
            }
        }
    }

    fn add_own_reply(&mut self) {
        let model = self.turn.model.take();
        self.add_reply(model);
    }

    fn add_reply(&mut self, model: Option<String>) {
        if self.ending.replies.is_empty() || self.reach.back_to.is_some() {
            self.ending.replies.push(Reply { at: self.turn.at, model });
        }
    }

    fn add_failure(&mut self, cause: Cause, error: &str) {
        let identity = self.turn.run_id.clone().map(Identity::Run).or(self.turn.own_time.map(Identity::AnswerTime));
        if identity.is_some_and(|identity| !self.failures_seen.insert(identity)) {
            return;
        }
        let turn = FailedTurn {
            at: self.turn.at,
            model: self.turn.model.take(),
            cause,
            wording: errors::wording(error),
            could_be_said_of_any: cause == Cause::Conversation && errors::could_be_said_of_any(error),
        };
        if self.ending.replies.is_empty() {
            self.ending.failures.push(turn);
            self.ending.last_error.get_or_insert_with(|| error.chars().take(LONGEST_ERROR).collect());
        } else if self.reach.back_to.is_some() {
            self.ending.overcome.push(turn);
        }
    }

    fn add_prompt(&mut self, event: &Event, at: Timestamp) {
        if self.turn.end == End::Unanswered {
            self.turn.at = at;
        }
        self.judge();
        let turn = std::mem::take(&mut self.turn);
        self.turns += 1;
        self.reach.unattended =
            self.reach.unattended && Utterance::of(event).is_some_and(|said| said.speaker == Speaker::Gateway);
        if self.reach.unattended && turn.tokens > 0 {
            let unattended = &mut self.ending.unattended;
            unattended.turns += 1;
            unattended.tokens = unattended.tokens.saturating_add(turn.tokens);
            unattended.cost_usd += turn.cost_usd;
            unattended.last_at = unattended.last_at.or(turn.answered_at);
        }
    }
}

/// The gateway knows more than the transcript holds, so its words settle what the provider's leave open. They do not
/// overrule them, as it also blames the model or the login for some things that a conversation holds.
fn cause_of(error: &str, gateways_error: Option<&str>) -> Cause {
    match (Cause::of(error), gateways_error.map(Cause::of)) {
        (Cause::Unexplained | Cause::Unknown, Some(cause @ (Cause::Setting | Cause::Service | Cause::Timeout))) => {
            cause
        }
        (cause, _) => cause,
    }
}

/// 2026.7 asks again after an empty answer, and stores that as a prompt of its own.
fn is_retry(prompt: &Message) -> bool {
    prompt.content().texts().any(|text| text.contains("did not produce a user-visible answer. Continue from"))
}

/// Thinking alone reaches nobody.
fn is_empty(answer: &Message) -> bool {
    answer.content().blocks().iter().all(|block| match block {
        Block::Text(text) => text.trim().is_empty(),
        Block::Other { kind, .. } => kind == "thinking",
    })
}
