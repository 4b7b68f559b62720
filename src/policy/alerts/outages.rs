//! An outage and its end. `health` finds one for each agent and model, but the owner hears of a model once.
//!
//! A mark stands for each agent that a told outage has hit, with the time of its first failure. The outage ends when
//! the model answers one of those agents: another may have a key of its own that works. That it no longer shows in
//! `health` is no end, as a reset of the failed sessions does that too.

use std::collections::{BTreeMap, HashSet};

use super::findings::CHECK;
use super::{Alert, Edit, Observed, Plan, code, digest};
use crate::model::units::show_duration;
use crate::model::{AgentId, Span, Timestamp};
use crate::policy::ending::{Cause, Ending, Outage};

const OPEN: &str = "outage:";
/// The answer that ended the latest outage. An idle agent goes on showing the failures from before it.
const ENDED: &str = "outage-ended";
/// A model that neither fails nor answers for this long is no longer in use.
const FORGET_AFTER: Span = Span::days(7);

pub(super) struct Down {
    outage: Outage,
    cause: Option<Cause>,
}

impl Down {
    pub(super) fn new(outage: Outage, endings: &[Ending]) -> Self {
        let mut failures = endings.iter().filter_map(Ending::last_failure);
        let last = failures.find(|turn| turn.at == outage.last_failed_at && turn.model == outage.model);
        Self { cause: last.map(|turn| turn.cause), outage: Outage { last_error: String::new(), ..outage } }
    }
}

/// `None` is for turns that failed before they reached a model.
fn marks_of(model: Option<&str>) -> String {
    format!("{OPEN}{}:", digest(&[model.unwrap_or_default()]))
}

fn mark(model: Option<&str>, agent: &AgentId) -> String {
    marks_of(model) + &digest(&[agent])
}

fn name(model: Option<&str>) -> String {
    model.map_or_else(|| "The model".to_owned(), |model| format!("The model {}", code(model)))
}

pub(super) fn add(plan: &mut Plan, observed: &Observed) {
    let (marks, now) = (plan.marks, plan.now);
    // A time in the future is from a clock that was wrong.
    let ended_at = marks.get(ENDED).filter(|at| *at <= now);
    let mut by_model: BTreeMap<Option<&str>, Vec<&Down>> = BTreeMap::new();
    for down in observed.stores.iter().flat_map(|store| &store.outages) {
        if Some(down.outage.last_failed_at) > ended_at {
            by_model.entry(down.outage.model.as_deref()).or_default().push(down);
        }
    }
    let mark_of = |down: &Down| mark(down.outage.model.as_deref(), &down.outage.agent_id);
    let still_down: HashSet<_> = by_model.values().flatten().map(|down| mark_of(down)).collect();
    let has_ended = add_ends(plan, observed, &still_down);

    // Once a model has failed, the gateway turns the next turns away unasked. That is the same outage.
    let unnamed = marks_of(None);
    let has_named_outage = |down: &&Down| {
        let store = observed.stores.iter().find(|store| store.agent == down.outage.agent_id);
        let answered_at = store.and_then(|store| store.answered_at.get(&None).copied());
        marks.under(OPEN).any(|(name, since)| !name.starts_with(&unnamed) && Some(since) > answered_at)
    };
    if by_model.len() > 1 || by_model.get(&None).is_some_and(|downs| downs.iter().all(has_named_outage)) {
        by_model.remove(&None);
    }
    for (model, downs) in by_model {
        let untold = downs.iter().filter(|down| marks.get(&mark_of(down)).is_none());
        let mut edits: Vec<_> = untold.map(|down| Edit::set(&mark_of(down), down.outage.since)).collect();
        let is_told = [&marks_of(model), &unnamed].iter().any(|prefix| marks.under(prefix).next().is_some());
        if !is_told {
            let text = describe(plan, model, &downs);
            plan.alerts.push(Alert { topic: "outages", listed_by: "health", text, can_wait: false, edits });
        } else if !has_ended {
            edits.extend(marks.under(&unnamed).filter(|_| model.is_some()).map(|(name, _)| Edit::clear(name)));
            plan.upkeep.extend(edits);
        }
    }
    if !observed.is_partial {
        let unused =
            marks.under(OPEN).filter(|(name, since)| now - *since > FORGET_AFTER && !still_down.contains(*name));
        plan.upkeep.extend(unused.map(|(name, _)| Edit::clear(name)).filter(|_| !has_ended));
    }
}

/// Whether there is any.
fn add_ends(plan: &mut Plan, observed: &Observed, still_down: &HashSet<String>) -> bool {
    let mut ended: BTreeMap<Option<&str>, Timestamp> = BTreeMap::new();
    for store in &observed.stores {
        for (model, answered_at) in &store.answered_at {
            let name = mark(model.as_deref(), &store.agent);
            if plan.marks.get(&name).is_some_and(|since| *answered_at > since) && !still_down.contains(&name) {
                ended.insert(model.as_deref(), *answered_at);
            }
        }
    }
    for (model, answered_at) in &ended {
        let prefix = marks_of(*model);
        let since = plan.marks.under(&prefix).map(|(_, since)| since).min().unwrap_or(*answered_at);
        let lasted = show_duration(*answered_at - since);
        let text = format!(
            "{} is back: it answers again, {lasted} after the outage began. No session needs a reset, but messages \
             that failed meanwhile have to be sent again.",
            name(*model)
        );
        let cleared = plan.marks.under(&prefix).map(|(name, _)| Edit::clear(name));
        let edits = cleared.chain([Edit::set(ENDED, *answered_at)]).collect();
        plan.alerts.push(Alert { topic: "models that are back", listed_by: "health", text, can_wait: false, edits });
    }
    !ended.is_empty()
}

fn describe(plan: &Plan, model: Option<&str>, downs: &[&Down]) -> String {
    let turns: usize = downs.iter().map(|down| down.outage.failed_turns).sum();
    let sessions = match downs.iter().map(|down| down.outage.sessions).sum::<usize>() {
        1 => "one session".to_owned(),
        several => format!("{several} sessions"),
    };
    let since = plan.wording.time(downs.iter().map(|down| down.outage.since).min().unwrap_or(plan.now));
    let why = match downs.iter().max_by_key(|down| down.outage.last_failed_at).and_then(|down| down.cause) {
        Some(Cause::Service) => " The error is about a limit, the login, billing, the network or the server.",
        Some(Cause::Setting) => " The error is about a setting, such as the model's name or a tool.",
        Some(Cause::Timeout) => " They timed out.",
        _ => "",
    };
    format!(
        "{} is down: {turns} turns in {sessions} have failed since {since}.{why} No reset mends an outage. {CHECK}. \
         You get one more message when it is over.",
        name(model)
    )
}
