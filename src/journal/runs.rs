//! How each job last went, and when a gateway was last seen.

use rusqlite::{Row, params};

use super::Journal;
use crate::base::Result;
use crate::base::sqlite::Sql;
use crate::config::jobs::JobName;
use crate::model::time::SECOND;
use crate::model::{Span, Timestamp, Worded};

const GATEWAY_SEEN: &str = "gateway-seen";

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Outcome {
    Done,
    /// The work needs a gateway that cannot be reached, or more time.
    Waiting,
    /// Something was set aside, or one store of several failed.
    Partial,
    Failed,
}

impl Outcome {
    /// Of a command on many sessions. For each: whether it is done, and whether it may succeed later.
    pub fn of_each(mut sessions: impl Iterator<Item = (bool, bool)> + Clone, has_errors: bool) -> Self {
        if !has_errors && sessions.clone().all(|(done, _)| done) {
            Self::Done
        } else if sessions.clone().any(|(done, _)| done) {
            Self::Partial
        } else if !has_errors && sessions.all(|(_, may_pass)| may_pass) {
            Self::Waiting
        } else {
            Self::Failed
        }
    }
}

#[derive(Clone, Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobRun {
    pub started_at: Timestamp,
    pub duration_ms: Span,
    pub outcome: Outcome,
    pub summary: String,
    pub last_success_at: Option<Timestamp>,
    pub runs: i64,
    pub failures: i64,
}

pub struct EndedRun<'a> {
    pub span: std::ops::Range<Timestamp>,
    pub outcome: Outcome,
    /// No part of the job hit a fault.
    pub is_healthy: bool,
    pub summary: &'a str,
}

impl Journal {
    pub fn record_run(&self, job: JobName, run: EndedRun) -> Result<()> {
        let EndedRun { span, outcome, is_healthy, summary } = run;
        let sql = "INSERT INTO job_runs VALUES (?, ?, ?, ?, ?, ?, 1, ?) ON CONFLICT DO UPDATE SET
            started_at = excluded.started_at, duration_ms = excluded.duration_ms, outcome = excluded.outcome,
            summary = excluded.summary, last_success_at = coalesce(excluded.last_success_at, last_success_at),
            runs = runs + 1, failures = failures + excluded.failures";
        let succeeded = (is_healthy && outcome != Outcome::Waiting).then_some(span.end);
        let values = params![
            job.word(),
            span.start,
            (span.end - span.start).max(Span::ZERO).millis(),
            outcome.word(),
            summary,
            succeeded,
            !is_healthy
        ];
        self.access(|db| db.run(sql, values).map(drop))
    }

    pub fn last_run(&self, job: JobName) -> Result<Option<JobRun>> {
        let read = |row: &Row| {
            Ok(JobRun {
                started_at: row.get(1)?,
                duration_ms: Span::from_millis(row.get(2)?),
                outcome: Outcome::from_word(row.get_ref(3)?.as_str()?).unwrap_or(Outcome::Failed),
                summary: row.get(4)?,
                last_success_at: row.get(5)?,
                runs: row.get(6)?,
                failures: row.get(7)?,
            })
        };
        self.access(|db| db.one("SELECT * FROM job_runs WHERE job = ?", [job.word()], read))
    }

    pub fn gateway_seen_at(&self) -> Result<Option<Timestamp>> {
        self.mark(GATEWAY_SEEN)
    }

    pub fn note_gateway_running(&self, now: Timestamp) -> Result<()> {
        if self.gateway_seen_at()?.is_some_and(|seen| (now - seen).abs() < SECOND) {
            return Ok(());
        }
        self.set_mark(GATEWAY_SEEN, now)
    }
}
