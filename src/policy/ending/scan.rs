//! Works out an [`Ending`] from a transcript's events, newest first, and says when it has seen enough.

use std::borrow::Cow;

use super::{Cause, Ending, RECENT_TURNS, Reach};
use crate::model::Timestamp;
use crate::model::event::{Event, EventKind, Failure, Message, Reference};

/// Months of heartbeats. Beyond it, the counts are too low.
const MOST_EVENTS: u32 = 20_000;
/// A provider's error can be a whole page.
const LONGEST_ERROR: usize = 500;
/// How the gateway begins a prompt of its own where it records no provenance: cron, and 2026.7's heartbeats.
const UNATTENDED_PROMPTS: [&str; 4] = ["[cron:", "[OpenClaw heartbeat", "Read HEARTBEAT.md", "A scheduled reminder"];

#[derive(Default)]
pub struct Scan {
    ending: Ending,
    /// What is still to be found. `unattended` ends at a person's message.
    reach: Reach,
    /// A turn that the model answered ends the row of failures.
    has_met_reply: bool,
    turn: Turn,
    turns: u32,
    events: u32,
    /// A rewind took back what lies between here and this event.
    rewound_to: Option<String>,
}

/// The turn whose events are being read, from its last to its prompt.
#[derive(Default)]
struct Turn {
    /// Its last step decides how it went. Errors before that are tries.
    is_judged: bool,
    run_id: Option<String>,
    tokens: u64,
    cost_usd: f64,
    answered_at: Option<Timestamp>,
}

impl Scan {
    pub fn new(reach: Reach) -> Self {
        Self { reach, ..Self::default() }
    }

    pub fn finish(self) -> Ending {
        self.ending
    }

    /// False once no earlier event can change the result.
    pub fn add(&mut self, json: &str) -> bool {
        self.events += 1;
        let goes_on = Event::parse(json).is_none_or(|event| self.add_event(&event));
        let wants_more = !self.has_met_reply || self.reach.unattended || self.counts_compactions();
        goes_on && wants_more && self.events < MOST_EVENTS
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
        if event.is_aside() || (self.rewound_to.is_some() && self.rewound_to.as_deref() != event.id().as_deref()) {
            return true;
        }
        self.rewound_to = None;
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
                    self.turn = Turn::default();
                    self.fail(&error);
                    self.turn = Turn::default();
                }
            }
            (EventKind::Message, Some(message)) => match message.role().as_deref() {
                Some("user") => self.add_prompt(&message),
                Some("assistant") => self.add_answer(&message, at),
                _ => {}
            },
            _ => {}
        }
        true
    }

    /// A run may go on from an earlier prompt and store none. Then only its id tells it from the next.
    fn begin_run(&mut self, run_id: Option<Cow<str>>) {
        if let Some(run_id) = run_id {
            self.turn.is_judged &= self.turn.run_id.as_deref().is_none_or(|later| later == run_id);
            self.turn.run_id = Some(run_id.into_owned());
        }
    }

    fn add_answer(&mut self, message: &Message, at: Option<Timestamp>) {
        if self.reach.unattended {
            let usage = message.usage();
            self.turn.tokens = self.turn.tokens.saturating_add(usage.tokens);
            self.turn.cost_usd += usage.cost_usd;
            self.turn.answered_at = self.turn.answered_at.or(at);
        }
        match message.failure() {
            Some(Failure::Error(error)) => {
                self.begin_run(message.run_id());
                self.fail(error.as_deref().unwrap_or("no reason given"));
            }
            // Someone stopped it, which says nothing of the session. Nor does the gateway's own apology.
            Some(Failure::Aborted) => self.turn.is_judged = true,
            None if message.is_gateways_own() => {}
            None => {
                self.begin_run(message.run_id());
                if !std::mem::replace(&mut self.turn.is_judged, true) {
                    self.has_met_reply = true;
                    self.ending.last_reply_at = self.ending.last_reply_at.or(at);
                }
            }
        }
    }

    fn fail(&mut self, error: &str) {
        if std::mem::replace(&mut self.turn.is_judged, true) || self.has_met_reply {
            return;
        }
        let error: String = error.chars().take(LONGEST_ERROR).collect();
        self.ending.failed_turns += 1;
        self.ending.own_failures += u32::from(matches!(Cause::of(&error), Cause::History | Cause::Refused));
        self.ending.last_error.get_or_insert(error);
    }

    fn add_prompt(&mut self, message: &Message) {
        let turn = std::mem::take(&mut self.turn);
        self.turns += 1;
        self.reach.unattended = self.reach.unattended && is_unattended(message);
        if self.reach.unattended && turn.tokens > 0 {
            let unattended = &mut self.ending.unattended;
            unattended.turns += 1;
            unattended.tokens = unattended.tokens.saturating_add(turn.tokens);
            unattended.cost_usd += turn.cost_usd;
            unattended.last_at = unattended.last_at.or(turn.answered_at);
        }
    }
}

/// The gateway may put lines of its own in front, such as queued events.
pub fn is_unattended(prompt: &Message) -> bool {
    let is_marked =
        |text: Cow<str>| text.lines().any(|line| UNATTENDED_PROMPTS.iter().any(|mark| line.starts_with(mark)));
    prompt.has_no_human_sender() || prompt.content().texts().any(is_marked)
}
