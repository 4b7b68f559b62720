//! Budgets: how much sessions may spend in a day, a week or a month, and who is paused for having spent it.

mod obstacle;
mod patterns;
mod pauses;
mod period;
mod reached;
mod tally;

pub use obstacle::{ACCESS_SETTING, NoPause};
pub use pauses::Pauses;
pub use period::{Period, Periods};
pub use reached::Reached;
pub use tally::{Account, Level, Tally};

use super::Session;
use super::cron_jobs::job_of;
use super::rules::Selector;
use crate::model::spend::{Spend, show_dollars, show_tokens};
use crate::model::{AgentId, SessionKey};

/// Costs are compared in millionths of a dollar, so that fifty calls of $0.10 reach $5.
const PER_DOLLAR: f64 = 1e6;

#[derive(Clone, Debug)]
pub struct Budget {
    pub name: String,
    pub selector: Selector,
    pub limit: Limit,
    pub per: Period,
    /// The limit is for the sum of all that it selects, and not for each.
    pub together: bool,
    pub action: Action,
    /// For a person whose turn is refused.
    pub say: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Tokens(u64),
    /// In US dollars.
    Cost(f64),
}

/// What happens at the limit. The owner is told in either case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Action {
    Alert,
    Pause,
}

impl Limit {
    pub const LEAST_COST: f64 = 1.0 / PER_DOLLAR;

    /// 1 at the limit.
    pub fn share(self, spend: &Spend) -> f64 {
        match self {
            Self::Tokens(limit) => spend.tokens as f64 / limit as f64,
            Self::Cost(limit) => (spend.cost_usd * PER_DOLLAR).round() / (limit * PER_DOLLAR).round(),
        }
    }

    /// Such as "1.6M of 2.0M tokens (80%)".
    pub fn show_used(self, spend: &Spend) -> String {
        let percent = (self.share(spend) * 100.0 + 1e-9).floor();
        match self {
            Self::Tokens(limit) => {
                format!("{} of {} tokens ({percent}%)", show_tokens(spend.tokens), show_tokens(limit))
            }
            Self::Cost(limit) => {
                let unpriced = match spend.unpriced_tokens {
                    0 => String::new(),
                    tokens => format!(", besides {} tokens with no prices", show_tokens(tokens)),
                };
                format!("{} of {} ({percent}%{unpriced})", show_dollars(spend.cost_usd), show_dollars(limit))
            }
        }
    }
}

impl Budget {
    pub fn pauses(&self) -> bool {
        self.action == Action::Pause
    }

    /// A cron job and its runs are one, so a pattern for either selects both.
    pub fn selects(&self, agent: &AgentId, session: &Session) -> bool {
        let matches_as =
            |key: String| self.selector.matches(agent, &Session::new(SessionKey::new(key), session.facts.clone()));
        let as_job = |job| {
            let job_key = format!("agent:{agent}:cron:{job}");
            matches_as(format!("{job_key}:run:*")) || matches_as(job_key)
        };
        self.selector.matches(agent, session) || job_of(&session.key).is_some_and(as_job)
    }

    /// Whether it takes more than a session's agent to tell that it is selected.
    pub fn selects_by_session(&self) -> bool {
        let Selector { kinds, channels, keys, .. } = &self.selector;
        !(kinds.is_empty() && channels.is_empty() && keys.is_empty())
    }

    /// All that makes it this budget and no other. It may be given another name, place in the list or `say`.
    fn terms(&self) -> String {
        let Selector { kinds, agents, channels, keys } = &self.selector;
        let keys: Vec<_> = keys.iter().map(|key| key.pattern()).collect();
        serde_json::json!([kinds, agents, channels, keys, self.limit, self.per, self.together, self.action]).to_string()
    }
}
