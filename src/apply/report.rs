//! What one run of a job did, or would do.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::Count;
use crate::base::{Error, ErrorKind};
use crate::journal::{ChangeKind, Outcome};
use crate::model::{AgentId, SessionKey, Timestamp, Worded};

/// Reasons repeat, but a thousand failing stores must not make a report without end.
const MAX_LISTED: usize = 100;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedRow {
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub action: String,
    pub reason: String,
}

impl PlannedRow {
    pub fn is(&self, kind: ChangeKind) -> bool {
        self.action == kind.word()
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub counts: IndexMap<Count, usize>,
    /// For a dry run or `warn`, every row of the plan. A real run's rows are in the journal.
    pub planned: Vec<PlannedRow>,
    /// Faults.
    pub problems: IndexSet<String>,
    /// Why work is left for later.
    pub waiting: IndexSet<String>,
    /// Nothing is wrong, but the operator should know.
    pub notes: IndexSet<String>,
    /// Those of the notes that the daemon logs as warnings.
    #[serde(skip)]
    pub warned: IndexSet<String>,
    /// Something was set aside.
    #[serde(skip)]
    pub partial: bool,
    /// Some store, or part of one, went well, so that a fault is not a total failure.
    #[serde(skip)]
    pub any_success: bool,
    #[serde(skip)]
    pub changed: bool,
    /// There is more to do at once.
    #[serde(skip)]
    pub unfinished: bool,
    /// A session changed between the plan and its step.
    #[serde(skip)]
    pub plan_is_stale: bool,
    /// When there will next be something to do, as far as is known.
    #[serde(skip)]
    pub next_due: Option<Timestamp>,
}

impl Report {
    /// The summary of a run that found no work. The journal keeps no other sign of such a run, so it is a stored format.
    pub const NOTHING_TO_DO: &str = "nothing to do";

    pub fn count(&mut self, name: Count, number: usize) {
        *self.counts.entry(name).or_default() += number;
    }

    pub fn plan(&mut self, agent: &AgentId, key: &SessionKey, action: &str, reason: &str) {
        self.planned.push(PlannedRow {
            agent_id: agent.clone(),
            key: key.clone(),
            action: action.into(),
            reason: reason.into(),
        });
    }

    pub fn wait(&mut self, reason: impl ToString) {
        if self.waiting.len() < MAX_LISTED {
            self.waiting.insert(reason.to_string());
        }
    }

    pub fn note(&mut self, note: impl ToString) {
        if self.notes.len() < MAX_LISTED {
            self.notes.insert(note.to_string());
        }
    }

    /// Work that is due, and that no later pass will do as things stand.
    pub fn leave_undone(&mut self, number: usize, why: String) {
        self.count(Count::LeftUndone, number);
        self.warned.insert(why.clone());
        self.note(why);
    }

    pub fn error(&mut self, error: &Error) {
        if error.kind == ErrorKind::TryLater {
            self.wait(error);
        } else if self.problems.len() < MAX_LISTED {
            self.problems.insert(error.to_string());
        }
    }

    /// The job stopped early, for shutdown, new settings or its time budget.
    pub fn out_of_time(&mut self) {
        self.unfinished = true;
        self.wait("it was stopped, or its time budget ran out; the next run goes on from here");
    }

    pub fn due(&mut self, at: Option<Timestamp>) {
        self.next_due = self.next_due.into_iter().chain(at).min();
    }

    /// Adds one store's part.
    pub fn absorb(&mut self, part: Self) {
        part.counts.into_iter().for_each(|(name, number)| self.count(name, number));
        self.planned.extend(part.planned);
        part.problems.iter().for_each(|problem| self.error(&Error::failed(problem)));
        part.waiting.into_iter().for_each(|reason| self.wait(reason));
        part.notes.into_iter().for_each(|note| self.note(note));
        self.warned.extend(part.warned);
        self.partial |= part.partial;
        self.any_success |= part.any_success;
        self.changed |= part.changed;
        self.unfinished |= part.unfinished;
        self.plan_is_stale |= part.plan_is_stale;
        self.due(part.next_due);
    }

    pub fn outcome(&self) -> Outcome {
        match self.problems.is_empty() {
            false if !self.any_success => Outcome::Failed,
            false => Outcome::Partial,
            true if self.partial => Outcome::Partial,
            true if !self.waiting.is_empty() => Outcome::Waiting,
            true => Outcome::Done,
        }
    }

    /// The counts, in one line.
    pub fn tally(&self) -> String {
        let counts: Vec<_> = self.counts.iter().map(|(name, number)| name.show(*number)).collect();
        if counts.is_empty() && self.outcome() == Outcome::Done {
            Self::NOTHING_TO_DO.into()
        } else {
            counts.join(", ")
        }
    }

    /// The counts, and the first thing that went wrong or has to wait.
    pub fn summary(&self) -> String {
        let tally = self.tally();
        match self.problems.first().or(self.waiting.first()) {
            None => tally,
            Some(trouble) if tally.is_empty() => trouble.clone(),
            Some(trouble) => format!("{tally}; {trouble}"),
        }
    }
}
