//! Deleted sessions and old conversations that a rule is about to erase for good.

use super::{Alert, Edit, Observed, Plan, code};
use crate::model::{Span, Timestamp};

/// The default grace, so that even a timer that runs once a day warns before it erases.
const AHEAD: Span = Span::days(1);
const WARNED: &str = "erasures-told";
/// A rule can delete a session at each pass. Those with more than this to go are told this far apart, together.
const APART: Span = Span::hours(12);
const LIST_TEXT: &str = "cleanup --dry-run --all-agents";

pub(super) fn add(plan: &mut Plan, observed: &Observed) {
    let (now, mut soon) = (plan.now, Vec::new());
    for store in &observed.stores {
        let of_store = store.erasures.iter().filter(|(_, due_at)| *due_at - now <= AHEAD);
        soon.extend(of_store.map(|(key, due_at)| (*due_at, &store.agent, key)));
    }
    soon.sort();
    let was_warned = plan.marks.get(WARNED).is_some_and(|at| (now - at).abs() < APART);
    let can_wait = |due_at: Timestamp| was_warned && due_at - now > APART;
    for (due_at, agent, key) in soon {
        let Some(told) = plan.once(&["erasure", agent, key, &due_at.millis().to_string()]) else { continue };
        let restore = plan.wording.command_on("restore", agent, key);
        let restore = restore.unwrap_or_else(|| "restore it by its key in `sessionwarden history`".to_owned());
        let text = format!(
            "The deleted session {} will be erased for good by a retention rule, from {} on. To keep it, change the \
             rule and {restore}.",
            code(key),
            plan.wording.time(due_at.max(now)),
        );
        let (can_wait, edits) = (can_wait(due_at), vec![told, Edit::set(WARNED, now)]);
        plan.alerts.push(Alert { topic: "sessions about to be erased", listed_by: "history", text, can_wait, edits });
    }
    for &(due_at, conversations) in observed.text_erasures.iter().filter(|(due_at, _)| *due_at - now <= AHEAD) {
        let Some(told) = plan.once(&["text-erasure", &due_at.millis().to_string()]) else { continue };
        let text = format!(
            "{conversations} old conversation{} will be erased for good by a text rule, from {} on. `sessionwarden {LIST_TEXT}` lists them. To keep \
             them, change the rule.",
            if conversations == 1 { "" } else { "s" },
            plan.wording.time(due_at.max(now)),
        );
        let (can_wait, edits) = (can_wait(due_at), vec![told, Edit::set(WARNED, now)]);
        plan.alerts.push(Alert { topic: "erasures of old conversations", listed_by: LIST_TEXT, text, can_wait, edits });
    }
}
