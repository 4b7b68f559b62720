//! What the import of one index did, or would do.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::apply::{Count, PlannedRow, Report};
use crate::base::Error;
use crate::base::text::count;
use crate::legacy::{Findings, Flaw, FoundAs, Item, Placement, Role, lossy};
use crate::model::AgentId;

/// A job's notes go to the log, so they stay few. The originals have the whole list.
const MAX_NOTED_REPAIRS: usize = 20;

/// Each entry and unlisted transcript is in one of the first four.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Counts {
    /// Entries that became current.
    pub sessions: usize,
    /// Unlisted transcripts that became archived sessions.
    pub recovered: usize,
    /// Transcripts added, or added to, under a key that kept its entry.
    pub history: usize,
    /// The database already had it all.
    pub unchanged: usize,
    /// Headers included.
    pub events: usize,
}

impl Counts {
    /// False if the placement changes nothing.
    pub(in crate::apply) fn add(&mut self, item: &Item, placement: &Placement, events: i64) -> bool {
        self.events += events as usize;
        *match (placement.role, item.found_as) {
            (Role::Current, FoundAs::Listed(_)) => &mut self.sessions,
            (Role::Current, FoundAs::Unlisted { .. }) => &mut self.recovered,
            (Role::Kept, _) if events > 0 => &mut self.history,
            (Role::Kept, _) => &mut self.unchanged,
        } += 1;
        placement.role == Role::Current || events > 0
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub agent_id: AgentId,
    #[serde(serialize_with = "lossy")]
    pub index: PathBuf,
    /// Set once the files have moved there.
    #[serde(serialize_with = "optional_path")]
    pub originals: Option<PathBuf>,
    /// The release whose own importer wrote the store, if the worker did not.
    pub importer: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    pub repairs: Findings,
    /// With any of these, the index is still in its place.
    #[serde(serialize_with = "texts")]
    pub errors: Vec<Error>,
    /// For a dry run: each change.
    #[serde(skip)]
    pub(in crate::apply) planned: Vec<PlannedRow>,
}

fn optional_path<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

fn texts<S: Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(Error::to_string))
}

impl Summary {
    pub fn new(agent: &AgentId, index: &Path) -> Self {
        Self {
            agent_id: agent.to_owned(),
            index: index.to_owned(),
            originals: None,
            importer: None,
            counts: Counts::default(),
            repairs: Findings::default(),
            errors: Vec::new(),
            planned: Vec::new(),
        }
    }

    pub fn count_of(&self, flaw: Flaw) -> usize {
        self.repairs.iter().filter(|finding| finding.flaw == flaw).count()
    }

    /// Adds all but the errors.
    pub fn add_to(&self, report: &mut Report) {
        let Counts { sessions, recovered, history, events, .. } = self.counts;
        report.count(Count::Imported, sessions + history);
        let others = [(Count::Recovered, recovered), (Count::Events, events), (Count::Repairs, self.repairs.len())];
        others.into_iter().filter(|(_, number)| *number > 0).for_each(|(name, number)| report.count(name, number));
        report.changed |= sessions + recovered + history > 0 || self.originals.is_some();
        report.any_success |= report.changed;
        report.planned.extend(self.planned.iter().cloned());
        self.repairs.iter().take(MAX_NOTED_REPAIRS).for_each(|finding| report.note(finding));
        if self.repairs.len() > MAX_NOTED_REPAIRS {
            let list = if self.originals.is_some() {
                "repairs.json beside the originals"
            } else {
                "`sessionwarden import --dry-run`"
            };
            report.note(format!("{} in all; {list} lists them", count(self.repairs.len(), "repair")));
        }
        if let Some(originals) = &self.originals {
            report.note(format!("the originals are in {}", originals.display()));
        }
    }
}
