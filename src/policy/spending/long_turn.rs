//! Tells a turn that loops from one that is long because it gets on with its work.

use std::collections::VecDeque;

use super::Pattern;
use crate::model::call::{Call, Trigger};
use crate::model::event::{Event, Failure};
use crate::model::spend::Spend;
use crate::model::{Timestamp, fingerprint};
use crate::policy::ending::Cause;

/// Most turns are over by then, so their tool calls are never parsed.
const WATCHED_AFTER: u64 = 10;
/// A loop may go round this many different steps.
const STEPS_REMEMBERED: usize = 16;
/// Steps in a row that failed, or gave what they gave before. The gateway's own detector, if on, ends a run at 30.
const FRUITLESS_STEPS: u32 = 40;
/// Steps in a row that were made before, whatever they gave. Paging and polling repeat a step for a while.
const REPEATED_STEPS: u32 = 100;
/// A loop can vary its steps too. Then only its size shows it.
const MOST_CALLS: u64 = 500;
const MOST_TOKENS: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct OpenTurn {
    pub id: Option<u64>,
    pub trigger: Trigger,
    pub first_at: Timestamp,
    pub last_at: Timestamp,
    pub spend: Spend,
    steps: Option<Box<Steps>>,
}

/// A step is the tool calls of one answer. Steps and outputs are kept as hashes.
#[derive(Default)]
struct Steps {
    latest: VecDeque<u64>,
    /// Each with the step that gave it.
    latest_outputs: VecDeque<u64>,
    /// The last step has had no output yet.
    is_open: bool,
    repeated: u32,
    fruitless: u32,
}

/// Whether it was among them already.
fn remember(latest: &mut VecDeque<u64>, item: u64) -> bool {
    let is_known = latest.contains(&item);
    latest.truncate(STEPS_REMEMBERED - 1);
    latest.push_front(item);
    is_known
}

/// `None` for an answer that calls no tool. A call's id differs each time, and is left out.
fn step_in(json: &str) -> Option<u64> {
    let calls: Vec<_> = Event::parse(json)?.message()?.content().tool_calls().collect();
    (!calls.is_empty()).then(|| fingerprint(calls))
}

impl OpenTurn {
    pub fn new(call: &Call) -> Self {
        Self { id: Some(call.turn_id), trigger: call.turn.trigger, first_at: call.at, ..Self::default() }
    }

    pub fn add_call(&mut self, call: &Call, json: &str) {
        self.last_at = self.last_at.max(call.at);
        self.spend += call.spend;
        if self.spend.calls > WATCHED_AFTER
            && let Some(step) = step_in(json)
        {
            let steps = self.steps.get_or_insert_default();
            steps.repeated = if remember(&mut steps.latest, step) { steps.repeated + 1 } else { 0 };
            // The gateway packs a large output, which is then not read. With a new step, it counts as progress.
            if std::mem::replace(&mut steps.is_open, true) && steps.repeated == 0 {
                steps.fruitless = 0;
            }
        }
    }

    /// Takes any event. Of a step with several tool calls, the first output counts.
    pub fn add_output(&mut self, json: &str) {
        let Some(steps) = self.steps.as_mut().filter(|steps| steps.is_open) else { return };
        let message = Event::parse(json).and_then(|event| event.message());
        let Some(output) = message.filter(|message| message.role().as_deref() == Some("toolResult")) else { return };
        let content = output.content().0;
        let is_known = remember(&mut steps.latest_outputs, fingerprint((steps.latest.front(), content)));
        steps.fruitless = if output.is_error() || is_known { steps.fruitless + 1 } else { 0 };
        steps.is_open = false;
    }

    /// Whether the event says that someone stopped this turn, if it is a long one. A timeout is nobody's doing.
    pub fn is_stopped_by(&self, json: &str) -> bool {
        let says_so = |event: Event| {
            let error = match (event.message(), event.prompt_error()) {
                (Some(message), _) if message.failure() == Some(Failure::Aborted) => message.error(),
                (_, Some(noted)) if noted.is_abort() => Some(noted.error),
                _ => return false,
            };
            error.is_none_or(|error| Cause::of(&error) != Cause::Timeout)
        };
        self.spend.calls > WATCHED_AFTER && json.contains("bort") && Event::parse(json).is_some_and(says_so)
    }

    /// `None` unless it loops.
    pub fn pattern(&self) -> Option<Pattern> {
        let is_stale = |steps: &Steps| steps.fruitless >= FRUITLESS_STEPS || steps.repeated >= REPEATED_STEPS;
        if self.steps.as_deref().is_some_and(is_stale) {
            Some(Pattern::Repeats)
        } else {
            (self.spend.calls >= MOST_CALLS || self.spend.tokens >= MOST_TOKENS).then_some(Pattern::Endless)
        }
    }
}
