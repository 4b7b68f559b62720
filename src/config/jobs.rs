//! Each job's schedule and time budget: built in from `jobs/`, overridden from `<state>/sessionwarden/jobs/`.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds};
use serde::{Deserialize, Deserializer, de};
use strum::VariantArray;

use super::deserialize::{parsed, span};
use super::{Document, Paths, document};
use crate::base::{Error, Result, files};
use crate::model::{Span, Timestamp, Worded};

/// In the order of a pass: messages land before anything judges their sessions, pins are set before
/// retention's writes wake the gateway's own clean-up, and retention comes before resets so that no doomed session is reset.
/// A rule resets before the clock does, so that its own `carry` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum JobName {
    LegacyImport,
    SpoolIngest,
    Holds,
    ProbePrune,
    Retention,
    RuleReset,
    DailyReset,
    IdleSweep,
    Reclaim,
}

impl JobName {
    fn built_in(self) -> &'static str {
        match self {
            Self::LegacyImport => include_str!("../../jobs/legacy-import.json5"),
            Self::SpoolIngest => include_str!("../../jobs/spool-ingest.json5"),
            Self::Holds => include_str!("../../jobs/holds.json5"),
            Self::ProbePrune => include_str!("../../jobs/probe-prune.json5"),
            Self::Retention => include_str!("../../jobs/retention.json5"),
            Self::RuleReset => include_str!("../../jobs/rule-reset.json5"),
            Self::DailyReset => include_str!("../../jobs/daily-reset.json5"),
            Self::IdleSweep => include_str!("../../jobs/idle-sweep.json5"),
            Self::Reclaim => include_str!("../../jobs/reclaim.json5"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobConfig {
    pub name: JobName,
    /// Six cron fields, seconds first, in UTC.
    pub schedule: String,
    pub budget: Duration,
    pub enabled: bool,
}

/// A job's file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct JobFile {
    #[serde(deserialize_with = "schedule")]
    schedule: Option<String>,
    #[serde(deserialize_with = "budget")]
    budget: Option<Duration>,
    enabled: Option<bool>,
}

fn schedule<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    parsed(value, six_fields)
}

fn budget<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    match span(value)? {
        Some(Span::ZERO) => Err(de::Error::custom("must be more than 0; to stop the job, set enabled: false")),
        span => Ok(span.map(Span::to_duration)),
    }
}

/// The same dialect as the scheduler's.
fn cron(schedule: &str) -> Result<Cron, croner::errors::CronError> {
    CronParser::builder().seconds(Seconds::Required).dom_and_dow(true).build().parse(schedule)
}

/// Also takes crontab's five fields, as second 0.
fn six_fields(text: &str) -> Result<String, String> {
    let fields: Vec<_> = text.split_whitespace().collect();
    if let [_, _, day, _, weekday] = fields[..]
        && day != "*"
        && weekday != "*"
    {
        return Err(
            "crontab runs on either the day or the weekday, but here both must match; give one, or write six fields"
                .into(),
        );
    }
    let schedule = if fields.len() == 5 { format!("0 {}", fields.join(" ")) } else { fields.join(" ") };
    let checked = cron(&schedule).and_then(|cron| cron.find_next_occurrence(&chrono::Utc::now(), false));
    checked
        .map(|_| schedule)
        .map_err(|error| format!("{error}; write six cron fields, seconds first, such as \"0 */5 * * * *\""))
}

impl JobConfig {
    pub fn next_tick(&self, now: Timestamp) -> Option<Timestamp> {
        if !self.enabled {
            return None;
        }
        let now = chrono::DateTime::from_timestamp(now.millis() / 1000, 0)?;
        let next = cron(&self.schedule).ok()?.find_next_occurrence(&now, false).ok()?;
        Some(Timestamp::from_millis(next.timestamp_millis()))
    }

    fn overlay(&mut self, document: &Document) -> Result<()> {
        let file: JobFile = document.root().deserialize()?;
        if let Some(schedule) = file.schedule {
            self.schedule = schedule;
        }
        self.budget = file.budget.unwrap_or(self.budget);
        self.enabled = file.enabled.unwrap_or(self.enabled);
        Ok(())
    }
}

/// Every job, in the order of a pass.
pub fn read(paths: &Paths) -> Result<Vec<JobConfig>> {
    let mut jobs = Vec::new();
    for &name in JobName::VARIANTS {
        let mut job = JobConfig { name, schedule: String::new(), budget: Duration::ZERO, enabled: true };
        let path = name.word().as_ref();
        job.overlay(&Document::from_value(path, document::parse(name.built_in(), path)?)?)?;
        jobs.push(job);
    }
    let mut overrides: Vec<_> = files::list(&paths.worker.join("jobs"))?.map(|entry| entry.path()).collect();
    overrides.sort();
    for path in overrides {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let is_job_file =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json5") || end.eq_ignore_ascii_case("json"));
        if is_job_file && !stem.starts_with('.') {
            let name = JobName::from_word(&stem)
                .map_err(|choices| Error::usage(format!("{}: the file's name {choices}", path.display())))?;
            jobs[name as usize].overlay(&Document::load(&path)?)?;
        }
    }
    Ok(jobs)
}
