//! Adds each call to its row.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use serde::ser::SerializeMap;

use crate::base::Result;
use crate::catalog::{Catalog, StoredTranscript};
use crate::model::call::{Call, Trigger};
use crate::model::key::without_run;
use crate::model::spend::Spend;
use crate::model::time::{DAY, Zone};
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::cron_jobs::job_of;

/// How the gateway begins the label of a job's session: from 2026.9 on, and before.
const JOB_LABELS: [&str; 2] = ["Automation: ", "Cron: "];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum By {
    /// A cron job's runs count as one.
    #[default]
    Session,
    /// Only what cron has started.
    Job,
    Agent,
    Model,
    /// In the worker's zone.
    Day,
}

/// A sum, and its parts by what started the turns.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Split {
    #[serde(flatten, serialize_with = "in_full")]
    pub all: Spend,
    pub people: Part,
    pub heartbeat: Part,
    pub cron: Part,
    pub other: Part,
}

/// Smaller than a [`Spend`], as there can be 100,000 rows.
#[derive(Clone, Copy, Default)]
pub struct Part {
    tokens: u64,
    unpriced_tokens: u64,
    cost_usd: f64,
}

impl Part {
    fn spend(self) -> Spend {
        let Self { tokens, unpriced_tokens, cost_usd } = self;
        Spend { tokens, unpriced_tokens, cost_usd, ..Spend::default() }
    }
}

impl Serialize for Part {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("tokens", &self.tokens)?;
        fields.serialize_entry("cost", &self.spend().cost())?;
        fields.end()
    }
}

fn in_full<S: serde::Serializer>(spend: &Spend, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_map(None)?;
    fields.serialize_entry("tokens", &spend.tokens)?;
    fields.serialize_entry("cost", &spend.cost())?;
    fields.serialize_entry("calls", &spend.calls)?;
    fields.serialize_entry("inputTokens", &spend.input)?;
    fields.serialize_entry("outputTokens", &spend.output)?;
    fields.serialize_entry("cacheReadTokens", &spend.cache_read)?;
    fields.serialize_entry("cacheWriteTokens", &spend.cache_write)?;
    fields.serialize_entry("unpricedTokens", &spend.unpriced_tokens)?;
    fields.end()
}

impl Split {
    fn add(&mut self, call: &Call) {
        self.all += call.spend;
        let part = match call.turn.trigger {
            Trigger::Person => &mut self.people,
            Trigger::Heartbeat => &mut self.heartbeat,
            Trigger::Cron => &mut self.cron,
            Trigger::Other => &mut self.other,
        };
        let mut sum = part.spend();
        sum += call.spend;
        *part = Part { tokens: sum.tokens, unpriced_tokens: sum.unpriced_tokens, cost_usd: sum.cost_usd };
    }

    /// Each with its name.
    pub fn parts(&self) -> [(&'static str, Spend); 4] {
        [("people", self.people), ("heartbeat", self.heartbeat), ("cron", self.cron), ("other", self.other)]
            .map(|(name, part)| (name, part.spend()))
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// A session's key, a job's name, an agent, a model or a date. `None` if the transcript does not tell.
    pub key: Option<String>,
    /// Only by session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<AgentId>,
    /// Only for a transcript that no session claims.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_name: Option<String>,
    #[serde(flatten)]
    pub spent: Split,
    /// A job can be renamed, and goes by its latest name.
    #[serde(skip)]
    named_at: Timestamp,
}

/// What a row is for.
#[derive(Hash, PartialEq, Eq)]
enum Subject {
    Named(String),
    Day(i64),
}

pub(super) struct Rows<'a> {
    by: By,
    zone: &'a Zone,
    rows: IndexMap<Subject, Row, foldhash::fast::RandomState>,
    /// That of the last call, whose text is used again.
    subject: Subject,
    /// By session or agent, the row of the transcript that is being read.
    of_transcript: Option<usize>,
    total: Split,
    unpriced_models: BTreeSet<String>,
    /// The rows of jobs that no prompt has named, each with a key of the job's own.
    unnamed: Vec<(usize, SessionKey)>,
}

impl<'a> Rows<'a> {
    pub fn new(by: By, zone: &'a Zone) -> Self {
        let (rows, total, unpriced_models, unnamed) = Default::default();
        Self { by, zone, rows, subject: Subject::Day(0), of_transcript: None, total, unpriced_models, unnamed }
    }

    /// Call it before each transcript's first call.
    pub fn begin_transcript(&mut self) {
        self.of_transcript = None;
    }

