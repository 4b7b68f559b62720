//! What `explain` says of a session's text under `retention.text`.

use serde::Serialize;

use super::{Worker, when};
use crate::apply::erase::aging::Judged;
use crate::base::Error;
use crate::base::text::count;
use crate::model::Timestamp;
use crate::policy::Settings;
use crate::policy::retention::Mode;
use crate::policy::text_rules::Kept;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NextTextErasure {
    pub rule: String,
    pub oldest_at: Option<Timestamp>,
    /// Why it has text that is older than the rule allows.
    pub too_old: Vec<Kept>,
    /// How many conversations have fallen due.
    pub due: usize,
    /// Nothing is erased before this.
    pub erase_at: Option<Timestamp>,
    pub detail: String,
}

impl NextTextErasure {
    /// `None` if no text rule selects it. `obstacle` is why nothing in its store can be erased.
    pub(super) fn of(
        judged: &Judged,
        obstacle: Option<&Error>,
        worker: Worker,
        settings: &Settings,
        now: Timestamp,
    ) -> Option<Self> {
        let (ruling, too_old) = (judged.ruling?, judged.too_old(now));
        let due: Vec<_> = judged.conversations.iter().filter_map(|it| it.erase_at()).map(|at| at.max(now)).collect();
        let erase_at = due.iter().min().copied().or_else(|| Some(judged.next_due(now)? + settings.erase_grace));
        let (rule, show) = (ruling.rule.describe(), |at| when(at, settings, now));
        let mut sentences = vec![match (ruling.outranked_by, erase_at) {
            (Some(kept), _) => format!("Kept because {}, although {rule}.", kept.describe()),
            (None, None) => format!("Nothing to erase: {rule}."),
            (None, Some(at)) if due.is_empty() => format!("Nothing is erased before {}: {rule}.", show(at)),
            (None, Some(at)) => {
                let conversations = count(due.len(), "conversation");
                format!("{conversations} will be erased for good from {} on: {rule}. {}", show(at), worker.does_it())
            }
        }];
        sentences.extend(judged.oldest_at.map(|at| format!("Its oldest text is from {}.", show(at))));
        let stays = |kept: &Kept| !matches!(kept, Kept::Grace | Kept::Due) && ruling.outranked_by != Some(*kept);
        for (kept, at) in too_old.iter().filter(|(kept, _)| stays(kept)) {
            sentences.push(format!("Text from {} stays, because {}.", settings.zone.show(*at), kept.describe()));
        }
        if erase_at.is_some() && settings.maintenance.mode == Mode::Warn {
            sentences.push("Nothing changes while session.maintenance.mode is \"warn\".".into());
        }
        sentences.extend(erase_at.and(obstacle).map(|why| format!("As things stand it cannot be erased: {why}.")));
        Some(Self {
            rule: ruling.rule.name.clone(),
            oldest_at: judged.oldest_at,
            too_old: too_old.into_iter().map(|(kept, _)| kept).collect(),
            due: due.len(),
            erase_at,
            detail: sentences.join(" "),
        })
    }
}
