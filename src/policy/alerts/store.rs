//! What one look at an agent's sessions leaves for the alerts. It is small, and serves until the store changes.

use std::collections::BTreeMap;

use super::findings::Trouble;
use super::outages::Down;
use crate::model::{AgentId, SessionKey, Span, Timestamp};
use crate::policy::Session;
use crate::policy::ending::{Ending, last_answers, outages};
use crate::policy::health::{Check, Finding};

/// While a session is at work, the clock alone can make it stuck.
const WHILE_AT_WORK: Span = Span::minutes(10);
/// Otherwise it takes days to make a finding, or to end one.
const AT_REST: Span = Span::hours(12);

pub struct StoreNews {
    pub(super) agent: AgentId,
    pub(super) troubles: Vec<Trouble>,
    pub(super) outages: Vec<Down>,
    /// By model. `None` stands for any.
    pub(super) answered_at: BTreeMap<Option<String>, Timestamp>,
    /// The deleted sessions that a rule is to erase, and when.
    pub(super) erasures: Vec<(SessionKey, Timestamp)>,
    /// While the store stays as it is, so does all this.
    pub holds_during: std::ops::Range<Timestamp>,
}

impl StoreNews {
    /// The clock alone could make it stuck.
    pub fn is_at_work(session: &Session, now: Timestamp) -> bool {
        let facts = &session.facts;
        let is_setting_up = (facts.initialising || facts.awaits_workspace) && now - session.active_at() < AT_REST;
        !facts.is_archived() && (facts.running || session.pending_input || is_setting_up)
    }

    /// `sessions` are in key order, and `endings` theirs. Among them are all that are at work or have a finding or a
    /// failed turn, and the last that each model answered.
    pub fn new(
        agent: &AgentId,
        (sessions, endings): (&[Session], &[Ending]),
        findings: &[Finding],
        erasures: Vec<(SessionKey, Timestamp)>,
        now: Timestamp,
    ) -> Self {
        let outages: Vec<_> = outages(agent, endings, now).into_iter().map(|it| Down::new(it, endings)).collect();
        let answers = last_answers(endings);
        let trouble = |finding: &Finding| {
            let position = sessions.binary_search_by(|session| session.key.cmp(&finding.key)).ok()?;
            Some(Trouble::new(finding, &sessions[position], &endings[position], !outages.is_empty(), &answers))
        };
        let is_at_work = |session: &&Session| Self::is_at_work(session, now);
        let stuck = findings.iter().filter(|finding| finding.check == Check::Stuck).count();
        let lasts = if sessions.iter().filter(is_at_work).count() > stuck { WHILE_AT_WORK } else { AT_REST };
        Self {
            agent: agent.clone(),
            troubles: findings.iter().filter_map(trouble).collect(),
            answered_at: answers.iter().map(|(model, at)| (model.map(str::to_owned), *at)).collect(),
            outages,
            erasures,
            holds_during: now..now + lasts,
        }
    }
}