    pub fn add(&mut self, agent: &AgentId, transcript: &StoredTranscript, call: &Call) {
        if call.spend.is_empty() || (self.by == By::Job && call.turn.trigger != Trigger::Cron) {
            return;
        }
        self.total.add(call);
        if call.spend.unpriced_tokens > 0 {
            self.unpriced_models.extend(call.model());
        }
        let position = self.of_transcript.unwrap_or_else(|| self.position_for(agent, transcript, call));
        self.of_transcript = matches!(self.by, By::Session | By::Agent).then_some(position);
        let row = &mut self.rows[position];
        row.spent.add(call);
        if let Some(job) = call.turn.job.as_ref().filter(|job| job.name.is_some())
            && row.job_id.as_ref().is_some_and(|id| id.eq_ignore_ascii_case(&job.id))
            && call.at >= row.named_at
        {
            row.job_name.clone_from(&job.name);
            row.named_at = call.at;
        }
    }

    fn position_for(&mut self, agent: &AgentId, transcript: &StoredTranscript, call: &Call) -> usize {
        let mut name = match std::mem::replace(&mut self.subject, Subject::Day(0)) {
            Subject::Named(name) => name,
            Subject::Day(_) => String::new(),
        };
        name.clear();
        match self.by {
            By::Session => name.extend([agent, " ", without_run(transcript.owner())]),
            // A key has lost its letter case.
            By::Job => name.extend(call.turn.job.iter().flat_map(|job| job.id.chars()).map(|c| c.to_ascii_lowercase())),
            By::Agent => name.push_str(agent),
            By::Model => name.extend(call.model()),
            By::Day => {}
        }
        self.subject = match self.by {
            By::Day => Subject::Day((call.at + self.zone.offset(call.at)).millis().div_euclid(DAY.millis())),
            _ => Subject::Named(name),
        };
        if let Some(position) = self.rows.get_index_of(&self.subject) {
            return position;
        }
        let row = self.new_row(agent, transcript, call);
        if row.job_id.is_some() && call.turn.job.as_ref().is_none_or(|job| job.name.is_none()) {
            self.unnamed.extend(transcript.key.clone().map(|key| (self.rows.len(), key)));
        }
        self.rows.insert_full(std::mem::replace(&mut self.subject, Subject::Day(0)), row).0
    }

    fn new_row(&self, agent: &AgentId, transcript: &StoredTranscript, call: &Call) -> Row {
        let with_key = |key| Row { key, ..Row::default() };
        let key = transcript.key.as_deref();
        match self.by {
            By::Session => Row {
                agent_id: Some(agent.clone()),
                session_id: key.is_none().then(|| transcript.session_id.to_string()),
                job_id: key.and_then(job_of).map(str::to_owned),
                ..with_key(key.map(|key| without_run(key).to_owned()))
            },
            By::Job => Row { job_id: call.turn.job.as_ref().map(|job| job.id.clone()), ..with_key(None) },
            By::Agent => with_key(Some(agent.to_string())),
            By::Model => with_key(call.model()),
            By::Day => with_key(self.zone.show(call.at).split(' ').next().map(str::to_owned)),
        }
    }

    /// By their sessions' labels. Call it after each store's calls.
    pub fn name_jobs(&mut self, catalog: Catalog) -> Result<()> {
        let mut unnamed = std::mem::take(&mut self.unnamed);
        unnamed.retain(|(position, key)| self.rows[*position].job_name.is_none() && job_of(key).is_some());
        if unnamed.is_empty() {
            return Ok(());
        }
        let (all, snapshot) = (catalog.transcripts()?, catalog.snapshot()?);
        let label_of = |key: &SessionKey| all.entry(&snapshot, key).ok()??.text("label");
        for (position, key) in unnamed {
            let label = label_of(&SessionKey::new(without_run(&key))).or_else(|| label_of(&key));
            self.rows[position].job_name = label.map(|label| {
                JOB_LABELS.iter().find_map(|start| label.strip_prefix(start)).unwrap_or(&label).to_owned()
            });
        }
        Ok(())
    }

    /// The rows, dearest first; their total; and the models with no prices.
    pub fn finish(self) -> (Vec<Row>, Split, BTreeSet<String>) {
        let mut rows: Vec<Row> = self.rows.into_values().collect();
        if self.by == By::Job {
            rows.iter_mut().for_each(|row| row.key = row.job_name.clone().or_else(|| row.job_id.clone()));
        }
        let cost = |row: &Row| row.spent.all.cost().unwrap_or(0.0);
        rows.sort_unstable_by(|a, b| {
            cost(b)
                .total_cmp(&cost(a))
                .then(b.spent.all.tokens.cmp(&a.spent.all.tokens))
                .then_with(|| a.key.cmp(&b.key))
        });
        (rows, self.total, self.unpriced_models)
    }
}
