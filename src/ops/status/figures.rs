//! What `status` reports. The JSON form is documented in docs/reference/json.md.

use std::collections::BTreeMap;

use serde::Serialize;

use super::alerts::AlertStatus;
use super::budgets::BudgetStatus;
use super::operations::{OpenOperation, ToErase};
use super::text::TextRetention;
use crate::apply::lock::RunBy;
use crate::apply::{GatewayStatus, PluginStatus};
use crate::catalog::{FileKind, TranscriptCounts};
use crate::config::jobs::JobName;
use crate::journal::{JobRun, Outcome};
use crate::model::key::Kind;
use crate::model::{AgentId, SessionKey, Span, Timestamp};
use crate::ops::health::CheckCounts;
use crate::policy::RuleSet;
use crate::policy::retention::{Mode, Protection};
use crate::store::Contents;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub state_dir: String,
    pub gateway: GatewayStatus,
    pub plugin: PluginStatus,
    pub rules: Rules,
    pub daemon_running: bool,
    pub daemon_run_by: Option<RunBy>,
    pub alerts: AlertStatus,
    pub budgets: Vec<BudgetStatus>,
    pub stores: Vec<StoreStatus>,
    #[serde(flatten)]
    pub totals: Totals,
    pub spool: Spool,
    pub operations: Vec<OpenOperation>,
    pub jobs: Vec<Job>,
    pub attention: Vec<Advice>,
    #[serde(skip)]
    pub now: Timestamp,
}

impl Status {
    pub fn outcome(&self) -> Outcome {
        if self.stores.iter().any(|store| store.error.is_some()) { Outcome::Partial } else { Outcome::Done }
    }
}

/// Over all stores.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub kinds: BTreeMap<Kind, KindTotals>,
    /// Older than `pruneAfter`, or due to be archived, but kept, by what protects them.
    pub overdue_but_protected: BTreeMap<Protection, usize>,
    pub transcripts: TranscriptCounts,
    pub space: Space,
    pub largest: Vec<LargeSession>,
    pub health: CheckCounts,
    pub to_erase: ToErase,
    /// `None` if there is no text rule.
    pub text_retention: Option<TextRetention>,
}

#[derive(Serialize)]
pub struct Rules {
    pub set: RuleSet,
    /// The gateway's release is not one whose defaults are known.
    pub assumed: bool,
    pub reason: String,
    pub timezone: String,
    #[serde(skip)]
    pub limits: Limits,
}

pub struct Limits {
    pub mode: Mode,
    pub prune_after: Span,
    pub max_entries: usize,
    pub retention_rules: usize,
    pub archive_retention: Option<Span>,
    pub max_disk_bytes: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoreStatus {
    pub agent_id: AgentId,
    pub path: String,
    pub format: String,
    pub import_pending: bool,
    pub error: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KindTotals {
    pub active: usize,
    pub archived: usize,
    /// The next retention pass takes these.
    pub due: usize,
    /// Older than `pruneAfter`, but protected.
    pub overdue: usize,
    pub bytes: u64,
    /// The part of `bytes` in sessions that are overdue or archived, or about to be, and that no rule speaks of.
    #[serde(skip)]
    pub idle_bytes: u64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Space {
    /// The sum of `files`.
    pub total_bytes: u64,
    pub files: BTreeMap<FileKind, u64>,
    /// Where most of the kind `other` lies, within the state directory. The largest first.
    pub largest_other: indexmap::IndexMap<String, u64>,
    /// The folders whose contents are missing from the count.
    pub unreadable: Vec<String>,
    pub live_bytes: u64,
    pub contents: Contents,
    pub free_bytes: u64,
    pub wal_bytes: u64,
    pub legacy_bytes: u64,
    pub archives: usize,
    pub archive_bytes: u64,
    pub unreferenced_files: usize,
    pub unreferenced_bytes: u64,
    pub journal_bytes: u64,
    /// The files that imports have kept.
    pub originals_bytes: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LargeSession {
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub bytes: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spool {
    pub waiting: usize,
    pub oldest_at: Option<Timestamp>,
    pub set_aside: usize,
    /// Of those set aside.
    pub failed_turns: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub name: JobName,
    pub enabled: bool,
    pub running: bool,
    pub last_run: Option<JobRun>,
    pub next_run_at: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Advice {
    pub problem: String,
    pub fix: String,
}

impl Advice {
    pub(super) fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { problem: problem.into(), fix: fix.into() }
    }
}
