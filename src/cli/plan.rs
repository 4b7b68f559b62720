//! The rows of a dry run's plan.

use indexmap::IndexMap;

use super::flags::Limit;
use super::output::{cut_short, line, table};
use crate::jobs::PlannedRow;
use crate::journal::ChangeKind;
use crate::model::Worded;
use crate::policy::retention::Action;

/// The reason of a delivery's row is only the message's file and line.
const IN_SPOOL: &str = "it is in the spool";

/// A plan's first rows. If there are more, how many each reason accounts for comes before them.
pub fn print(planned: &[&PlannedRow], limit: Limit) {
    if planned.is_empty() {
        return;
    }
    let shown = limit.of(planned.len());
    let mut totals: IndexMap<(&str, &str), usize> = IndexMap::new();
    for change in planned {
        let reason = if change.is(ChangeKind::Deliver) { IN_SPOOL } else { &change.reason };
        *totals.entry((verb(change), reason)).or_default() += 1;
    }
    totals.retain(|_, number| shown < planned.len() && *number > 1);
    totals.sort_by(|_, one, _, other| other.cmp(one));
    if !totals.is_empty() {
        const MOST_REASONS: usize = 10;
        let rows =
            totals.into_iter().map(|((action, reason), number)| [number.to_string(), action.into(), reason.into()]);
        line("");
        table(["IN ALL", "WOULD", "BECAUSE"], rows.take(MOST_REASONS));
    }
    line("");
    let row = |change: &&PlannedRow| {
        let PlannedRow { key, reason, .. } = change;
        let reason = if change.is(ChangeKind::Deliver) { format!("{IN_SPOOL}: {reason}") } else { reason.clone() };
        [verb(change).to_owned(), key.to_string(), reason]
    };
    table(["WOULD", "SESSION", "BECAUSE"], planned[..shown].iter().map(row));
    cut_short(limit, planned.len(), "change");
}

/// The glossary's word for a plan's `action`. In JSON, retention's actions have the gateway's names.
fn verb(change: &PlannedRow) -> &str {
    match Action::from_word(&change.action) {
        Ok(Action::Erase) => "erase",
        Ok(action) if action.deletes() => "delete",
        Ok(_) => "archive",
        Err(_) if change.is(ChangeKind::SetAside) => "set aside",
        Err(_) => &change.action,
    }
}
